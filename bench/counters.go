package main

import "context"

var (
	counters = workload{shards: 4, records: 10_000, keys: zipf, counts: true, repeatEvery: 20}
	counting = contestant{
		name: guarded.name, start: startSluice, rival: transactedAdds.name,
		pipeline: `{write: update, set: {pk: "{pk}", sk: "{sk}"}, add: {cents: "{cents}"}}`,
	}
)

// fewRounds is for figures that are far from any close call.
func fewRounds() int { return min(*rounds, 3) }

func compareCounters(ctx context.Context) (table, error) {
	results, err := counters.contest(ctx, fewRounds(), chosen(plainAdds, summedAdds, unopposedAdds, transactedAdds, counting))
	t := newTable("Handler | Records a second | Units a record | Throttled | Conflicts | Wrong totals | Against the row above")
	records := float64(counters.total())
	for _, r := range results {
		t.add("%s | %.0f | %.2f | %.1f%% | %d | %d | %s",
			r.name, records/r.seconds.median(), r.units()/records, r.throttled(), r.Conflicts, r.wrong, r.againstRival(results))
	}
	return t, err
}
