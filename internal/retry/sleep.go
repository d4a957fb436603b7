package retry

import (
	"context"
	"time"
)

// Sleep waits, or returns ErrOutOfTime: at once if the wait would pass the context's deadline.
func Sleep(ctx context.Context, wait time.Duration) error { return sleep(ctx, wait, nil) }

// sleep also ends when wake is closed.
func sleep(ctx context.Context, wait time.Duration, wake <-chan struct{}) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= wait {
		return ErrOutOfTime
	}
	select {
	case <-time.After(wait):
	case <-wake:
	case <-ctx.Done():
		return ErrOutOfTime
	}
	return nil
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
