package apply

import (
	"cmp"
	"context"
	"errors"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

// ParkedChanges lists the writes that a task with that outcome has left, with the hot key that it waits for.
// The key is zero if the task only follows parked writes.
func (t *Task) ParkedChanges() (changes []*change.Change, hot change.HotKey) {
	for i, result := range t.results {
		if why, parked := errors.AsType[*change.ParkedError](result.Err); parked {
			changes, hot = append(changes, &t.changes[i]), cmp.Or(hot, why.HotKey)
		}
	}
	return changes, hot
}

// Parked is what a parcel must keep of a task with that outcome.
func (t *Task) Parked() parking.Document {
	p := parking.Document{
		Document: t.Document, Job: t.Job, Applied: t.Applied(), Missed: t.Missed() > 0, Identity: t.identity, Label: t.history.Label,
	}
	changes, _ := t.ParkedChanges()
	for _, c := range changes {
		p.Writes, p.Unguarded = append(p.Writes, c.Write()), !c.Guarded()
	}
	return p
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
	// Guarded writes stay guarded even if today's pipeline is not, or they would overwrite the newer ones that have passed them.
	traits := a.Traits
	traits.Guard = !p.Unguarded
	checked, err := traits.Check(p.Document.Position, p.Writes, a.Tables.finder(ctx))
	t := a.resumed(p, otherPipeline)
	t.Key, t.changes = checked.Key, checked.Changes
	_, t.keyIsOwn = transform.OwnKey(t.changes)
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
