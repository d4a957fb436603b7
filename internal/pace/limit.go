package pace

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// stallAfter is how long the table may admit nothing before its throttles are no longer put down to the rate.
const stallAfter = 2 * time.Second

// Limit is what this process has learnt of how fast a table takes one kind of call. It is safe for concurrent use.
type Limit struct {
	mu   sync.Mutex
	pace *Pace // nil until throttled
	// alive says that the table has admitted a write. throttledSince is zero while it admits them.
	alive          bool
	throttledSince time.Time
}

// Run makes a call with its retries. units is its estimated cost. Once one has been throttled, calls are paced, those of
// the lowest rank first. A throttle spends no attempt while others are admitted. The call's own Blame is for all else.
func (l *Limit) Run(ctx context.Context, policy retry.Policy, units, rank int, call retry.Call) (calls int, _ error) {
	admit, try, ownBlame, blame := call.Admit, call.Try, call.Blame, retry.Unclear
	call.Admit = func(ctx context.Context) error {
		if p := l.current(); p != nil {
			call.Slot.Give()
			p.Wait(ctx, units, rank)
		}
		if admit == nil {
			return nil
		}
		return admit(ctx)
	}
	call.Try = func(ctx context.Context) error {
		started := time.Now()
		err := try(ctx)
		blame = retry.Unclear
		if retry.IsThrottle(err) {
			blame = l.noteThrottle(started)
		} else if err == nil || retry.ConditionFailed(err) {
			l.noteAdmitted(units)
		}
		return err
	}
	if policy.Attempts > 1 { // A call that is worth only one attempt is not repeated after a throttle either.
		call.Blame = func(err error) retry.Blame {
			if ownBlame != nil && blame == retry.Unclear {
				return ownBlame(err)
			}
			return blame
		}
	}
	return policy.Run(ctx, call)
}

// Rate is in write units a second. It is zero while nothing is paced.
func (l *Limit) Rate() float64 { return l.current().Rate() }

func (l *Limit) current() *Pace {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pace = l.pace.Current()
	return l.pace
}

func (l *Limit) noteAdmitted(units int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.alive, l.throttledSince = true, time.Time{}
	if l.pace != nil {
		l.pace.Raise(time.Now(), units, Table)
	}
}

// noteThrottle cuts the pace. A table that admits nothing loses its pace instead, as it may be having an outage.
func (l *Limit) noteThrottle(started time.Time) retry.Blame {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.throttledSince = cmp.Or(l.throttledSince, time.Now())
	if !l.alive || time.Since(l.throttledSince) >= stallAfter {
		if l.pace != nil {
			l.pace.Drop()
		}
		l.pace = nil
		return retry.Unclear
	}
	l.pace = cmp.Or(l.pace, ForTable())
	l.pace.Cut(time.Now(), started)
	return retry.Crowding
}
