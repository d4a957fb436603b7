package retry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrOutOfTime means that the caller's context ended first. It is not exhaustion: the work is still good.
var ErrOutOfTime = errors.New("out of time")

// ExhaustedError is a transient error that outlasted the policy.
type ExhaustedError struct{ Last error }

func (e *ExhaustedError) Error() string { return "retries exhausted: " + Message(e.Last) }
func (e *ExhaustedError) Unwrap() error { return e.Last }

// Call is one operation to be tried under a policy.
type Call struct {
	// Try makes one attempt, under the policy's timeout.
	Try func(context.Context) error
	// Admit, if set, waits for the turn of each attempt, outside the timeout. Its error ends the loop.
	Admit func(context.Context) error
	// Forgive, if set, is asked after each transient failure whether it should spend no attempt.
	Forgive func(error) bool
}

// Do tries until try succeeds, fails for good, runs out of attempts or runs out of time.
func (p Policy) Do(ctx context.Context, try func(context.Context) error) error {
	_, err := p.Run(ctx, Call{Try: try})
	return err
}

// Fetch is Do for a call that returns a value.
func Fetch[T any](ctx context.Context, p Policy, try func(context.Context) (T, error)) (T, error) {
	var value T
	err := p.Do(ctx, func(ctx context.Context) (err error) {
		value, err = try(ctx)
		return err
	})
	return value, err
}

// Run is Do with hooks. It also returns the number of calls made.
func (p Policy) Run(ctx context.Context, call Call) (calls int, err error) {
	for spent := 0; ; {
		if ctx.Err() != nil {
			return calls, outOfTime(ctx, err)
		}
		if call.Admit != nil {
			if refusal := call.Admit(ctx); refusal != nil {
				return calls, refusal
			}
		}
		if calls++; calls > 1 {
			CountRetry(ctx)
		}
		if err = p.attempt(ctx, call.Try); err == nil {
			return calls, nil
		}
		// An attempt's timeout and the caller's deadline look alike from inside the SDK.
		if ctx.Err() != nil {
			return calls, outOfTime(ctx, err)
		}
		if Classify(err) != Transient {
			return calls, err
		}
		if IsThrottle(err) {
			CountThrottle(ctx)
		}
		if call.Forgive == nil || !call.Forgive(err) {
			if spent++; spent >= p.Attempts {
				return calls, &ExhaustedError{Last: err}
			}
		}
		if Sleep(ctx, max(p.Delay(max(spent, 1)), RequestedDelay(err))) != nil {
			return calls, outOfTime(ctx, err)
		}
	}
}

func (p Policy) attempt(ctx context.Context, try func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return try(ctx)
}

// Sleep waits, or returns ErrOutOfTime: at once if the wait would pass the context's deadline.
func Sleep(ctx context.Context, wait time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= wait {
		return ErrOutOfTime
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ErrOutOfTime
	}
}

// outOfTime keeps the last failure as text only, so that nobody classifies it as the outcome.
func outOfTime(ctx context.Context, last error) error {
	if last == nil || errors.Is(ctx.Err(), context.Canceled) {
		return ErrOutOfTime
	}
	return fmt.Errorf("%w; the last attempt gave: %s", ErrOutOfTime, Message(last))
}
