package service

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
)

// maxReplyMemory ends a round early, so that large replies are written before more are fetched.
const maxReplyMemory = 24 << 20

var errEnoughReplies = errors.New("enough replies for one round")

// CallAll calls the service for each task that has a URL, in order for each item, and clears the URL
// of those that succeed. A task that keeps its URL and has no outcome was not reached; then neither
// were the later tasks of its item. The error says why, unless another round will reach them.
func (c *Client) CallAll(ctx context.Context, builder *pipeline.Builder, tasks []*pipeline.Task) error {
	lanes := lanesOf(tasks)
	if len(lanes) == 0 {
		return nil
	}
	if _, outage := c.health.down(); outage != nil {
		c.headers.expire()
	}
	if err := c.headers.refresh(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b := &batch{Client: c, builder: builder, slots: make(chan struct{}, c.config.Concurrency), stop: stop}
	if err := b.probe(ctx, lanes); err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, lane := range lanes {
		// Taking the first slot here starts the oldest documents first.
		if b.acquire(ctx) != nil {
			b.late.Store(true)
			break
		}
		running.Go(func() { b.callLane(ctx, lane) })
	}
	running.Wait()
	_, outage := c.health.down()
	if outage != nil {
		excuse(lanes)
		return outage
	}
	if b.late.Load() {
		return fmt.Errorf("calling the service: %w", retry.ErrOutOfTime)
	}
	return nil
}

func lanesOf(tasks []*pipeline.Task) (lanes [][]*pipeline.Task) {
	laneOf := map[item.Key]int{}
	for _, task := range tasks {
		if task.URL == "" || task.Outcome != change.Pending {
			continue
		}
		at, known := laneOf[task.Key]
		if !known {
			at, lanes = len(lanes), append(lanes, nil)
			laneOf[task.Key] = at
		}
		lanes[at] = append(lanes[at], task)
	}
	return lanes
}

// excuse takes back the failures that an outage explains, unless a later document of the item went through.
func excuse(lanes [][]*pipeline.Task) {
	for _, lane := range lanes {
		for i := len(lane) - 1; i >= 0 && lane[i].URL != ""; i-- {
			if task := lane[i]; task.Outcome == change.Exhausted || unauthorized(task.Err) {
				task.Result = change.Result{}
			}
		}
	}
}

type batch struct {
	*Client
	builder     *pipeline.Builder
	slots       chan struct{}
	stop        context.CancelFunc
	replyMemory atomic.Int64
	late        atomic.Bool // a document ran out of time
}

// probe makes one call during an outage, when it is due. It picks a document at random, because the
// first in line may be one that the service never takes.
func (b *batch) probe(ctx context.Context, lanes [][]*pipeline.Task) error {
	probeAt, outage := b.health.down()
	if outage == nil || retry.Sleep(ctx, time.Until(probeAt)) != nil {
		return outage
	}
	task := lanes[rand.N(len(lanes))][0]
	key := IdempotencyKey(task.Document)
	attempt, cancel := context.WithTimeout(ctx, b.config.Retry.Timeout)
	defer cancel()
	reply, err := b.call(attempt, task, key)
	b.health.probed(key, err)
	if _, outage = b.health.down(); outage == nil && retry.Classify(err) != retry.Transient {
		b.conclude(task, reply, err, 1)
	}
	return outage
}

func (b *batch) acquire(ctx context.Context) error {
	select {
	case b.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return retry.ErrOutOfTime
	}
}

// callLane starts out holding a slot. No slot is held during a backoff.
func (b *batch) callLane(ctx context.Context, lane []*pipeline.Task) {
	holding := true
	release := func() {
		if holding {
			holding = false
			<-b.slots
		}
	}
	defer release()
	for _, task := range lane {
		if task.URL == "" || task.Outcome != change.Pending {
			continue // It was the probe.
		}
		key := IdempotencyKey(task.Document)
		if wait := time.Until(b.health.notBefore(key)); wait > 0 {
			if release(); retry.Sleep(ctx, wait) != nil {
				b.late.Store(true)
				return
			}
		}
		var reply []byte
		calls, err := b.config.Retry.Run(ctx, retry.Call{
			Admit: func(ctx context.Context) (err error) {
				if !holding {
					err = b.acquire(ctx)
					holding = err == nil
				}
				if b.replyMemory.Load() > maxReplyMemory {
					return errEnoughReplies
				}
				return err
			},
			Try: func(attempt context.Context) (err error) {
				defer release()
				if reply, err = b.call(attempt, task, key); ctx.Err() == nil {
					b.health.observe(key, err)
				}
				if _, outage := b.health.down(); outage != nil {
					b.stop()
				}
				return err
			},
		})
		if errors.Is(err, retry.ErrOutOfTime) {
			b.late.Store(true)
			return
		}
		if errors.Is(err, errEnoughReplies) {
			return
		}
		b.conclude(task, reply, err, calls)
	}
}

func (b *batch) conclude(task *pipeline.Task, reply []byte, err error, calls int) {
	if err == nil {
		before := task.Memory
		err = b.builder.Attach(task, reply)
		b.replyMemory.Add(int64(task.Memory - before))
		task.URL = ""
	}
	if err != nil {
		task.Result = change.After(err, calls)
	}
}
