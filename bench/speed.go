package main

import (
	"context"
	"fmt"
	"slices"
)

var (
	distinctItems = workload{shards: 1, records: 10_000, keys: distinct}
	hotItems      = workload{shards: 1, records: 10_000, keys: zipf}
)

// compareSpeed is for a workload that meets no limit.
func (w workload) compareSpeed(ctx context.Context) (table, error) {
	return w.compareSpeedOf(ctx, *rounds, usualPuts, tunedPuts, guarded, tunedBatches, unguarded)
}

func (w workload) compareSpeedOf(ctx context.Context, rounds int, contestants ...contestant) (table, error) {
	results, err := w.contest(ctx, rounds, chosen(contestants...))
	t := newTable("Handler | Records a second | CPU a record, µs | Units a record | Wrong items | Against the row above")
	records := float64(w.total())
	for _, r := range results {
		t.add("%s | %.0f | %.0f | %.3f | %d | %s",
			r.name, records/r.seconds.median(), 1e6*r.cpuSeconds.median()/records, r.units()/records, r.wrong, r.againstRival(results))
	}
	return t, err
}

// againstRival is the median of the speed's ratio in each round, with the lowest and the highest.
func (r result) againstRival(results []result) string {
	at := slices.IndexFunc(results, func(other result) bool { return other.name == r.rival })
	if at < 0 {
		return ""
	}
	var ratios samples
	for round, seconds := range r.seconds {
		rival := results[at].seconds
		ratios = append(ratios, rival[min(round, len(rival)-1)]/seconds)
	}
	return fmt.Sprintf("%.2fx (%.2f to %.2f)", ratios.median(), slices.Min(ratios), slices.Max(ratios))
}
