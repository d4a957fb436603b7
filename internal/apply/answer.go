package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
)

// takeAnswers gives each task the writes or the failure of its call. The error is a table's.
// faulty says that some call met a fault of the deployment, which may explain the others' failures, so those are not taken.
func (a *Applier) takeAnswers(ctx context.Context, tasks []Task, answers []answer, faulty bool) error {
	a.Tables.refused = map[string]*refusedTableError{}
	defer func() { a.Tables.refused = nil }()
	refusals := map[*Task]error{}
	for i, answer := range answers {
		if answer.Outcome == change.Pending || faulty && answer.Outcome.Failed() {
			continue
		}
		err := a.takeAnswer(ctx, &tasks[i], answer)
		if _, refused := errors.AsType[*refusedTableError](err); refused {
			refusals[&tasks[i]] = err
		} else if err != nil {
			return err
		}
	}
	return a.blameForTables(tasks, refusals)
}

func (a *Applier) takeAnswer(ctx context.Context, t *Task, answer answer) error {
	if answer.Outcome.Failed() {
		if a.Traits.Code && answer.Outcome == change.Rejected {
			answer.Outcome = change.Invalid // The code has refused the document, not a dependency.
		}
		t.failCall(answer.Result)
		return nil
	}
	checked, err := a.Traits.Check(t.Document.Position, answer.writes, a.Tables.finder(ctx))
	switch {
	case err != nil:
		return err
	case checked.Refusal != nil:
		t.Key = checked.Key
		t.failCall(change.Unfit(checked.Refusal))
	case len(t.changes) > 0 && checked.Key != t.Key:
		t.failCall(change.Unfit(errors.New("the service's reply would change the table's key")))
	default:
		t.called = true
		t.take(checked)
	}
	return nil
}

// blameForTables fails the tasks whose Go code named a table that DynamoDB refuses.
//
// A table that is missing, or not in the worker's policy, may be the deployment's fault and concern every document. So, as
// for an outage, a document is blamed only if another one names good tables, or once it has waited for the hold.
func (a *Applier) blameForTables(tasks []Task, refusals map[*Task]error) (fault error) {
	if len(refusals) == 0 {
		return nil
	}
	othersWrite := slices.ContainsFunc(tasks, func(t Task) bool { return t.called && len(t.changes) > 0 })
	for t, err := range refusals {
		waited := time.Since(t.Document.Position.Arrival) >= a.Traits.Retry.Hold
		if othersWrite || waited || retry.Classify(err) != retry.Deployment {
			t.failCall(change.Result{Outcome: change.Rejected, Err: retry.Final(err), Attempts: 1})
		} else {
			fault = cmp.Or(fault, err)
		}
	}
	return fault
}

// failCall ends a task whose call gave it no writes that can be made. It still claims its dedupe id: if it is a repeat, it
// needs no dead letter, and otherwise its own repeats must not take its place.
func (t *Task) failCall(failure change.Result) {
	t.callFailure = failure
	if t.claimant != nil {
		t.stage = claiming
	} else {
		t.stage, t.Result = concluded, failure
	}
}
