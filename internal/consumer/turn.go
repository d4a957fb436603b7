package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/retry"
)

// SQS delivers parcels in any order, and some twice. This file decides whether it is a parcel's turn.

const (
	// longestOpening is how long a parcel's commit may still come. It is well past any invocation, and any request that it signed.
	longestOpening = time.Hour
	// A drain that is next waits for its turn. One that is a little further back waits only if the line moves quickly,
	// because it takes a place among the few invocations that other backlogs need too.
	patienceWhenNext, patienceWhenNear = 2 * time.Second, 300 * time.Millisecond
	// longestReturn is the longest that a parcel goes back to its queue for, and that a drain with no deadline reserves it for.
	longestReturn = 15 * time.Minute
	// A parcel that no drain has had for lostAfter may have lost its message.
	lostAfter, waitBehindLost = longestReturn + 5*time.Minute, 10 * time.Second
)

// notYetError says why a parcel cannot be drained now, and how long to leave it in its queue.
type notYetError struct {
	why  string
	wait time.Duration
	// patience is how long to wait in this invocation for the reason to change.
	patience time.Duration
	// mayBeLost names the parcel that it follows, if no drain has had that for long.
	mayBeLost string
}

func (e *notYetError) Error() string { return e.why }

// awaitTurn returns the parcel's ledger, which is reserved for this drain unless the parcel is not open.
func (d *delivery) awaitTurn(ctx context.Context, p parking.Parcel) (*ledger.Ledger, error) {
	const firstPause, longestPause = 20 * time.Millisecond, 160 * time.Millisecond
	var lastWhy string
	for pause, since := firstPause, time.Now(); ; pause = min(2*pause, longestPause) {
		own, err := d.tryTurn(ctx, p)
		notYet, waits := errors.AsType[*notYetError](err)
		if !waits {
			return own, err
		}
		if notYet.why != lastWhy {
			lastWhy, since, pause = notYet.why, time.Now(), firstPause
		}
		if time.Since(since) < notYet.patience && retry.Sleep(ctx, pause) == nil {
			continue
		}
		if notYet.mayBeLost != "" {
			d.log.stalledBehind(p.Name, notYet.mayBeLost)
			notYet.wait = max(notYet.wait, waitBehindLost)
		}
		return nil, err
	}
}

// tryTurn reads the shard's mark before the parcel's. A parcel's message is sent before the commit that opens it. Once the
// shard's mark has changed, that commit can no longer come, and a parcel that has no mark is dropped. It has been drained
// already, or its commit failed and the shard has processed its documents again.
func (d *delivery) tryTurn(ctx context.Context, p parking.Parcel) (*ledger.Ledger, error) {
	shard, err := d.consumer.Ledgers.OpenShard(ctx, p.First)
	if err != nil {
		return nil, err
	}
	own, err := d.consumer.Ledgers.Open(ctx, p.First, d.origin)
	switch {
	case err != nil:
		return nil, err
	case own.Parcel() == nil && shard.State() == p.SentFrom && time.Since(p.SentAt) <= longestOpening:
		return nil, &notYetError{why: "the status table does not list the parcel yet", wait: returnAfter, patience: patienceWhenNext}
	case own.Parcel() == nil:
		return own, nil
	}
	d.summary.BacklogAge = time.Since(own.Parcel().Oldest)
	if reserved := time.Until(own.ReservedUntil()); reserved > 0 {
		return nil, &notYetError{why: "another invocation is writing the parcel", wait: reserved + time.Second}
	}
	// A parcel that has been parked for too long writes nothing more, so it follows nothing.
	if time.Since(p.SentAt) <= ledger.LongestParked {
		if err := d.checkNothingAhead(ctx, p, shard); err != nil {
			return nil, err
		}
	}
	until, timed := ctx.Deadline()
	if !timed {
		until = time.Now().Add(longestReturn)
	}
	return own, own.Reserve(ctx, until)
}

func (d *delivery) checkNothingAhead(ctx context.Context, p parking.Parcel, shard *ledger.Ledger) error {
	switch ahead, err := d.consumer.Ledgers.ParcelsThrough(ctx, p.After); {
	case err != nil:
		return err
	case ahead.First != "":
		return behind(ahead)
	// Wait while the debt of the opening commit is open, or if the shard's mark was read before that commit.
	case p.AfterDebt && (shard.State() == p.SentFrom || shard.OwesUpdatesAt(p.First)):
		age := time.Since(p.SentAt)
		notYet := &notYetError{why: "it follows its shard's counter updates", wait: min(max(age/2, time.Second), returnAfter)}
		if age < returnAfter {
			notYet.patience = patienceWhenNext
		}
		return notYet
	default:
		return nil
	}
}

func behind(ahead ledger.Ahead) *notYetError {
	// If the parcels ahead took 60 s to pile up, come back in 30 s. They seldom drain faster than that.
	notYet := &notYetError{why: "it follows " + ahead.First, wait: min(max(ahead.Span/2, time.Second), longestReturn)}
	if ahead.Count == 1 {
		notYet.patience = patienceWhenNext
	} else if ahead.Count < ledger.MostCounted {
		notYet.patience = patienceWhenNear
	}
	// In an old backlog, each parcel is untouched for a moment when it comes first. Only a drain that has waited can tell.
	if ahead.Untouched > lostAfter && notYet.patience > 0 {
		notYet.mayBeLost = ahead.First
	}
	return notYet
}
