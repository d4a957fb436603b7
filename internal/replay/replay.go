// Package replay leaves tables as if today's pipeline had processed the documents that an old one did.
//
// It works an item at a time. It applies the item's steps twice, once with the old pipeline's writes and once with today's. Where
// the two results differ, and the stored item still has the old one's value, it gives the item today's.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/stream"
)

// Replay is one run. Its deployment has today's pipeline.
type Replay struct {
	Deployment *deployment.Deployment
	Stream     *stream.Stream
	// Old is nil to make again only the writes that can be repeated.
	Old history.Pipeline
	// Period and Shards choose among the documents that Old has processed. Without Shards, all are chosen.
	Period record.Period
	Shards []string
	// AssumeNew takes it that an item, or an attribute, had nothing before the first record that is read for it.
	AssumeNew bool
	DryRun    bool
	// Rate is the most write units a second for each table. Zero means the pipeline's rate for each shard, if it has one.
	Rate float64
	// Confirm, if set, is shown what would change before anything does. Its error ends the replay.
	Confirm func(*Result) error
	// Visited, if set, is told of each item that is compared, or mended, from many goroutines.
	Visited func(mending bool)
}

// mostPasses is reached only if other replays keep starting.
const mostPasses = 20

var errOthersKeepStarting = errors.New("other replays kept changing what this one must do; run it again when they have ended")

// Run returns a result that must be closed, also with an error.
//
// It usually makes one pass. It makes another if an item's earlier state is needed, or if another replay has begun meanwhile.
func (r Replay) Run(ctx context.Context) (*Result, error) {
	run := &run{Replay: r, tables: history.NewTables(r.Deployment), today: history.NewLocal(r.Deployment.Pipeline), result: newResult(r)}
	run.writer = newItemWriter(r.Deployment)
	if err := run.checkVersions(); err != nil {
		return run.result, err
	}
	for range mostPasses {
		if again, err := run.pass(ctx); !again || err != nil {
			return run.result, err
		}
	}
	return run.result, errOthersKeepStarting
}

// run is the state of one call to Run.
type run struct {
	Replay
	tables *history.Tables
	today  history.Pipeline
	writer *itemWriter
	result *Result
	// readsAll says that a pass has needed more than the chosen documents, so the whole stream is now read.
	readsAll bool
}

func (r *run) checkVersions() error {
	if r.Old == nil || r.Old.Traits().Version != r.today.Traits().Version {
		return nil
	}
	if !r.today.Traits().Code {
		return errors.New("the pipeline in --was gives the same writes as today's, so there is nothing to undo; " +
			"give --was the old file, and --pipeline today's")
	}
	if r.Period.Since.IsZero() || r.Period.Until.IsZero() {
		return errors.New("both builds have the same version, so Sluice cannot tell which ran when: give --since and --until; " +
			"sluice.WithVersion gives later builds versions of their own")
	}
	return nil
}

// pass reads the stream and goes through the items. It reports whether another pass is needed.
func (r *run) pass(ctx context.Context) (again bool, _ error) {
	p, err := r.newPass(ctx)
	if err != nil {
		return false, err
	}
	defer p.steps.Close()
	if err := p.readChosen(ctx); err != nil {
		return false, err
	}
	if r.DryRun || r.Confirm != nil {
		if again, err := p.preview(ctx); again || err != nil || r.DryRun {
			return again, err
		}
	}
	if stored, err := p.storeCorrections(ctx); !stored || err != nil {
		return true, err
	}
	if err := p.mend(ctx); err != nil || p.needsMore.Load() {
		r.readsAll = true
		return true, err
	}
	if begun, err := p.othersHaveBegun(ctx); begun || err != nil {
		return true, err
	}
	return false, p.finishCorrections(ctx)
}

// preview fills the result with what would change, and has it confirmed.
func (p *pass) preview(ctx context.Context) (again bool, _ error) {
	p.result.restart(true)
	if err := p.visitAll(ctx, false); err != nil {
		return false, err
	}
	if p.needsMore.Load() {
		p.readsAll = true
		return true, nil
	}
	if p.DryRun {
		return false, nil
	}
	confirm := p.Confirm
	p.Confirm = nil
	return false, confirm(p.result)
}

func (p *pass) mend(ctx context.Context) error {
	p.result.restart(false)
	p.writer.rate = cmp.Or(p.Rate, p.today.Traits().Rate*float64(p.chosenShards()))
	return p.visitAll(ctx, true)
}

// The first round visits all the items that differ. Later rounds visit two kinds again, once more of the stream has been read:
//   - an item that shows a write which had not been read;
//   - a mended item that has had further documents. Those may have met it as it was: a merge may have missed it, or a put lost to
//     its wrong version.
//
// After strictRounds, an item that is still being merged into is mended in the attributes that no known merge has set.
const strictRounds, mostRounds = 3, 10

func (p *pass) visitAll(ctx context.Context, writes bool) error {
	p.report()
	wanted := p.differing
	for number := 1; wanted.Len() > 0; number++ {
		p.wanted = new(history.IDs)
		round := &round{
			pass: p, writes: writes, strict: writes && number <= strictRounds, last: !writes || number == mostRounds, keepsPast: p.mayMeetMended(),
		}
		if err := p.steps.Visit(ctx, p.tables, wanted, round.start); err != nil || round.last || p.needsMore.Load() {
			return err
		}
		if p.wanted.Len() > 0 || round.hasWritten.Load() {
			if err := p.catchUp(ctx); err != nil {
				return err
			}
		}
		wanted = p.wanted
	}
	return nil
}

func (p *pass) warn(format string, arguments ...any) {
	if warning := fmt.Sprintf(format, arguments...); !slices.Contains(p.result.Warnings, warning) {
		p.result.Warnings = append(p.result.Warnings, warning)
	}
}
