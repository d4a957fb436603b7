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

	"github.com/sluice/sluice/internal/budget"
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
	headway   Headway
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
	callTime, cancel := budget.Calls.Of(ctx)
	defer cancel()
	if a.callRate == nil {
		a.callRate = rate.NewLimiter(cmp.Or(rate.Limit(config.Rate), rate.Inf), 1)
	}
	c := &calls{
		config: config, rate: a.callRate, deferrals: a.deferrals, tasks: tasks, headway: round.Headway,
		answers: make([]answer, len(tasks)), slots: make(retry.Slots, config.Concurrency), stop: cancel,
	}
	step := startStep(callTime)
	c.run(callTime, queues)

	step.insist = round.MustAdvance && c.answers[0].Stuck() != nil
	var fault error
	for i := range c.answers {
		c.answers[i].Result = step.giveUp(c.answers[i].Result)
		switch result := c.answers[i].Result; {
		case retry.Classify(result.Err) == retry.Deployment:
			fault = cmp.Or(fault, result.Err)
		case result.Outcome == change.Pending:
			stop = cmp.Or(stop, result.Err)
		}
	}
	tableErr := a.takeAnswers(ctx, tasks, c.answers, fault != nil)
	if err := cmp.Or(tableErr, fault); err != nil {
		return err
	}
	if callTime.Err() != nil && slices.ContainsFunc(tasks, func(t Task) bool { return t.stage == calling }) {
		return cmp.Or(stop, retry.ErrOutOfTime)
	}
	return stop
}

// queuesOf groups the tasks that wait for a call, by index. Those for one item are called in order.
func queuesOf(tasks []Task) (queues [][]int) {
	queueOf := map[change.Target]int{}
	for i, t := range tasks {
		if t.stage != calling {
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
				c.answers[i] = c.callOne(ctx, &c.tasks[i], slot)
				c.headway.noteAnswer(i, c.answers[i].Outcome)
				if c.answers[i].Outcome == change.Pending {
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
	attempts, err := c.config.Retry.Run(ctx, retry.Call{
		Slot: slot, Subject: subject,
		Admit: func(ctx context.Context) error { return c.admit(ctx, slot) },
		Try: func(attempt context.Context) (err error) {
			// A Retry-After from an earlier delivery applies to the first attempt. The retry loop sees to those in this one.
			first := !tried
			tried = true
			if first && asked.applies(c.served.Load()) {
				return asked.failure()
			}
			started := time.Now()
			a.writes, err = isolated(ctx, attempt, call)
			if errors.Is(err, errAbandoned) {
				abandoned = &retry.StuckError{Last: err.Error(), Since: started, For: time.Since(started)}
			}
			asked = deferralIn(err)
			if err == nil {
				c.served.Store(true)
			}
			return err
		},
		Witness: func(attempt context.Context) error {
			// A witness does not wait for the rate, as the queue for that may be long. A later call waits longer instead.
			c.rate.Reserve()
			_, err := isolated(attempt, attempt, call)
			if errors.Is(err, errAbandoned) {
				return retry.Again(err, 0) // No answer is no sign that the dependency is up.
			}
			return err
		},
	})
	if abandoned != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = abandoned // The code itself hangs. It has returned no error that would point to a dependency.
	}
	a.Result = change.After(err, attempts)
	if retry.Classify(err) == retry.Deployment {
		c.stop()
	}
	c.deferrals.note(id, asked, a.Result)
	for _, w := range a.writes {
		c.memory.Add(int64(memoryPerByte * item.Size(w.Fields)))
	}
	return a
}

// admit takes a slot before it waits for the rate. Otherwise calls that had passed the rate would queue for slots, and then
// go out together.
func (c *calls) admit(ctx context.Context, slot *retry.Slot) error {
	if slot.Take(ctx) != nil || c.rate.Wait(ctx) != nil {
		return retry.ErrOutOfTime
	}
	return nil
}

// isolated makes a call on a goroutine of its own, so that neither a panic nor code that ignores its context
// can take the invocation with it. The call is abandoned once round has ended.
func isolated(round, attempt context.Context, call func(context.Context) ([]change.Write, error)) ([]change.Write, error) {
	type returned struct {
		writes []change.Write
		err    error
	}
	done := make(chan returned, 1)
	go func() {
		r := returned{err: errors.New("the transform exited without returning, as runtime.Goexit does")}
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
	// memoryPerByte is about what parsed values take for each byte of their size in DynamoDB.
	memoryPerByte = 4
)
