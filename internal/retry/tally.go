package retry

import (
	"context"
	"sync/atomic"
)

// Tally counts the retries and throttles of every call made under one context.
type Tally struct {
	Retries, Throttles atomic.Int64
}

type tallyKey struct{}

// WithTally returns a context whose calls are counted in the returned tally.
func WithTally(ctx context.Context) (context.Context, *Tally) {
	tally := new(Tally)
	return context.WithValue(ctx, tallyKey{}, tally), tally
}

// CountRetry notes a repeated call.
func CountRetry(ctx context.Context) {
	if tally, ok := ctx.Value(tallyKey{}).(*Tally); ok {
		tally.Retries.Add(1)
	}
}

// CountThrottle notes a throttled call.
func CountThrottle(ctx context.Context) {
	if tally, ok := ctx.Value(tallyKey{}).(*Tally); ok {
		tally.Throttles.Add(1)
	}
}
