package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// identify gives a task its dedupe id, if it has one.
func (a *Applier) identify(t *Task, identity string) {
	if identity == "" {
		return
	}
	t.identity, t.claimant = identity, new(a.ledgers.Claimant(identity, t.Document, t.history.Label, a.Traits.DedupeFor))
	// The claim names its owner by label, which a dead letter lacks. Take the name from the stored failure.
	if known := t.history.Failure.Owner; known.Claim == t.claimant.Claim {
		t.claimant.Owner = known
	}
}

// claim lets the tasks go on that own their id, and skips the others. Tasks that share an id ask in the stream's order,
// so it takes several waves if there are any.
func (a *Applier) claim(ctx context.Context, tasks []Task) error {
	// Stop at the first task whose call is unfinished: a later task with the same id must not claim it first.
	if uncalled := slices.IndexFunc(tasks, func(t Task) bool { return t.stage == calling }); uncalled >= 0 {
		tasks = tasks[:uncalled]
	}
	ctx, stop := budget.Claims.Of(ctx)
	defer stop()
	for {
		wave := nextWave(tasks)
		if len(wave) == 0 {
			return nil
		}
		err := a.claimEach(ctx, wave)
		if _, down := errors.AsType[*retry.Outage](err); !down && errors.Is(err, retry.ErrOutOfTime) && tasks[0].stage != claiming {
			return nil // The status table is only slow. Once the first tasks are settled, another round can go on.
		}
		if err != nil {
			return err
		}
	}
}

// nextWave returns the tasks that must ask the status table now. It skips those that an earlier task shows to be repeats.
func nextWave(tasks []Task) (wave []*Task) {
	// previous is the last task with each id that has asked, or is waiting to.
	previous := map[string]*Task{}
	for i := range tasks {
		t := &tasks[i]
		before := previous[t.identity]
		switch {
		case t.stage != claiming: // It has had its answer, or needs none.
			if t.ownership.Owns || before == nil && !t.ownership.Arrival.IsZero() {
				previous[t.identity] = t
			}
		case before != nil && before.stage == claiming: // Wait for the earlier task's answer.
		case before != nil && t.repeats(before):
			t.skipAsRepeat()
		case before != nil && before.ownership.Owns && t.claimant.Repeats(before.ownership.Arrival):
			// It may be a correction, which takes the id if the owner fails. That is known once the owner is settled.
			previous[t.identity] = t
		default:
			wave, previous[t.identity] = append(wave, t), t
		}
	}
	return wave
}

// repeats reports whether the task is sure to be a repeat, given an earlier one with its id that has had its answer.
func (t *Task) repeats(earlier *Task) bool {
	keepsID := earlier.ownership.Owns && len(earlier.Applied()) > 0
	return t.claimant.Repeats(earlier.ownership.Arrival) && (keepsID || t.claimant.SameBytes(*earlier.claimant))
}

// claimEach asks for each task, oldest first, and returns the first error.
func (a *Applier) claimEach(ctx context.Context, tasks []*Task) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	status := a.ledgers.Jobs.Table
	status.Retry = a.Traits.Retry.Endless("claims in the status table")
	errs, slots := make([]error, len(tasks)), make(retry.Slots, writer.MaxCalls)
	var running sync.WaitGroup
	for i, t := range tasks {
		slot := &retry.Slot{Of: slots}
		errs[i] = slot.Take(ctx)
		if errs[i] != nil {
			break
		}
		running.Go(func() {
			errs[i] = status.Write(ctx, 1, i, retry.Call{Slot: slot, Try: func(ctx context.Context) error { return a.claimOne(ctx, t) }})
			if retry.Classify(errs[i]) == retry.Deployment {
				stop()
			}
		})
	}
	running.Wait()
	if fault := slices.IndexFunc(errs, func(err error) bool { return retry.Classify(err) == retry.Deployment }); fault >= 0 {
		return errs[fault]
	}
	return cmp.Or(errs...)
}

func (a *Applier) claimOne(ctx context.Context, t *Task) error {
	claimant := *t.claimant
	claimant.CallFailed = t.callFailure.Outcome.Failed()
	ownership, err := a.ledgers.Claim(ctx, claimant)
	if err != nil {
		return err
	}
	t.ownership = ownership
	switch {
	case !ownership.Owns:
		t.skipAsRepeat()
	case t.callFailure.Outcome.Failed():
		t.stage, t.Result = concluded, t.callFailure
	default:
		t.startWriting()
	}
	return nil
}

func (t *Task) skipAsRepeat() {
	t.stage, t.changes, t.results, t.Result = concluded, nil, nil, change.SkippedFor(change.Repeated)
	t.callFailure, t.transaction = change.Result{}, false
}
