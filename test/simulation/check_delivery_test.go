package simulation

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/retry"
)

// delivery is one invocation that was not killed.
type delivery struct {
	records       []*kinesisRecord
	weather       *weather
	summary       consumer.Summary
	timeout, took time.Duration
}

// documents is the number of the batch's documents, and broken that of those whose call always fails.
func (d delivery) documents() (all, broken int) {
	for _, r := range d.records {
		for _, document := range r.documents {
			all++
			if document.flaw == breaking {
				broken++
			}
		}
	}
	return all, broken
}

func (s *simulation) checkDelivery(d delivery) {
	s.checkProgress(d)
	s.checkOutageIsWaitedOut(d)
	s.checkAttempts(d)
}

// checkProgress wants every delivery to settle something, but for the limits that docs/guarantees.md lists.
func (s *simulation) checkProgress(d delivery) {
	w, cause := d.weather, d.summary.Cause
	_, broken := d.documents()
	outage, waiting := errors.AsType[*retry.Outage](cause)
	_, exhausted := errors.AsType[*retry.ExhaustedError](cause)
	throttled := exhausted && (retry.IsThrottle(errors.Unwrap(cause)) ||
		strings.Contains(cause.Error(), "every write to its key was throttled"))
	stuck, isStuck := errors.AsType[*retry.StuckError](cause)
	switch {
	case d.summary.HandedBack < len(d.records) || len(d.summary.Outcomes) > 0:
	// A dependency is down, or the deployment is at fault.
	case w.downCalls > 0 && time.Since(w.endsAt) < recovery:
	case time.Since(time.UnixMilli(s.askedToWaitUntil.Load())) < recovery:
	case waiting && outage.Dependency == apply.DrainDependency && s.hasParcels():
	// The wait for the drain has passed its hold, and its attempts do not fit in a short invocation.
	case d.timeout < time.Minute && isStuck && stuck.Last == apply.ErrBehindParked.Error() && s.hasParcels():
	// A record that breaks its call looks like an outage while it has no neighbour, but only for the hold.
	case waiting && broken > 0 && time.Since(outage.Since) <= s.hold+d.timeout:
	// A call that no document can be blamed for has failed in all its attempts.
	case exhausted && (w.chance > 0 || w.limited && (s.counters || s.sharedItems) && throttled):
	// The invocation is too short for one document, between failures, a low limit and the pace that one has left.
	case d.timeout < time.Minute && (w.chance > 0 || broken > 0 || w.limited):
	case d.timeout == time.Second && s.throttled && errors.Is(cause, retry.ErrOutOfTime):
	// So is what an outage has left of it.
	case w.downCalls > 0 && w.chance > 0 && time.Since(w.endsAt) < unluckyRecovery:
	case w.downCalls > 0 && (w.chance > 0 || broken > 0) && isStuck && stuck.Since.After(w.endsAt):
	// Every call may fail by chance for so long that it is an outage, which then ends just before the time does.
	case w.chance > 0 && d.summary.Waited && isStuck && time.Since(stuck.Since) < recovery:
	default:
		s.T.Fatalf("progress: nothing was settled, and no dependency is down: %v", cause)
	}
}

const (
	// recovery is how soon work goes on after an outage.
	recovery = 5 * time.Second
	// unluckyRecovery allows for six probes in a row that fail by chance, which look just like the outage.
	unluckyRecovery = recovery + 15*time.Second
)

// checkOutageIsWaitedOut wants no dead letter from an outage within the hold, and few calls into it.
func (s *simulation) checkOutageIsWaitedOut(d delivery) {
	w := d.weather
	if !slices.Contains(waitedOut, w.outage) || w.chance > 0 || w.limited || time.Since(d.records[0].firstDelivery) >= s.hold {
		return
	}
	all, broken := d.documents()
	if exhausted := d.summary.Outcomes[change.Exhausted]; exhausted > broken {
		s.T.Fatalf("outage: %d documents were exhausted within the hold", exhausted)
	}
	// What is in flight when it begins, and then a call a second; each of two tables has its own.
	const firstProbes = 6
	if allowed := 2 * (2*all + firstProbes + int(d.took.Seconds())); w.downCalls-w.pacedCalls > allowed {
		s.T.Fatalf("outage: %d calls in %s, for %d documents", w.downCalls-w.pacedCalls, d.took, all)
	}
}

// checkAttempts wants the plain attempt limit to hold. A write that goes in bulk has one attempt more,
// and one that the parking queue does not take starts again.
func (s *simulation) checkAttempts(d delivery) {
	limit := attempts + 1
	if s.parking {
		limit += attempts
	}
	for write, failures := range d.weather.failures {
		if s.hold == 0 && failures > limit {
			s.T.Fatalf("calls: %s failed %d times in one invocation", write, failures)
		}
	}
}
