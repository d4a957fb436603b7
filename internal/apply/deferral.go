package apply

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
)

// deferral is a Retry-After. Its zero value asks for nothing.
type deferral struct {
	until time.Time
	cause error
	// own says that the dependency served other documents meanwhile, so the wait is meant for this one.
	// Otherwise it may have been given for an outage, and ends with that.
	own bool
}

func deferralIn(err error) deferral {
	if wait := retry.RequestedDelay(err); wait > 0 {
		return deferral{until: time.Now().Add(wait), cause: err}
	}
	return deferral{}
}

// applies reports whether the call must not be made yet, given whether the dependency serves others now.
func (d deferral) applies(serving bool) bool {
	return time.Now().Before(d.until) && (d.own || !serving)
}

// failure stands for the call that is not made.
func (d deferral) failure() error { return retry.Again(d.cause, time.Until(d.until)) }

// deferrals remembers them by document, because one may outlast an invocation.
type deferrals struct {
	byID *lru.Cache[string, deferral]
}

func newDeferrals() deferrals {
	const remembered = 4096
	byID, _ := lru.New[string, deferral](remembered) // It fails only for a size below 1.
	return deferrals{byID}
}

func (ds deferrals) of(id string) deferral {
	d, _ := ds.byID.Peek(id)
	return d
}

// note takes in what a document was last asked, and how its calls ended.
func (ds deferrals) note(id string, d deferral, result change.Result) {
	if d.cause == nil {
		ds.byID.Remove(id)
		return
	}
	d.own = d.own || result.Stuck() != nil
	ds.byID.Add(id, d)
}
