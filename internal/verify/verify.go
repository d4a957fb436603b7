// Package verify compares a deployment's tables with what its pipeline makes of the stream. It writes nothing.
package verify

import (
	"cmp"
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Verify is one comparison. Its deployment needs a status table only if Sluice's worker writes the table.
type Verify struct {
	Deployment *deployment.Deployment
	Stream     *stream.Stream
	// Period chooses the items: those that a document which arrived in it writes to.
	Period record.Period
	// Sample is the share of the items that is chosen, by a hash of their keys. Zero means all.
	Sample float64
	// Ignore names attributes that are not compared.
	Ignore []string
	// Lag is how far behind the stream another program's handler may be. Sluice's own marks say that exactly.
	Lag time.Duration
	// Compared, if set, is told of each item, from many goroutines.
	Compared func()
	// Waiting, if set, is told before Lag is waited for.
	Waiting func(time.Duration)
}

// pass is the state of one call to Run.
type pass struct {
	Verify
	tables *history.Tables
	reader *history.Reader
	rules  history.Rules
	steps  history.Steps[note]
	began  time.Time
	// chosen has the items to compare, and suspects those that were not as the records say.
	chosen, suspects history.IDs
	// edited has the items that edited dead letters have written to.
	edited history.IDs

	mu     sync.Mutex // guards the rest
	result *Result
	// newest is the latest arrival among the documents of the range.
	newest time.Time
	// untraceable says that any item may have a write that the stream does not show, because a redrive has not stored its items.
	untraceable bool
}

// Run returns a result that must be closed, also with an error.
//
// The table may be written meanwhile, so an item that looks wrong is only a suspect. Run reads the stream on to where the worker has
// come by then, and reads the suspects again. It then reads the rest of the stream, and reports what none of that can explain.
func (v Verify) Run(ctx context.Context) (*Result, error) {
	p := &pass{Verify: v, tables: history.NewTables(v.Deployment), result: newResult(v)}
	defer p.steps.Close()
	today := history.NewLocal(v.Deployment.Pipeline)
	p.reader = &history.Reader{Records: v.Stream.Reader(v.Period.Since), Tables: p.tables, Today: today, SettledOnly: true}
	p.rules.Traits = today.Traits()
	for _, phase := range []func(context.Context) error{p.readRange, p.compareAll, p.readSuspectsAgain, p.readUnsettled, p.judgeSuspects} {
		if err := phase(ctx); err != nil {
			return p.result, err
		}
	}
	p.finish()
	return p.result, nil
}

func (p *pass) takeSnapshot(ctx context.Context) (err error) {
	p.rules.Snapshot, err = history.TakeSnapshot(ctx, p.Deployment, p.Stream)
	return err
}

func (p *pass) read(ctx context.Context, until time.Time, take history.Take) error {
	return p.reader.Read(ctx, p.rules.Snapshot, p.rules.Snapshot.Shards, until, take)
}

func (p *pass) readRange(ctx context.Context) (err error) {
	if err := p.takeSnapshot(ctx); err != nil {
		return err
	}
	p.began = p.rules.Snapshot.At
	p.rules.StartsEmpty, err = p.Stream.IsWholeFrom(ctx, p.Period.Since)
	if err != nil {
		return err
	}
	err = p.read(ctx, cmp.Or(p.Period.Until, p.rules.Snapshot.End()), func(ctx context.Context, d *history.Document) error {
		return p.take(ctx, d, p.Period.Contains(d.Position.Arrival), p.isSampled)
	})
	wait := time.Until(p.newest.Add(p.Lag))
	if err != nil || p.rules.Snapshot.HasMarks() || wait <= 0 {
		return err
	}
	if p.Waiting != nil {
		p.Waiting(wait)
	}
	return retry.Sleep(ctx, wait)
}

func (p *pass) isSampled(id history.ID) bool {
	return p.Sample == 0 || float64(id) <= p.Sample*math.MaxUint64
}

// take adds a settled document's steps for the items that are wanted. chooses says that those are then compared.
func (p *pass) take(ctx context.Context, d *history.Document, chooses bool, wanted func(history.ID) bool) (err error) {
	if err := p.noteUntraceable(ctx, d); err != nil {
		return err
	}
	maps.DeleteFunc(d.Today.ByItem, func(target change.Target, _ history.Writes) bool { return !wanted(history.IDOf(target)) })
	var outcome history.Outcome
	if len(d.Today.ByItem) > 0 || d.Today.Refusal != "" {
		outcome, err = p.rules.Snapshot.Outcome(ctx, d, d.Today, p.rules.Traits.DedupeFor)
	}
	p.count(d, chooses)
	if err != nil || outcome.Fate == history.Duplicate {
		return err
	}
	for target, writes := range d.Today.ByItem {
		if chooses {
			p.chosen.Add(history.IDOf(target))
		}
		if err := p.steps.Add(target, d.Time, history.Step[note]{Position: d.Position, Fate: outcome.Fate, Writes: writes}); err != nil {
			return err
		}
	}
	return nil
}

// noteUntraceable must see every document, even one that has no wanted item or is a duplicate, because an edit can change
// a document's key and its dedupe id.
func (p *pass) noteUntraceable(ctx context.Context, d *history.Document) error {
	items, anyItem, err := p.rules.Snapshot.UntraceableWrites(ctx, d)
	for _, id := range items {
		p.edited.Add(id)
	}
	if anyItem {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.untraceable = true
	}
	return err
}

func (p *pass) count(d *history.Document, inRange bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !inRange {
		return
	}
	p.result.Documents++
	if d.Today.Refusal != "" {
		p.result.Refused++
	}
	if d.Position.Arrival.After(p.newest) {
		p.newest = d.Position.Arrival
	}
}

// countUnsettled is for a document that the worker had not settled when the comparison began.
func (p *pass) countUnsettled(d *history.Document) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Period.Contains(d.Position.Arrival) && d.Position.Arrival.Before(p.began) {
		p.result.Unsettled++
	}
}

