package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// DrainDependency names the outage of a shard that waits for parked writes.
const DrainDependency = "the drain of parked writes"

// ErrBehindParked is why a write is not made that must follow parked ones.
var ErrBehindParked = errors.New("it waits behind earlier writes to its item or its partition key, which are still parked")

var errParcelsUnknown = errors.New("the list of parked documents could not be read")

// lasting has the obstacles, other than parked writes, that no further round can remove. Each has the failure of a write that
// is given up on for it.
var lasting = map[order.Obstacle]error{
	order.FailingLetter: errors.New("it waits behind an earlier change to its item, which still fails"),
	order.UnseenLetter: errors.New("an older dead letter for its item would have to go first, " +
		"and part of the dead-letter queue could not be read; redrive again in a minute"),
}

// judged is an unsent write of a task, with the order table's verdict on it.
type judged struct {
	task *Task
	// index is the task's place in the round, and change the write's place in the task.
	index, change int
	order.Verdict
}

func (j judged) write() *change.Change { return &j.task.changes[j.change] }

// readyWrites asks the order table about every unsent write, and returns the puts, merges and deletes that may go.
// It leaves the parcels that it has read in the round.
func (a *Applier) readyWrites(ctx context.Context, tasks []Task, round *Round) (ready []judged, stop error) {
	window, writes := a.windowOf(tasks, *round)
	mayFollowParcel := func(w order.Write) bool {
		return w.State == order.Unsent && (!round.NoneParked || order.DependsOnItem(w.Change))
	}
	if round.ReadParcels != nil && slices.ContainsFunc(window.Writes, mayFollowParcel) {
		window.Parcels, stop = round.ReadParcels(ctx)
	}
	if stop != nil {
		return nil, fmt.Errorf("%w: %w", errParcelsUnknown, stop)
	}
	verdicts := order.Judge(window)
	// A redrive of letters does not wait for a drain: the letter stays in the queue.
	awaitsDrain := round.ReadParcels != nil
	if awaitsDrain && waitsForParked(&tasks[0], writes, verdicts) {
		verdicts, stop = a.awaitDrain(ctx, &window, writes, *round)
		if outlastedDrain(stop) {
			awaitsDrain, stop = false, nil
		}
	}
	round.Before.Parcels = window.Parcels
	for i, w := range writes {
		w.Verdict = verdicts[i]
		why := lasting[w.WaitsFor]
		if w.WaitsFor.Parked() && !awaitsDrain {
			why = ErrBehindParked
		}
		switch {
		case window.Writes[i].State != order.Unsent:
		case why != nil:
			w.task.results[w.change] = change.After(&retry.ExhaustedError{Last: why}, 0)
		case w.Verdict == order.Verdict{} && w.write().Op != change.Update:
			ready = append(ready, w)
		}
	}
	return ready, stop
}

// placeTheRest decides the writes that depend on what became of those that were sent. It parks those that must follow parked
// ones. An update that may go is marked as written, and so becomes part of its document's debt.
func (a *Applier) placeTheRest(tasks []Task, round Round) {
	if !slices.ContainsFunc(tasks, func(t Task) bool { return t.stage == writing }) {
		return
	}
	window, writes := a.windowOf(tasks, round)
	window.AfterSending = true
	hotKeys := a.crowdedUpdates(window, round)
	for i, verdict := range order.Judge(window) {
		switch w := writes[i]; {
		case window.Writes[i].State != order.Unsent || verdict.WaitsFor != order.None:
		case verdict.Parks:
			w.task.results[w.change] = change.After(&change.ParkedError{HotKey: hotKeys[i]}, 0)
		default:
			w.task.results[w.change].Outcome = change.Written
		}
	}
}

// crowdedUpdates marks the updates that would keep the shard waiting for their hot key, and returns those keys by the
// updates' indexes. That must be foreseen: once a sum is in the shard's debt, the shard waits until it is paid.
func (a *Applier) crowdedUpdates(window order.Window, round Round) map[int]change.HotKey {
	hotKeys, rooms := map[int]change.HotKey{}, map[string]*writer.Room{}
	for i, w := range window.Writes {
		if !window.CanPark || w.State != order.Unsent || w.Op != change.Update {
			continue
		}
		if rooms[w.Table] == nil {
			table := a.Tables.known[w.Table]
			rooms[w.Table] = table.writer.RoomWithin(round.ParkAfter, table.Schema, window.Parcels)
		}
		if hot, fits := rooms[w.Table].Take(w.Change); !fits {
			window.Writes[i].Crowded, hotKeys[i] = true, hot
		}
	}
	return hotKeys
}

// windowOf describes the tasks' writes to the order table. It also says whose each of those writes is.
func (a *Applier) windowOf(tasks []Task, round Round) (order.Window, []judged) {
	window := order.Window{
		Before: round.Before, Origin: round.Origin, ChecksTombstones: a.Traits.DeclaresDeletes(), Schema: a.Tables.schema,
		CanPark: round.ParkAfter > 0, Writes: make([]order.Write, 0, len(tasks)),
	}
	writes := make([]judged, 0, len(tasks))
	for i := range tasks {
		t := &tasks[i]
		if state, anyItem := a.unknownWrites(t); anyItem {
			window.Writes, writes = append(window.Writes, order.Write{State: state, Document: i}), append(writes, judged{task: t, index: i})
		}
		if t.transaction {
			continue
		}
		// A document's updates are made after its other writes, whichever it named first.
		for _, updates := range [...]bool{false, true} {
			for j := range t.changes {
				if c := &t.changes[j]; (c.Op == change.Update) == updates {
					window.Writes = append(window.Writes, order.Write{Change: c, State: t.stateOf(j), Document: i})
					writes = append(writes, judged{task: t, index: i, change: j})
				}
			}
		}
	}
	return window, writes
}

// unknownWrites reports whether the task may write to items that it has not named, in this delivery or in another.
func (a *Applier) unknownWrites(t *Task) (_ order.State, anyItem bool) {
	switch {
	// Go code that has given transactions may give one for this document too, if a redelivery's call succeeds.
	case t.transaction, a.Traits.Code && a.transactions.seen && t.callFailure.Outcome.Failed():
		return order.Transacting, true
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
	case outcome == change.Parked && !t.Outcome.Failed(): // A document that fails leaves its parked writes to its redrive.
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

// outlastedDrain reports whether awaitDrain has ended because its hold has.
func outlastedDrain(err error) bool {
	_, holdEnded := errors.AsType[*retry.ExhaustedError](err)
	return holdEnded && errors.Is(err, ErrBehindParked)
}

// awaitDrain is for a delivery that cannot park. It waits until no parked write is in the first task's way, as for a
// dependency that is down: nothing can be settled meanwhile. It returns the verdicts as they then are.
func (a *Applier) awaitDrain(ctx context.Context, window *order.Window, writes []judged, round Round) ([]order.Verdict, error) {
	policy := retry.ForAWS().For(DrainDependency)
	policy.Hold = max(policy.Hold, a.Traits.Retry.Hold)
	verdicts := order.Judge(*window)
	var unread error
	err := policy.Do(ctx, func(context.Context) error {
		switch parcels, err := round.ReadParcels(ctx); {
		case err == nil:
			window.Parcels = parcels
			verdicts = order.Judge(*window)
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
