package retry

import (
	"errors"
	"time"
)

// ErrOutOfTime means that the caller's context ended first. It is not exhaustion: the work is still good.
// A StuckError and an Outage are kinds of it.
var ErrOutOfTime = errors.New("out of time")

// ExhaustedError is a transient error that outlasted the policy.
type ExhaustedError struct{ Last error }

func (e *ExhaustedError) Error() string { return "retries exhausted: " + Message(e.Last) }
func (e *ExhaustedError) Unwrap() error { return e.Last }

// StuckError means that time ran out on a call that kept failing while its dependency served others.
type StuckError struct {
	// Last is text, so that nobody classifies it as the outcome.
	Last string
	// Since is when the attempts began, without those in an outage. For runs from then until the next attempt was due.
	Since time.Time
	For   time.Duration
	// Crowded says that the last failure was a throttle by a key or a table that admits other writes.
	Crowded bool
}

func (e *StuckError) Error() string { return "out of time; the last attempt gave: " + e.Last }
func (e *StuckError) Unwrap() error { return ErrOutOfTime }

// Exhausted gives the call up.
func (e *StuckError) Exhausted() error {
	return &ExhaustedError{Last: errors.New("an invocation has no time for more attempts: " + e.Last)}
}

func (o *Outage) Unwrap() error { return ErrOutOfTime }