func (p *pass) compareAll(ctx context.Context) error {
	return p.visit(ctx, &p.chosen, func(_ context.Context, c *comparison, stored item.Item) error {
		if p.Compared != nil {
			p.Compared()
		}
		v := c.judge(stored)
		isWrittenSince := guard.At(c.state.Last, "").PrecedesInStream(stored)
		if v.problem != "" || v.unchecked != "" && isWrittenSince {
			p.suspects.Add(c.item.ID)
			return nil
		}
		return p.conclude(c.item, v)
	})
}

func (p *pass) readSuspectsAgain(ctx context.Context) error {
	if p.suspects.Len() == 0 {
		return nil
	}
	if p.rules.Snapshot.HasMarks() { // Without marks, only the wait for Lag has shown anything to be settled.
		if err := p.takeSnapshot(ctx); err != nil {
			return err
		}
	}
	err := p.read(ctx, p.rules.Snapshot.End(), func(ctx context.Context, d *history.Document) error {
		p.countUnsettled(d)
		return p.take(ctx, d, false, p.suspects.Has)
	})
	if err != nil {
		return err
	}
	return p.visit(ctx, &p.suspects, func(_ context.Context, c *comparison, stored item.Item) error {
		return p.steps.Add(c.item.Target, time.Time{}, history.Step[note]{Note: note{IsReading: true, Stored: stored}})
	})
}

// readUnsettled gives the suspects the steps that may have been made before they were read. It also counts the documents of the
// range that the worker had not come to.
func (p *pass) readUnsettled(ctx context.Context) error {
	until := cmp.Or(p.Period.Until, p.began)
	if p.suspects.Len() > 0 {
		if err := p.takeSnapshot(ctx); err != nil {
			return err
		}
		until = p.rules.Snapshot.End()
	}
	p.reader.SettledOnly = false
	return p.read(ctx, until, func(_ context.Context, d *history.Document) error {
		p.countUnsettled(d)
		for target, writes := range d.Today.ByItem {
			// An update or a transaction is made only with its commit, or after that.
			if p.rules.Snapshot.HasMarks() && !d.Shard.Ledger.Covers(d.Position) && !d.Shard.InBucket(d.Position) {
				writes = writes.Repeatable()
			}
			if !p.suspects.Has(history.IDOf(target)) {
				continue
			}
			if err := p.steps.Add(target, d.Time, history.Step[note]{Position: d.Position, Fate: history.Unsettled, Writes: writes}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *pass) judgeSuspects(ctx context.Context) error {
	return p.visit(ctx, &p.suspects, func(ctx context.Context, c *comparison, _ item.Item) (err error) {
		v := c.judge(c.reading)
		if v.problem != "" {
			v, err = c.judgeDeleted(ctx, v)
		}
		if err != nil {
			return err
		}
		return p.conclude(c.item, v)
	})
}
