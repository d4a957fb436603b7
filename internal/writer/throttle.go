package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
)

// A throttle that names no reason is blamed on the table once it has hit this many partition keys
// that are too cold to be its cause, and from then on while the table is paced.
const (
	coldKeysForTable    = 8
	mostItemsOfCold     = 10
	mostThrottlesOfCold = 8
)

// scope is what a throttle is blamed on, a partition key or the table, as one batch sees it.
type scope struct {
	pace         *pace // nil until throttled
	admitted     bool  // a write got through in this batch
	stalledSince time.Time
	dead         chan struct{} // closed once it is given up on
	cause        error         // why it was
}

func (s *scope) giveUp(throttle error) {
	if s.cause == nil {
		s.cause = &retry.ExhaustedError{Last: fmt.Errorf("nothing was admitted for a whole retry budget: %s", retry.Message(throttle))}
		close(s.dead)
	}
}

// hopeless returns the cause, if the lane's partition or the table has been given up on.
func (l *lane) hopeless() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.partition.cause != nil {
		return l.partition.cause
	}
	return l.table.cause
}

// unpaced makes a call that the table's write limits do not govern.
func (l *lane) unpaced(ctx context.Context, try func(context.Context) error) change.Result {
	calls, err := l.Retry.Run(ctx, retry.Call{
		Admit: func(ctx context.Context) error { return l.admit(ctx, 0) },
		Try: func(ctx context.Context) error {
			defer l.release()
			return try(ctx)
		},
	})
	l.noteFault(err)
	return change.After(err, calls)
}

// paced makes a write of the given cost at the pace of its partition and its table, and learns from the answer.
func (l *lane) paced(ctx context.Context, units int, try func(context.Context) error) change.Result {
	var blamed *scope
	calls, err := l.Retry.Run(ctx, retry.Call{
		Admit: func(ctx context.Context) error { return l.admit(ctx, units) },
		Try: func(ctx context.Context) error {
			defer l.release()
			started := time.Now()
			err := try(ctx)
			if blamed = nil; retry.IsThrottle(err) {
				blamed = l.noteThrottle(err, started)
			} else if err == nil || retry.ConditionFailed(err) {
				l.noteAdmitted(units)
			}
			return err
		},
		// A throttle on a scope that is making progress is only a queue.
		Forgive: func(error) bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			return blamed != nil && blamed.admitted
		},
	})
	l.noteFault(err)
	result := change.After(err, calls)
	if result.Outcome == change.Exhausted && blamed != nil && l.throttles >= calls {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !blamed.admitted {
			blamed.giveUp(errors.Unwrap(err))
		}
	}
	return result
}

// admit waits for the lane's turn and then for a slot. It holds no slot while it waits for its turn.
func (l *lane) admit(ctx context.Context, units int) error {
	l.mu.Lock()
	paces := [...]*pace{l.partition.pace, l.table.pace}
	l.mu.Unlock()
	for _, p := range paces {
		if p != nil && units > 0 && l.hopeless() == nil {
			l.release()
			p.wait(units, l.throttles > 0, interrupts{ctx.Done(), l.partition.dead, l.table.dead})
		}
	}
	if err := l.hopeless(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return retry.ErrOutOfTime
	}
	return l.acquire(ctx)
}

func (l *lane) noteAdmitted(units int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range [...]*scope{&l.partition.scope, l.table} {
		s.admitted, s.stalledSince = true, time.Time{}
		if s.pace != nil {
			s.pace.raise(units)
		}
	}
}

// noteThrottle slows down whatever is to blame for a throttle, and returns it.
func (l *lane) noteThrottle(err error, started time.Time) *scope {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partition
	l.throttles++
	p.throttles++
	blamed := l.blame(throttlingReasons(err))
	if blamed.pace == nil && blamed == l.table {
		blamed.pace = newPace(tableStart, tableCeiling)
	} else if blamed.pace == nil {
		blamed.pace = newPace(partitionStart, partitionCeiling)
		l.paces.Add(p.key, blamed.pace)
	}
	blamed.pace.cut(started)
	if blamed.stalledSince.IsZero() {
		blamed.stalledSince = time.Now()
	} else if time.Since(blamed.stalledSince) >= l.patience {
		blamed.giveUp(err)
	}
	return blamed
}

func (l *lane) blame(reasons []types.ThrottlingReason) *scope {
	p := l.partition
	// An index's hot key range counts against the table: its key is not ours, so any write may feed it.
	ofTable := slices.ContainsFunc(reasons, func(reason types.ThrottlingReason) bool {
		return aws.ToString(reason.Reason) != "TableWriteKeyRangeThroughputExceeded"
	})
	// A key that is throttled again and again is its own cause, however cold it looks from here.
	if len(reasons) == 0 && p.items <= mostItemsOfCold && l.throttles <= mostThrottlesOfCold {
		if p.throttles == 1 {
			l.coldKeysThrottled++
		}
		ofTable = l.coldKeysThrottled >= coldKeysForTable || l.table.pace != nil && p.pace == nil
	}
	if ofTable {
		return l.table
	}
	return &p.scope
}

func throttlingReasons(err error) []types.ThrottlingReason {
	if e, ok := errors.AsType[*types.ProvisionedThroughputExceededException](err); ok {
		return e.ThrottlingReasons
	}
	if e, ok := errors.AsType[*types.ThrottlingException](err); ok {
		return e.ThrottlingReasons
	}
	if e, ok := errors.AsType[*types.RequestLimitExceeded](err); ok {
		return e.ThrottlingReasons
	}
	return nil
}
