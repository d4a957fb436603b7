// Package beforestart finds the records that a worker never got, because its mapping started after them.
//
// A new mapping with an earlier start does not help: the worker takes all that lies before a shard's mark for settled. So these
// records are put into the bucket as abandoned batches. A redrive then applies them at their own positions, and counts each once.
package beforestart

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/stream"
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
}

// Result is what a search has found.
type Result struct {
	Records  int
	Warnings []string
}

func (r *Result) leaveOut(shards []string, why string) {
	if len(shards) > 0 {
		r.Warnings = append(r.Warnings, "--before-start left out "+strings.Join(shards, ", ")+", because "+why)
	}
}

// Run leaves out the records that an earlier search has saved, whether or not they have been redriven since.
func (s Search) Run(ctx context.Context) (result Result, _ error) {
	snapshot, err := history.TakeSnapshot(ctx, s.Deployment, s.Stream)
	if err != nil {
		return result, err
	}
	if gap := s.Stream.Gap(s.Period.Since); gap != "" {
		result.Warnings = append(result.Warnings, gap)
	}
	var shards []stream.Shard
	var forgotten, unread []string
	started := map[string]*history.Shard{}
	for _, shard := range snapshot.Shards {
		switch {
		case len(shard.Tenures) > 0 && shard.Tenures[0].First:
			shards, started[shard.Shard.Shard] = append(shards, shard.Shard), shard
		case len(shard.Tenures) > 0 || shard.Ledger.Mark() != nil:
			forgotten = append(forgotten, shard.Shard.Shard)
		default:
			unread = append(unread, shard.Shard.Shard)
		}
	}
	result.leaveOut(forgotten, "Sluice does not remember where the worker began there. "+
		"sluice replay --since TIME makes their puts, merges and deletes, but not their changes to counters")
	result.leaveOut(unread, "the worker has not had a record from there yet. A mapping with the earlier StartingPosition reads those shards")
	var found atomic.Int64
	err = s.Stream.Reader(s.Period.Since).Read(ctx, shards, snapshot.End(), func(ctx context.Context, page stream.Page) (int, error) {
		batches, taken := s.batchesOf(page.Records, started[page.Records[0].Position.Shard])
		for _, batch := range batches {
			if !s.DryRun {
				if err := s.Deployment.Queue().Abandon(ctx, folder, batch); err != nil {
					return 0, fmt.Errorf("saving records in bucket %s: %w", s.Deployment.Bucket, err)
				}
			}
			found.Add(int64(len(batch)))
		}
		return taken, nil
	})
	result.Records = int(found.Load())
	return result, err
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
