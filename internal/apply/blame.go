package apply

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// Go code can name a table that is missing, or not in the worker's policy. That may be one bad document, or a fault of the
// deployment that concerns them all. So, as in an outage, a document is blamed only if another one names good tables, or
// once it has waited for the hold.

// blameCalls fails the tasks that name a table which DynamoDB will not describe. It returns the fault of those that must wait.
func (a *Applier) blameCalls(tasks []Task, refusals map[*Task]error) (fault error) {
	if len(refusals) == 0 {
		return nil
	}
	othersWrite := slices.ContainsFunc(tasks, func(t Task) bool { return t.called && len(t.changes) > 0 })
	for t, err := range refusals {
		if othersWrite || a.waitedForHold(t) || retry.Classify(err) != retry.Deployment {
			t.failCall(blamedFor(err))
		} else {
			fault = cmp.Or(fault, err)
		}
	}
	return fault
}

// blameWrites fails the pending writes to a table that was described, but refuses them. That is then no longer its report's fault.
func (a *Applier) blameWrites(ready []judged, results []change.Result, report *writer.Report) {
	if !unavailable(report.Fault) || a.Tables.declared(report.Table) {
		return
	}
	inTable := func(c change.Change) bool { return c.Table == report.Table }
	blamed := a.waitedForHold(ready[0].task)
	for i, w := range ready {
		blamed = blamed || results[i].Outcome.Succeeded() && !slices.ContainsFunc(w.task.changes, inTable)
	}
	if !blamed {
		return
	}
	for i, w := range ready {
		if results[i].Outcome == change.Pending && inTable(*w.write()) {
			results[i] = blamedFor(report.Fault)
		}
	}
	report.Fault = nil
}

func (a *Applier) waitedForHold(t *Task) bool {
	return time.Since(t.Document.Position.Arrival) >= a.Traits.Retry.Hold
}

func blamedFor(refusal error) change.Result {
	return change.Result{Outcome: change.Rejected, Err: retry.Final(refusal), Attempts: 1}
}
