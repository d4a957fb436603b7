package jobstatus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/retry"
)

// ErrMarkMoved means that something else is counting the same documents. They are safe to deliver again.
var ErrMarkMoved = errors.New("another invocation moved the shard's mark; if this repeats, check that ParallelizationFactor is 1")

// Commit stores an entry and moves the mark over it. If the entry has updates, the ledger then has a debt.
func (l *Ledger) Commit(ctx context.Context, e *Entry) error {
	t, next := l.table, l.markAfter(e)
	var (
		actions []types.TransactWriteItem
		failed  error
	)
	add := func(action types.TransactWriteItem, err error) {
		actions, failed = append(actions, action), cmp.Or(failed, err)
	}
	debt := e.tally.Debt()
	if debt != nil {
		add(l.incur(&next, placeOf(*e.from), debt))
	}
	if debt != nil || e.KeepsSpan && !l.ofParcel() {
		add(l.putSpan(spanItem{From: placeOf(*e.from), Through: next.place}))
	}
	for _, job := range slices.Sorted(maps.Keys(e.jobs)) {
		if counts := e.jobs[job]; counts != (Counts{}) {
			add(t.count(job, l.shard.ShardKey(), counts), nil)
		}
	}
	lanes := map[string]lane{}
	for name, aggregates := range e.lanes {
		if known, tracked := l.lanes[name]; tracked {
			lanes[name] = known.with(aggregates, next.Revision)
			add(l.putLane(name, lanes[name]))
		}
	}
	for _, p := range e.parcels {
		add(l.openParcel(p))
		l.proposed = "" // A drain drops the parcel if it finds any state but the one that it was sent from.
	}
	for _, failure := range e.failures {
		add(types.TransactWriteItem{Put: failure.put(t, l.shard.ShardKey())}, nil)
	}
	if failed != nil {
		return failed
	}
	err := l.commit(ctx, next, actions)
	if err == nil {
		maps.Copy(l.lanes, lanes)
		l.incurred = debt
	}
	return err
}

func (l *Ledger) markAfter(e *Entry) mark {
	next := l.mark
	next.DocumentID, next.place, next.Revision = e.through.ID(), placeOf(*e.through), newRevision()
	next.RefusedThrough, next.ReplayedThrough, next.Ahead = nil, nil, nil
	if next.DeletedThrough != nil && next.DeletedThrough.in(l.shard).Compare(*e.through) <= 0 {
		next.DeletedThrough = nil
	}
	if len(e.parcels) > 0 {
		next.Backlog = hasParked
	}
	if l.replay == "" {
		next.Activity = l.activityAfter(e.documents)
	}
	if p := next.Parcel; p != nil {
		next.Parcel = new(*p)
		next.Parcel.Left, next.Parcel.Oldest = p.Left-e.documents, e.through.Arrival
	}
	return next
}

func newRevision() string { return rand.Text()[:16] }

// commit replaces the mark, and makes the other actions with it or not at all. A parcel with nothing left loses its mark.
func (l *Ledger) commit(ctx context.Context, next mark, others []types.TransactWriteItem) error {
	next.Format = markFormat
	put, err := putOf(l.table, l.markKey(), next, markLifetime)
	if err != nil {
		return err
	}
	put.ConditionExpression, put.ExpressionAttributeValues = l.unmoved()
	move := types.TransactWriteItem{Put: put}
	if next.Parcel != nil && next.Parcel.Left == 0 {
		next, move = mark{}, types.TransactWriteItem{Delete: &types.Delete{
			TableName: put.TableName, Key: l.markKey(), ConditionExpression: put.ConditionExpression, ExpressionAttributeValues: put.ExpressionAttributeValues,
		}}
	}
	err = l.table.transact(ctx, append([]types.TransactWriteItem{move}, others...))
	if !retry.ConditionFailed(err) {
		if err == nil {
			l.mark, l.proposed = next, ""
		}
		return l.table.failed("writing", err)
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
