// Package grace lets bookkeeping outlive an interrupt, and tells the process when none is left to wait for.
package grace

import (
	"context"
	"sync/atomic"
	"time"
)

// Period knows of the bookkeeping that is done under one context.
type Period struct{ begun, ended atomic.Int64 }

type key struct{}

// With returns a context whose bookkeeping the period knows of.
func With(ctx context.Context) (context.Context, *Period) {
	period := new(Period)
	return context.WithValue(ctx, key{}, period), period
}

// Extend returns a context for bookkeeping, which ends limit after ctx does. Call done when it is finished.
func Extend(ctx context.Context, limit time.Duration) (_ context.Context, done func()) {
	period, ok := ctx.Value(key{}).(*Period)
	if !ok {
		period = new(Period)
	}
	period.begun.Add(1)
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(limit, cancel) })
	return extended, func() {
		stop()
		cancel()
		period.ended.Add(1)
	}
}

// Wait returns once there has been no bookkeeping for the whole of quiet.
func (p *Period) Wait(quiet time.Duration) {
	for {
		ended := p.ended.Load()
		time.Sleep(quiet)
		if p.begun.Load() == ended {
			return
		}
	}
}
