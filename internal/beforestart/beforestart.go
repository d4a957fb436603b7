// Package beforestart finds the records that a worker never got, because its mapping started after them.
//
// A new mapping with an earlier start does not help. The worker skips whatever lies before a shard's mark, and it would apply a
// closed shard's old records as if no later delete had come. So these records are put into the bucket as abandoned batches.
// A redrive then applies them at their own positions, and counts each once.
package beforestart

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/writer"
)

// folder keeps these batches apart from Lambda's own.
const folder = "before-start"

// Search is one look for such records.
type Search struct {
	Deployment *deployment.Deployment
	Stream     *stream.Stream
	Period     record.Period
	// DryRun counts the records, and saves none.
	DryRun bool
	// Waiting is told what the search waits for.
	Waiting func(what string)
}

// Result is what a search has found.
type Result struct {
	Records int
	// LeftOut says that a shard has records in the period, and that the search cannot tell whether the worker gets them.
	LeftOut  bool
	Warnings []string
}

// longestSinceStart is how long the status table surely remembers the deletes, dedupe ids and repeated puts that the worker has seen.
const longestSinceStart = min(jobstatus.Lifetime, writer.OldestRedrive)

var errStartedLongAgo = fmt.Errorf("the worker started more than %.0f days ago, so Sluice may have forgotten a later delete "+
	"or a dedupe id, and --before-start could bring back an item or count it twice; %s", longestSinceStart.Hours()/24, useReplay)

const useReplay = "sluice replay --since TIME makes the records' puts, merges and deletes, but not their changes to counters"

// Run leaves out the records that an earlier search has saved, whether or not they have been redriven since.
func (s Search) Run(ctx context.Context) (result Result, err error) {
	if s.DryRun {
		return s.run(ctx)
	}
	// Two searches at once would cut the same records into different batches, and a redrive would count each batch.
	err = s.Deployment.Ledgers().WithLease(ctx, func() { s.Waiting("another redrive") }, func(ctx context.Context) (err error) {
		result, err = s.run(ctx)
		return err
	})
	return result, err
}

// start is what a shard's history says about where the worker began on it.
type start int

const (
	// known is a start at the shard's first tenure.
	known start = iota
	// afterItsEnd is for a shard that was split or merged before the mapping's start. Lambda never goes back to a parent.
	afterItsEnd
	forgotten
	notYet
)

func hasBeenRead(shard *history.Shard) bool {
	return len(shard.Tenures) > 0 || shard.Ledger.Mark() != nil
}

func startOf(shard *history.Shard, snapshot *history.Snapshot) start {
	isReadChild := func(other *history.Shard) bool {
		return hasBeenRead(other) && snapshot.Descends(other.Shard.Shard, shard.Shard.Shard)
	}
	switch {
	case len(shard.Tenures) > 0 && shard.Tenures[0].First:
		return known
	case hasBeenRead(shard):
		return forgotten
	case slices.ContainsFunc(snapshot.Shards, isReadChild):
		return afterItsEnd
	default:
		return notYet
	}
}

// searchedShard is written only by the goroutine that reads the shard.
type searchedShard struct {
	*history.Shard
	start start
	// found is the number of records to apply. leftOut says that the shard has records in the period, but no start to compare them with.
	found   int
	leftOut bool
}

func (s Search) run(ctx context.Context) (Result, error) {
	snapshot, err := history.TakeSnapshot(ctx, s.Deployment, s.Stream)
	if err != nil {
		return Result{}, err
	}
	var shards []stream.Shard
	searched := map[string]*searchedShard{}
	for _, shard := range snapshot.Shards {
		start := startOf(shard, snapshot)
		if start == known && time.Since(shard.Tenures[0].Began) > longestSinceStart {
			return Result{}, errStartedLongAgo
		}
		shards, searched[shard.Shard.Shard] = append(shards, shard.Shard), &searchedShard{Shard: shard, start: start}
	}
	err = s.Stream.Reader(s.Period.Since).Read(ctx, shards, snapshot.End(), func(ctx context.Context, page stream.Page) (int, error) {
		return s.take(ctx, page.Records, searched[page.Records[0].Position.Shard])
	})
	return s.summarise(searched), err
}

