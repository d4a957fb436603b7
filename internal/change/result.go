package change

import (
	"errors"

	"github.com/sluice/sluice/internal/retry"
)

// Outcome is what became of a document.
type Outcome int

// The outcomes. The last three are failures, and are the reasons of dead letters.
const (
	Pending    Outcome = iota // nothing yet: the document must come again
	Parked                    // left to wait for its hot key elsewhere
	Written                   // applied to the table
	Superseded                // a later write to the item stands for it
	Skipped                   // left out by a rule, or its item had to exist and does not
	Duplicate                 // part of a put that `sluice send` repeated; not counted
	Invalid                   // unfit for any write
	Rejected                  // a dependency said no for good
	Exhausted                 // a dependency kept failing
)

func (o Outcome) String() string {
	return [...]string{"pending", "parked", "written", "superseded", "skipped", "duplicate", "invalid", "rejected", "exhausted"}[o]
}

// Failed reports whether the outcome calls for a dead letter.
func (o Outcome) Failed() bool { return o >= Invalid }

// Succeeded reports whether the outcome is a success for its job.
func (o Outcome) Succeeded() bool { return o == Written || o == Superseded || o == Skipped }

// Result is an outcome with the evidence for it.
type Result struct {
	Outcome  Outcome
	Err      error
	Attempts int
	// Skip says why a success wrote less than was asked for.
	Skip Skip
	// Doubt is set on a success that came late, if Sluice cannot tell that it gave the one-by-one result. It says why.
	Doubt string
}

// SkippedFor is the result of a write, or a document, that succeeds without being made.
func SkippedFor(why Skip) Result { return Result{Outcome: Skipped, Skip: why} }

// Doubt is an item whose late write was applied, but perhaps not with the one-by-one result.
type Doubt struct {
	Target
	Why string
}

// Unfit is the result of a document that is not worth a call.
func Unfit(err error) Result { return Result{Outcome: Invalid, Err: err} }

// After is the result of a retry loop that ended with err. Running out of time and a fault of the
// deployment are not the document's doing, so it stays pending.
func After(err error, attempts int) Result {
	result := Result{Outcome: Rejected, Err: err, Attempts: attempts}
	_, exhausted := errors.AsType[*retry.ExhaustedError](err)
	_, parked := errors.AsType[*ParkedError](err)
	switch {
	case err == nil:
		result.Outcome = Written
	case parked:
		result.Outcome = Parked
	case exhausted:
		result.Outcome = Exhausted
	case errors.Is(err, retry.ErrOutOfTime), retry.Classify(err) == retry.Deployment:
		result.Outcome = Pending
	}
	return result
}

// Stuck returns the failure that a pending result ran out of time on, if it was the document's own.
func (r Result) Stuck() *retry.StuckError {
	stuck, _ := errors.AsType[*retry.StuckError](r.Err)
	return stuck
}
