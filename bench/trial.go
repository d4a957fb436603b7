package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
)

// result is one contestant's runs of one workload. What was written is from the first of them.
type result struct {
	contestant
	seconds, cpuSeconds samples
	meter
	started                                    time.Time
	wrong, refused, deadLetters, innocentNamed int
}

// throttled is a percentage of the writes.
func (m meter) throttled() float64 { return 100 * float64(m.Table.Throttled) / float64(m.Table.Writes) }

func (m meter) units() float64 { return float64(m.Table.Units + m.Status.Units) }

type samples []float64

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// contest runs each contestant once in every round, so that a busy spell of the machine falls on all alike.
func (w workload) contest(ctx context.Context, rounds int, entered []contestant) ([]result, error) {
	shards, err := w.events()
	if err != nil {
		return nil, err
	}
	results := make([]result, len(entered))
	for round := range rounds {
		for i, c := range entered {
			if round > 0 && c.once {
				continue
			}
			results[i].contestant = c
			if err := w.run(ctx, withSite, shards, &results[i]); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return results, nil
}

// run adds one run to a result, from cold workers on an empty table.
func (w workload) run(ctx context.Context, with siteMaker, shards [][][]byte, r *result) error {
	limits := w.conditions
	limits.PartitionUnits, limits.AllowConflicts = cmp.Or(limits.PartitionUnits, partitionUnits), limits.AllowConflicts || r.allowConflicts
	return with(ctx, limits, r.pipeline, func(s site) error {
		before, err := w.accounts.open(ctx, s)
		if err != nil {
			return err
		}
		collectAsWorkers(len(shards))
		started, spent := time.Now(), cpuTime()
		workers, working := errgroup.WithContext(ctx)
		for _, events := range shards {
			workers.Go(func() error {
				handler, err := r.start(s)
				if err != nil {
					return err
				}
				return invokeAll(working, handler, events)
			})
		}
		err = workers.Wait()
		r.seconds, r.cpuSeconds = append(r.seconds, time.Since(started).Seconds()), append(r.cpuSeconds, (cpuTime()-spent).Seconds())
		if err != nil || len(r.seconds) > 1 {
			return err
		}
		r.started = started
		return w.inspect(ctx, s, before, r)
	})
}

// inspect adds to a result what its run has written. before is what the table had served when the run began.
func (w workload) inspect(ctx context.Context, s site, before front.Usage, r *result) (err error) {
	r.meter, err = s.meter(ctx)
	if err == nil {
		r.deadLetters, err = s.deadLetters(ctx)
	}
	var refused map[string]bool
	if err == nil && w.accounts != nil && w.accounts.transfers {
		refused, err = s.refusals(ctx)
	}
	if err != nil {
		return err
	}
	r.Table, r.innocentNamed, r.refused = since(before, r.Table), s.named.innocent(), len(refused)
	stored, err := emulator.Items(ctx, s.Deployment)
	r.wrong = w.wrong(stored, refused)
	return err
}

func since(before, now front.Usage) front.Usage {
	return front.Usage{
		Calls: now.Calls - before.Calls, Writes: now.Writes - before.Writes,
		Throttled: now.Throttled - before.Throttled, Units: now.Units - before.Units,
	}
}

// collectAsWorkers gives every handler a clean heap, and the worker's collector settings for each of its instances.
func collectAsWorkers(count int) {
	deployment.TuneMemory()
	if limit := debug.SetMemoryLimit(-1); limit == deployment.SoftMemoryLimit {
		debug.SetMemoryLimit(int64(count) * limit)
	}
	runtime.GC()
}

// deliveries is how often a batch may fail before the benchmark does.
const deliveries = 20

// invokeAll delivers each event until it is taken whole.
func invokeAll(ctx context.Context, handler emulator.Handler, events [][]byte) (err error) {
	for _, event := range events {
		for range deliveries {
			err = invoke(ctx, handler, event)
			if err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func invoke(ctx context.Context, handler emulator.Handler, event []byte) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, err := handler(ctx, event)
	if err == nil && len(response.BatchItemFailures) > 0 {
		return fmt.Errorf("the handler did not finish its batch, and stopped at %s", response.BatchItemFailures[0].ItemIdentifier)
	}
	return err
}
