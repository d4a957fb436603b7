package apply

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/change"
)

// takeAnswers gives each task the writes or the failure of its call. It returns an error only if a table cannot be described.
// If faulty, some call met a fault of the deployment. Failed answers are then ignored, as that fault may have caused them.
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
	return a.blameCalls(tasks, refusals)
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
		t.called, a.transactions.seen = true, a.transactions.seen || checked.Transaction
		t.take(checked)
	}
	return nil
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
