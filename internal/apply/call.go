package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

// maxCalledMemory ends a round early, so that what calls have built is written before more are made.
const maxCalledMemory = 24 << 20

var errAbandoned = errors.New("the transform did not return, though its context had ended")

// answer is what one task's call came to.
type answer struct {
	writes []change.Write
	change.Result
}

// calls is the state of one round's calls.
type calls struct {
	config    *transform.Calls
	deferrals deferrals
	tasks     []Task
	answers   []answer
	slots     retry.Slots
	rate      *rate.Limiter
	memory    atomic.Int64
	served    atomic.Bool // a call has succeeded
	stop      context.CancelFunc
}

// call makes the calls that tasks wait for, and gives them their writes. The error says why some were not
// reached, unless another round will reach them.
func (a *Applier) call(ctx context.Context, tasks []Task, round Round) (stop error) {
	queues := queuesOf(tasks)
	if len(queues) == 0 {
		return nil
	}
	config := a.Traits.Calls
	if config.Prepare != nil {
		if err := config.Prepare(ctx); err != nil {
			return err
		}
	}
	// A third of the time is left to the writes, or slow calls would let no document finish.
	calling, cancel := sharing(ctx, 2, 3)
	defer cancel()
	if a.callRate == nil {
		a.callRate = rate.NewLimiter(cmp.Or(rate.Limit(config.Rate), rate.Inf), 1)
	}
	c := &calls{config: config, rate: a.callRate, deferrals: a.deferrals, tasks: tasks, answers: make([]answer, len(tasks)), slots: make(retry.Slots, config.Concurrency), stop: cancel}
	step := startStep(calling)
	c.run(calling, queues)

	step.insist = round.MustAdvance && c.answers[0].Stuck() != nil
	fault := slices.IndexFunc(c.answers, func(a answer) bool { return retry.Classify(a.Err) == retry.Deployment })
	for i, answer := range c.answers {
		var err error
		switch answer.Result = step.giveUp(answer.Result); {
		case answer.Outcome == change.Pending:
			stop = cmp.Or(stop, answer.Err)
		case fault >= 0 && answer.Outcome.Failed(): // The fault may explain it.
		default:
			tasks[i], err = a.answered(ctx, tasks[i], answer)
		}
		if err != nil {
			return err
		}
	}
	if fault >= 0 {
		return c.answers[fault].Err
	}
	if calling.Err() != nil && slices.ContainsFunc(tasks, Task.waitsForCall) {
		return cmp.Or(stop, retry.ErrOutOfTime)
	}
	return stop
}

func (t Task) waitsForCall() bool { return t.stage == calling }

// answered is the task once its call has a result. The error is a table's.
func (a *Applier) answered(ctx context.Context, t Task, answer answer) (Task, error) {
	if t.called = true; answer.Outcome.Failed() {
		if a.Traits.Code && answer.Outcome == change.Rejected {
			answer.Outcome = change.Invalid
		}
		return t.failed(answer.Result), nil
	}
	checked, err := a.Traits.Check(t.Document.Position, answer.writes, a.Tables.finder(ctx))
	switch {
	case err != nil:
		return t, err
	case checked.Refusal != nil:
		t.Key = checked.Key
		return t.failed(change.Unfit(checked.Refusal)), nil //nolint:nilerr // The failure is the task's result.
	case len(t.changes) > 0 && checked.Key != t.Key:
		return t.failed(change.Unfit(errors.New("the service's reply would change the table's key"))), nil
	}
	return t.with(checked), nil
}

// queuesOf groups the tasks that wait for a call, by index. Those for one item are called in order.
func queuesOf(tasks []Task) (queues [][]int) {
	queueOf := map[change.Target]int{}
	for i, t := range tasks {
		if !t.waitsForCall() {
			continue
		}
		at := len(queues)
		if len(t.changes) > 0 {
			if known, ok := queueOf[t.changes[0].Target()]; ok {
				at = known
			}
			queueOf[t.changes[0].Target()] = at
		}
		if at == len(queues) {
			queues = append(queues, nil)
		}
		queues[at] = append(queues[at], i)
	}
	return queues
}

