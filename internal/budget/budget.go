// Package budget shares out an invocation's time. Each step must end before its context does, because the steps
// after it need time too: if Lambda's timeout comes first, the checkpoint is lost.
package budget

import (
	"context"
	"time"
)

// Share is the part of the remaining time that one step may use.
type Share struct {
	// keepBack is the fraction of the remaining time that is left to later steps.
	keepBack float64
	// keepAtMost bounds the time that is kept back. Zero means no bound.
	keepAtMost time.Duration
}

// The shares. In an invocation of 60 s, Work ends after 50 s and Bookkeeping after 59.5 s.
var (
	// Work is reading, calling and writing. It leaves time to store what became of the documents.
	Work = Share{1. / 4, 10 * time.Second}
	// Bookkeeping is storing that. It leaves time to answer Lambda.
	Bookkeeping = Share{1. / 20, 500 * time.Millisecond}
	// ReturningParcel is giving an unfinished parcel back to its queue, after Bookkeeping has ended.
	ReturningParcel = Share{1. / 40, 250 * time.Millisecond}

	// EarlyRead is the one attempt to read the mark while the event is decoded. It leaves time to read it again with retries.
	EarlyRead = Share{keepBack: 3. / 4}
	// Decoding is filling one window, within Work. Documents that are slow to decode must leave time to be written.
	Decoding = Share{keepBack: 3. / 4}
	// Calls is calling the service or the Go transform, within Work. Otherwise slow calls would let no document finish.
	Calls = Share{keepBack: 1. / 3}
	// Claims is claiming dedupe ids, within Work. It leaves time to write the documents that got theirs.
	Claims = Share{keepBack: 1. / 2}
	// FairStart is the part of a step in which a call must have begun, if the step's end is to count as its last attempt.
	FairStart = Share{keepBack: 1. / 2}

	// Parcels is sending parcels, within Bookkeeping. It leaves time to send dead letters and to commit.
	Parcels = Share{1. / 2, 5 * time.Second}
	// Letters is sending dead letters, within Bookkeeping. It leaves time to commit those that were sent.
	Letters = Share{1. / 3, 5 * time.Second}
	// Sums is paying a debt. It leaves time to store which sums were paid.
	Sums = Share{1. / 4, 5 * time.Second}
)

// Deadline is when the step must end. It reports false if ctx has no deadline.
func (s Share) Deadline(ctx context.Context) (time.Time, bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}, false
	}
	kept := time.Duration(s.keepBack * float64(time.Until(deadline)))
	if s.keepAtMost > 0 {
		kept = min(kept, s.keepAtMost)
	}
	return deadline.Add(-kept), true
}

// Of returns the step's context.
func (s Share) Of(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := s.Deadline(ctx); ok {
		return context.WithDeadline(ctx, deadline)
	}
	return context.WithCancel(ctx)
}
