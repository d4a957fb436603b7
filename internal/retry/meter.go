package retry

import (
	"context"
	"sync/atomic"
)

// Meter counts the retries and throttles of every call made under one context.
type Meter struct {
	Retries, Throttles atomic.Int64
}

type meterKey struct{}

// WithMeter returns a context whose calls are counted in the returned meter.
func WithMeter(ctx context.Context) (context.Context, *Meter) {
	meter := new(Meter)
	return context.WithValue(ctx, meterKey{}, meter), meter
}

// CountRetry notes a repeated call.
func CountRetry(ctx context.Context) {
	if meter, ok := ctx.Value(meterKey{}).(*Meter); ok {
		meter.Retries.Add(1)
	}
}

// CountThrottle notes a throttled call.
func CountThrottle(ctx context.Context) {
	if meter, ok := ctx.Value(meterKey{}).(*Meter); ok {
		meter.Throttles.Add(1)
	}
}
