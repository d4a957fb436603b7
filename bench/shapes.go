package main

import "context"

// batchShapes shows that a batch takes time in proportion to its size, whatever it holds.
func batchShapes(ctx context.Context) (table, error) {
	t := newTable("One batch | Milliseconds | µs a record | Status calls | Units a record | Wrong items")
	for _, shape := range []struct {
		name          string
		records, jobs int
		contestant
	}{
		{"1,000 items", 1000, 1, guarded},
		{"1,000 items in 1,000 jobs", 1000, 1000, guarded},
		{"10,000 items", 10_000, 1, guarded},
		{"1,000 counters", 1000, 1, counting},
		{"10,000 counters", 10_000, 1, counting},
	} {
		w := workload{shards: 1, records: shape.records, batch: shape.records, jobs: shape.jobs, keys: distinct}
		results, err := w.contest(ctx, fewRounds(), []contestant{shape.contestant})
		if err != nil {
			return nil, err
		}
		r, records := results[0], float64(shape.records)
		t.add("%s | %.0f | %.0f | %d | %.2f | %d",
			shape.name, 1e3*r.seconds.median(), 1e6*r.seconds.median()/records, r.Status.Calls, r.units()/records, r.wrong)
	}
	return t, nil
}
