package apply

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer"
)

// write sends the writes that are ready, and gives their tasks the results.
func (a *Applier) write(ctx context.Context, tasks []Task, ready []judged, round Round) Report {
	if len(ready) == 0 {
		return Report{}
	}
	changes, parkAt := make([]change.Change, len(ready)), time.Now().Add(round.ParkAfter)
	for i, w := range ready {
		c := &changes[i]
		*c = *w.write()
		c.OnConflict, c.OtherPipeline = w.task.history.OnConflict, w.task.history.OtherPipeline
		c.Redelivered = round.Ledger != nil && round.Ledger.MayHaveDeletedAfter(w.task.Document.Position)
		if round.ParkAfter > 0 {
			c.ParkAt = parkAt
		}
	}
	if err := noteDeletes(ctx, tasks, ready, round); err != nil {
		return Report{Stop: err}
	}
	round.Headway.follow(ready, changes)
	step := startStep(ctx)
	results, tables := a.toTables(changes, func(t *table, changes []change.Change) ([]change.Result, writer.Report) {
		return t.writer.Write(ctx, t.Schema, changes, round.Origin)
	})
	for i := range tables {
		a.blameWrites(ready, results, &tables[i])
	}
	report := reportOf(tables)
	for i, w := range ready {
		step.insist = step.insist || round.MustAdvance && w.task == &tasks[0] && results[i].Stuck() != nil
	}
	for i, w := range ready {
		result := step.giveUp(results[i])
		w.task.results[w.change] = result
		if result.Outcome == change.Pending {
			report.Stop = cmp.Or(report.Stop, result.Err)
		}
	}
	return report
}

// toTables gives each table its changes, all at once, and returns the results in the order of changes.
// The tables must be known already.
func (a *Applier) toTables(
	changes []change.Change, send func(*table, []change.Change) ([]change.Result, writer.Report),
) ([]change.Result, []writer.Report) {
	indexes := map[string][]int{}
	for i := range changes {
		indexes[changes[i].Table] = append(indexes[changes[i].Table], i)
	}
	results, reports := make([]change.Result, len(changes)), make([]writer.Report, len(indexes))
	var running sync.WaitGroup
	for n, name := range slices.Sorted(maps.Keys(indexes)) {
		own := changes
		if len(indexes) > 1 {
			own = make([]change.Change, len(indexes[name]))
			for at, i := range indexes[name] {
				own[at] = changes[i]
			}
		}
		running.Go(func() {
			var ownResults []change.Result
			ownResults, reports[n] = send(a.Tables.known[name], own)
			for at, i := range indexes[name] {
				results[i] = ownResults[at]
			}
		})
	}
	running.Wait()
	return results, reports
}

// reportOf stops for the first table's fault.
func reportOf(tables []writer.Report) Report {
	report := Report{Tables: tables}
	for _, table := range tables {
		report.Stop = cmp.Or(report.Stop, table.Fault)
	}
	return report
}

// noteDeletes keeps a redelivery from bringing an item back. If a write and a later delete of its item are both unsettled,
// the next delivery may have only the write. So the shard's mark must tell of the delete before it is made, and the write
// then checks the item's tombstone. Late writes check it anyway.
func noteDeletes(ctx context.Context, tasks []Task, ready []judged, round Round) error {
	isDelete := func(w judged) bool { return w.write().Op == change.Delete && w.write().Guarded() }
	if round.Ledger == nil || !slices.ContainsFunc(ready, isDelete) {
		return nil
	}
	firstWrite := map[change.Target]record.Position{}
	for _, t := range slices.Backward(tasks) {
		for _, c := range t.changes {
			if c.Op == change.Put || c.Op == change.Merge {
				firstWrite[c.Target()] = t.Document.Position
			}
		}
	}
	for _, w := range slices.Backward(ready) {
		written, found := firstWrite[w.write().Target()]
		at := w.task.Document.Position
		if !isDelete(w) || !found || written.CompareSequence(at) > 0 {
			continue
		}
		if round.Ledger.MayHaveDeletedAfter(at) {
			return nil
		}
		return round.Ledger.NoteDeletes(ctx, at)
	}
	return nil
}
