package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// ErrMarkMoved means that something else is counting the same documents. They are safe to deliver again.
var ErrMarkMoved = errors.New("another invocation moved the shard's checkpoint; if this repeats, check that ParallelizationFactor is 1")

// transaction collects actions, and the first error in making one.
type transaction struct {
	actions []types.TransactWriteItem
	err     error
	rider   *jobstatus.Rider
}

func (t *transaction) add(actions ...types.TransactWriteItem) {
	t.actions = append(t.actions, actions...)
}

func (t *transaction) put(put *types.Put, err error) {
	t.add(types.TransactWriteItem{Put: put})
	t.err = cmp.Or(t.err, err)
}

// Commit stores an entry and moves the mark over it. If the entry has updates or failed transactions, the ledger then has a debt.
func (l *Ledger) Commit(ctx context.Context, e *Entry) error {
	tx := transaction{rider: e.Writes}
	next, debt, jobs, shardKey := l.markAfter(e), e.tally.Debt(), l.store.Jobs, l.shard.ShardKey()
	if debt != nil {
		if err := l.takeOverPayer(ctx, &next); err != nil {
			return err
		}
		debt.Pipeline = e.Pipeline
		tx.put(l.incur(&next, placeOf(*e.from), debt))
	}
	parksUpdates := slices.ContainsFunc(e.parcels, func(p Parcel) bool { return p.Footprint.HasUpdates() })
	if parksUpdates {
		next.LastDebt = max(next.LastDebt, 1) // Make KeepsSpans true, or a redrive from the bucket would repeat the parked adds.
	}
	if (debt != nil || parksUpdates || e.Writes != nil || e.KeepsSpan) && l.origin.Kind != change.FromParcel {
		tx.put(l.putSpan(spanItem{From: placeOf(*e.from), Through: next.place}))
	}
	tx.add(jobs.CountActions(shardKey, e.counts)...)
	lanes := map[string]lane{}
	for name, aggregates := range e.lanes {
		if known, tracked := l.lanes[name]; tracked {
			lanes[name] = known.with(aggregates, next.Revision)
			tx.put(l.putLane(name, lanes[name]))
		}
	}
	for _, p := range e.parcels {
		tx.put(l.openParcel(p, &next))
		// A drain drops a parcel that is not open once the mark has left the state that the parcel was sent from.
		// So require exactly that revision, and no longer accept the one that a timed-out note may have stored.
		l.proposed = ""
	}
	for _, failure := range e.failures {
		tx.add(jobs.PutFailure(failure.Failure, shardKey))
	}
	tx.add(l.store.freeing(e.failures)...)
	if next.Parcel != nil && next.Parcel.Left == 0 && debt == nil {
		next = mark{}
	}
	err := l.commit(ctx, next, tx)
	if err == nil {
		maps.Copy(l.lanes, lanes)
		l.debt, l.unitsUsed = debt, nil
	}
	return err
}

func (l *Ledger) markAfter(e *Entry) mark {
	next := l.mark.revised()
	next.DocumentID, next.place = e.through.ID(), placeOf(*e.through)
	next.LatestArrival = max(l.latestArrival(), e.latestArrival.UnixMilli())
	next.RecordChecksum, next.RefusedThrough, next.RedrivenThrough = e.lastRecord.Checksum(), nil, nil
	if next.DeletedThrough != nil && next.DeletedThrough.in(l.shard).Compare(*e.through) <= 0 {
		next.DeletedThrough = nil
	}
	next.Transacted = next.Transacted || e.Writes != nil
	if len(e.parcels) > 0 {
		next.Parked = hasParked
	}
	if l.OfShard() {
		next.Activity = l.activityAfter(e.documents)
	}
	if next.Parcel != nil {
		next.Parcel = next.Parcel.after(e)
	}
	return next
}

// commit replaces the mark, and makes the other actions with it or not at all. A next mark with no revision deletes it.
func (l *Ledger) commit(ctx context.Context, next mark, others transaction) error {
	next.Format = statustable.Format
	put, err := statustable.PutOf(l.store.Jobs.Table, l.markKey(), next, markLifetime)
	if err := cmp.Or(err, others.err); err != nil {
		return err
	}
	put.ConditionExpression, put.ExpressionAttributeValues = l.unmoved()
	move := types.TransactWriteItem{Put: put}
	if next.Revision == "" {
		next, move = mark{}, types.TransactWriteItem{Delete: &types.Delete{
			TableName: put.TableName, Key: l.markKey(),
			ConditionExpression: put.ConditionExpression, ExpressionAttributeValues: put.ExpressionAttributeValues,
		}}
	}
	actions := append([]types.TransactWriteItem{move}, others.actions...)
	if others.rider != nil {
		err = l.store.Jobs.TransactWith(ctx, actions, *others.rider)
	} else {
		err = l.store.Jobs.Transact(ctx, actions)
	}
	if err == nil {
		l.mark, l.proposed = next, ""
	}
	if !retry.ConditionFailed(err) {
		return err
	}
	// An attempt whose reply was lost may have moved the mark itself.
	if err := l.readMark(ctx); err != nil {
		return err
	}
	if l.mark.Revision != next.Revision {
		return ErrMarkMoved
	}
	return nil
}
