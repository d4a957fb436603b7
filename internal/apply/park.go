package apply

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/retry"
)

// Parked returns what is left of a task with that outcome, the key that it waits for, and the partition that it writes to.
func (t *Task) Parked() (p parking.Document, hot change.HotKey, in change.Partition) {
	p = parking.Document{
		Document: t.Document, Job: t.Job, Applied: t.Applied(), Missed: t.Missed() > 0, Identity: t.identity, Label: t.history.Label,
	}
	for i, result := range t.results {
		why, parked := errors.AsType[*change.ParkedError](result.Err)
		if !parked {
			continue
		}
		c := &t.changes[i]
		if partition := c.Target().Partition(); len(p.Writes) == 0 {
			hot, in = why.HotKey, partition
		} else if partition != in {
			in = change.AnyPartition
		}
		w := change.Write{Op: c.Op, Table: c.Table, Fields: c.Fields, Version: c.Stamp.Version, VersionAttribute: c.VersionAttribute}
		p.Writes = append(p.Writes, w)
	}
	return p, hot, in
}

// Unpark makes the task's parked writes pending again.
func (t *Task) Unpark() {
	if t.Outcome.Failed() {
		return
	}
	for i, result := range t.results {
		if result.Outcome == change.Parked {
			t.results[i], t.stage, t.Result = change.Result{}, writing, change.Result{}
		}
	}
}

// resumed is a parked document's task, without its writes. It owns its dedupe id, or it would not have been parked.
func (a *Applier) resumed(p parking.Document, otherPipeline bool) Task {
	history := History{Label: p.Label, Applied: p.Applied, Missed: p.Missed, OtherPipeline: otherPipeline}
	t := Task{Document: p.Document, Job: p.Job, history: history}
	a.identify(&t, p.Identity)
	t.ownership = ledger.Ownership{Owns: t.claimant != nil}
	return t
}

// Resume makes the task of a parked document. It returns an error only if a table cannot be described.
func (a *Applier) Resume(ctx context.Context, p parking.Document, otherPipeline bool) (Task, error) {
	// Only guarded writes are parked. They stay guarded even if today's pipeline is not, or they would overwrite newer ones.
	traits := a.Traits
	traits.Guard = true
	checked, err := traits.Check(p.Document.Position, p.Writes, a.Tables.finder(ctx))
	t := a.resumed(p, otherPipeline)
	t.Key, t.changes = checked.Key, checked.Changes
	if checked.Refusal != nil {
		t.Result = change.Unfit(checked.Refusal)
	} else {
		t.startWriting()
	}
	return t, err
}

// Expired is the task of a parked document that is given up on.
func (a *Applier) Expired(p parking.Document, why error) Task {
	t := a.resumed(p, false)
	t.Result = change.After(&retry.ExhaustedError{Last: why}, 0)
	return t
}