// take saves the wanted records of a page. It returns how many of the page's records it is done with.
func (s Search) take(ctx context.Context, records []record.Record, shard *searchedShard) (int, error) {
	if shard.start == forgotten || shard.start == notYet {
		shard.leftOut = slices.ContainsFunc(records, func(r record.Record) bool { return s.Period.Contains(r.Position.Arrival) })
		if shard.leftOut {
			return 0, nil
		}
		return len(records), nil
	}
	batches, taken := s.batchesOf(records, shard.Shard)
	for _, batch := range batches {
		if !s.DryRun {
			if err := s.Deployment.Queue().Abandon(ctx, folder, batch); err != nil {
				return 0, fmt.Errorf("saving records in bucket %s: %w", s.Deployment.Bucket, err)
			}
		}
		shard.found += len(batch)
	}
	return taken, nil
}

func (s Search) summarise(searched map[string]*searchedShard) (result Result) {
	if gap := s.Stream.Gap(s.Period.Since); gap != "" {
		result.Warnings = append(result.Warnings, gap)
	}
	names := map[start][]string{}
	for _, name := range slices.Sorted(maps.Keys(searched)) {
		shard := searched[name]
		result.Records, result.LeftOut = result.Records+shard.found, result.LeftOut || shard.leftOut
		if shard.found > 0 || shard.leftOut {
			names[shard.start] = append(names[shard.start], name)
		}
	}
	warn := func(of start, format string) {
		if len(names[of]) > 0 {
			result.Warnings = append(result.Warnings, fmt.Sprintf(format, strings.Join(names[of], ", ")))
		}
	}
	warn(forgotten, "--before-start left out %s, because Sluice does not remember where the worker began there; "+useReplay)
	warn(notYet, "--before-start left out %s, because the worker has not had a record from there yet; "+
		"run sluice doctor --probe, which sends one through each shard, and then this command again")
	warn(afterItsEnd, "do not give the mapping an earlier StartingPosition after this: it would apply the records of %s a second time")
	if result.Records > 0 {
		result.Warnings = append(result.Warnings, s.warnOfLaterWrites()...)
	}
	return result
}

// warnOfLaterWrites warns that the worker has checked conditions and run transactions on a table that lacked these records.
// A redrive repeats neither.
func (s Search) warnOfLaterWrites() (warnings []string) {
	traits, since := s.Deployment.Pipeline.Traits(), stream.Moment(s.Period.Since)
	if traits.NeedsItems {
		warnings = append(warnings, "the worker may have skipped a put or a merge with if: exists, because these records create its item; "+
			"after the redrive, sluice replay --since "+since+" makes those writes")
	}
	if traits.Transacts {
		warnings = append(warnings, "the worker has run its transactions without these records, and the redrive does not run them again; "+
			"after the redrive, check the items with sluice verify --since "+since)
	}
	return warnings
}

// batchesOf gives the runs of a page's records that are wanted, and how many of the page's records lie before the worker's start.
// A batch stands for everything from its first record to its last, so it must not skip over a record.
func (s Search) batchesOf(records []record.Record, shard *history.Shard) (batches [][]record.Record, beforeStart int) {
	inRun := false
	for i, r := range records {
		at := r.Position
		at.Generation = shard.Ledger.GenerationOfAbandoned(at)
		if shard.Tenures.At(at) >= 0 {
			return batches, i
		}
		isRedriven := slices.ContainsFunc(shard.Redriven, func(b ledger.RedrivenBatch) bool {
			return record.Range{From: b.From, Through: b.Through}.Covers(at)
		})
		wanted := s.Period.Contains(at.Arrival) && !isRedriven && !shard.InBucket(at)
		if wanted && !inRun {
			batches = append(batches, nil)
		}
		if wanted {
			batches[len(batches)-1] = append(batches[len(batches)-1], r)
		}
		inRun = wanted
	}
	return batches, len(records)
}
