package apply

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/excerpt"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// Failure is what the status table is to keep of a task that has failed.
func (t *Task) Failure() ledger.Failure {
	f := ledger.Failure{Failure: jobstatus.FailureOf(t.Document, t.Key, t.Result), Frees: t.Frees()}
	f.Job, f.Added = t.Job, t.history.Failure.Added
	if t.pointer != nil {
		f.Excerpt = excerpt.Of(t.Document, t.pointer)
	}
	if t.claimant != nil {
		f.Owner = t.claimant.Owner
	}
	return f
}

// Frees has the task's dedupe id if its failure leaves nothing in any table, so that a corrected copy may take the id.
// Otherwise a copy would make some of its writes a second time.
func (t *Task) Frees() []jobstatus.Owner {
	// If its call failed, this attempt has taken nothing that needs freeing. An earlier one may have, and may have made writes.
	if !t.ownership.Owns || t.callFailure.Outcome.Failed() {
		return nil
	}
	if t.history.LeftWrites || len(t.Applied()) > 0 || len(t.history.Failure.Added.Counters) > 0 {
		return nil
	}
	// A redrive does not store which writes it made. If the id was still taken when this redrive began, an earlier redrive
	// may have made one of the writes that are exhausted now, so keep the id.
	redrivenBefore := t.history.Failure.Resolution == jobstatus.Open && t.ownership.AlreadyOwned
	exhausted := func(r change.Result) bool { return r.Outcome == change.Exhausted }
	if redrivenBefore && len(t.changes) > 1 && slices.ContainsFunc(t.results, exhausted) {
		return nil
	}
	return []jobstatus.Owner{t.claimant.Owner}
}

// Refused rebuilds a failed task from what its commit's debt has stored.
func (a *Applier) Refused(d record.Document, label record.Label, identity string, fate counter.Fate) Task {
	t := Task{Document: d, Job: fate.Job, Key: fate.Key, history: History{Label: label}}
	t.Result = change.Result{Outcome: change.Rejected, Err: RefusalOf(fate), Attempts: 1}
	if fate.Notes&counter.Invalid != 0 {
		t.Outcome = change.Invalid
	}
	if fate.Notes&counter.OnlyUpdates == 0 {
		t.history.Applied = []string{t.nameOf(everyWrite)}
	}
	if fate.Notes&counter.Missed != 0 {
		t.history.Applied = append(t.history.Applied, t.nameOf(missedWrite))
	}
	t.history.Failure.Added = jobstatus.Added{Counters: fate.Added, Of: jobstatus.DigestOf(d.Data)}
	a.identify(&t, identity)
	t.ownership.Owns = t.claimant != nil
	return t
}
