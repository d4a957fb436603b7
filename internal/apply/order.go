package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/retry"
)

// DrainDependency names the outage of a shard that waits for parked writes.
const DrainDependency = "the drain of parked writes"

// ErrBehindParked is why a write is not made that must follow parked ones.
var ErrBehindParked = errors.New("it waits behind earlier writes to its partition key, which are still parked")

// lasting has the obstacles that no further round can remove, each with the failure of a write that is given up on for it.
var lasting = map[order.Obstacle]error{
	order.ParkedWrite:        ErrBehindParked,
	order.ParkedCheckedWrite: ErrBehindParked,
	order.FailingLetter:      errors.New("it waits behind an earlier change to its item, which still fails"),
	order.UnseenLetter:       errors.New("it depends on its item, and older dead letters may be among the messages that were not seen"),
}

// judged is an unsent write of a task, with the order table's verdict on it.
type judged struct {
	task   *Task
	change int
	order.Verdict
}

func (j judged) write() *change.Change { return &j.task.changes[j.change] }

// readyWrites asks the order table about every unsent write, and returns the puts, merges and deletes that may go.
// An update that may go is marked as written, and so becomes part of its document's debt.
func (a *Applier) readyWrites(ctx context.Context, tasks []Task, round Round) (ready []judged, stop error) {
	window, writes := a.windowOf(tasks, round)
	if round.ReadParked != nil && slices.ContainsFunc(window.Writes, mayWaitForParked) {
		window.Parked, stop = round.ReadParked(ctx)
	}
	if stop != nil {
		window.Parked = change.ParkedPartitions{change.AnyPartition: {}}
	}
	verdicts := order.Judge(window)
	// A redrive of letters does not wait for a drain: the letter stays in the queue.
	awaitsDrain := round.ReadParked != nil
	if stop == nil && awaitsDrain && waitsForParked(&tasks[0], writes, verdicts) {
		verdicts, stop = a.awaitDrain(ctx, window, writes, round)
		if _, holdEnded := errors.AsType[*retry.ExhaustedError](stop); holdEnded && errors.Is(stop, ErrBehindParked) {
			awaitsDrain, stop = false, nil
		}
	}
	for i, w := range writes {
		w.Verdict = verdicts[i]
		switch why := lasting[w.WaitsFor]; {
		case window.Writes[i].State != order.Unsent:
		case why != nil && (!awaitsDrain || !w.WaitsFor.Parked()):
			w.task.results[w.change] = change.After(&retry.ExhaustedError{Last: why}, 0)
		case w.WaitsFor != order.None:
		case w.write().Op == change.Update:
			w.task.results[w.change].Outcome = change.Written
		default:
			ready = append(ready, w)
		}
	}
	return ready, stop
}

func mayWaitForParked(w order.Write) bool {
	return w.State == order.Unsent && order.MayWaitForParked(w.Change)
}

// windowOf describes the tasks' writes to the order table. It also says whose each of those writes is.
func (a *Applier) windowOf(tasks []Task, round Round) (order.Window, []judged) {
	window := order.Window{
		Before: round.Before, Origin: round.Origin, ChecksTombstones: a.Traits.DeclaresDeletes(), Schema: a.Tables.schema,
		Writes: make([]order.Write, 0, len(tasks)),
	}
	writes := make([]judged, 0, len(tasks))
	for i := range tasks {
		t := &tasks[i]
		if state, anyItem := t.unknownWrites(); anyItem {
			window.Writes, writes = append(window.Writes, order.Write{State: state}), append(writes, judged{task: t})
		}
		// A document's updates are made after its other writes, whichever it named first.
		besideUpdate := t.hasUpdates()
		for _, updates := range [...]bool{false, true} {
			for j := range t.changes {
				if c := &t.changes[j]; (c.Op == change.Update) == updates {
					window.Writes = append(window.Writes, order.Write{Change: c, State: t.stateOf(j), BesideUpdate: besideUpdate})
					writes = append(writes, judged{task: t, change: j})
				}
			}
		}
	}
	return window, writes
}

// unknownWrites reports whether the task may write to items that it has not named, in this delivery or in another.
func (t *Task) unknownWrites() (_ order.State, anyItem bool) {
	switch {
	case t.stage == calling:
		return order.NotKnown, true
	case t.callFailure.Outcome.Failed() && len(t.changes) == 0:
		return order.Failed, true
	default:
		return 0, false
	}
}

func (t *Task) stateOf(index int) order.State {
	if t.stage == calling || t.stage == claiming {
		return order.NotKnown
	}
	// A task whose call has failed has no results. Its changes are only what the pipeline expected to write.
	result := t.callFailure
	if t.results != nil {
		result = t.results[index]
	}
	switch outcome := result.Outcome; {
	case t.changes[index].MustSettleFirst(result):
		return order.NotKnown
	case outcome.Succeeded():
		return order.Applied
	case outcome == change.Parked:
		return order.Parked
	case outcome == change.Pending && t.stage == writing:
		return order.Unsent
	default:
		return order.Failed
	}
}

func waitsForParked(t *Task, writes []judged, verdicts []order.Verdict) bool {
	for i := 0; i < len(writes) && writes[i].task == t; i++ {
		if verdicts[i].WaitsFor.Parked() {
			return true
		}
	}
	return false
}

// awaitDrain waits until no parked write is in the first task's way, as for a dependency that is down: the shard can settle
// nothing meanwhile. It returns the verdicts as they then are.
func (a *Applier) awaitDrain(ctx context.Context, window order.Window, writes []judged, round Round) ([]order.Verdict, error) {
	policy := retry.ForAWS().For(DrainDependency)
	policy.Hold = max(policy.Hold, a.Traits.Retry.Hold)
	verdicts := order.Judge(window)
	var unread error
	err := policy.Do(ctx, func(context.Context) error {
		switch parked, err := round.ReadParked(ctx); {
		case err == nil:
			window.Parked = parked
			verdicts = order.Judge(window)
		case !errors.Is(err, retry.ErrOutOfTime):
			unread = err
			return retry.Final(err)
		}
		if waitsForParked(writes[0].task, writes, verdicts) {
			return retry.Again(ErrBehindParked, 0)
		}
		return nil
	})
	return verdicts, cmp.Or(unread, err)
}