func (c *calls) run(ctx context.Context, queues [][]int) {
	for _, t := range c.tasks {
		if t.called && t.stage != concluded {
			c.memory.Add(int64(t.Memory))
		}
	}
	var running sync.WaitGroup
	for _, queue := range queues {
		// Taking the first slot here starts the oldest documents first.
		slot := &retry.Slot{Of: c.slots}
		if slot.Take(ctx) != nil {
			break
		}
		running.Go(func() {
			defer slot.Give()
			for _, i := range queue {
				if i != queues[0][0] && c.memory.Load() > maxCalledMemory {
					return
				}
				if c.answers[i] = c.callOne(ctx, &c.tasks[i], slot); c.answers[i].Outcome == change.Pending {
					return
				}
			}
		})
	}
	running.Wait()
}

func (c *calls) callOne(ctx context.Context, t *Task, slot *retry.Slot) (a answer) {
	id, call := t.Document.Position.ID(), t.call
	var abandoned *retry.StuckError
	asked, tried := c.deferrals.of(id), false
	subject := id
	if len(t.changes) > 0 {
		subject = t.changes[0].Key.Encoded()
	}
	count, err := c.config.Retry.Run(ctx, retry.Call{
		Slot: slot, Subject: subject,
		Admit: func(ctx context.Context) error { return c.admit(ctx, slot) },
		Try: func(attempt context.Context) (err error) {
			// Between attempts, the retry loop keeps to what was asked.
			if !tried {
				if tried = true; asked.holds(c.served.Load()) {
					return asked.failure()
				}
			}
			started := time.Now()
			if a.writes, err = guarded(ctx, attempt, call); errors.Is(err, errAbandoned) {
				abandoned = &retry.StuckError{Last: err.Error(), Since: started, For: time.Since(started)}
			}
			if asked = deferralIn(err); err == nil {
				c.served.Store(true)
			}
			return err
		},
		Repeat: func(attempt context.Context) error {
			c.rate.Reserve() // Its answer is needed now, and the queue for the rate may be long. A later call waits for both.
			_, err := guarded(ctx, attempt, call)
			return err
		},
	})
	if abandoned != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = abandoned // No listed error says that a dependency is to blame.
	}
	if a.Result = change.After(err, count); retry.Classify(err) == retry.Deployment {
		c.stop()
	}
	c.deferrals.note(id, asked, a.Result)
	for _, w := range a.writes {
		size, _ := item.Measure(w.Fields, 0)
		c.memory.Add(int64(memoryPerByte * size))
	}
	return a
}

// admit waits for the rate last, or calls that had passed it would bunch up behind the slots.
func (c *calls) admit(ctx context.Context, slot *retry.Slot) error {
	if slot.Take(ctx) != nil || c.rate.Wait(ctx) != nil {
		return retry.ErrOutOfTime
	}
	return nil
}

// guarded makes a call on a goroutine of its own, so that neither a panic nor code that ignores its context
// can take the invocation with it.
func guarded(round, attempt context.Context, call func(context.Context) ([]change.Write, error)) ([]change.Write, error) {
	type returned struct {
		writes []change.Write
		err    error
	}
	done := make(chan returned, 1)
	go func() {
		r := returned{err: errors.New("the transform ended its goroutine")}
		defer func() {
			if cause := recover(); cause != nil {
				r.err = fmt.Errorf("panic: %v", cause)
			}
			done <- r
		}()
		r.writes, r.err = call(attempt)
	}()
	select {
	case r := <-done:
		return r.writes, r.err
	case <-round.Done():
	}
	select {
	case r := <-done:
		return r.writes, r.err
	case <-time.After(graceToReturn):
		return nil, errAbandoned
	}
}

const (
	graceToReturn = 100 * time.Millisecond
	// memoryPerByte is about what parsed values take for each byte that DynamoDB counts.
	memoryPerByte = 4
)
