package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// This file is for an operator, who gives up work that can never be finished.

// OpenDebts lists the open debts of all the deployment's ledgers. It scans the status table.
func (s Store) OpenDebts(ctx context.Context) (debts []*Debt, _ error) {
	type namedMark struct {
		Name string `dynamodbav:"pk"`
		mark
	}
	var owing []namedMark
	for m, err := range statustable.DecodeEach[namedMark](s.Jobs.Scan(ctx, s.markPrefix())) {
		if err != nil {
			return nil, err
		}
		if m.Debt != nil {
			owing = append(owing, m)
		}
	}
	parcels, err := s.parcelMarks(ctx, parcelPrefix, math.MaxInt)
	if err != nil {
		return nil, err
	}
	for _, m := range parcels {
		if m.Debt != nil {
			owing = append(owing, namedMark(m))
		}
	}
	for _, m := range owing {
		switch debt, err := s.readDebt(ctx, m.Name, m.mark); {
		case errors.Is(err, ErrMarkMoved): // A worker has paid it since the scan read its mark.
		case err != nil:
			return nil, err
		default:
			debts = append(debts, debt)
		}
	}
	return debts, nil
}

// OwedTo is the number of the debt's documents that have a share in its unpaid sums for a table.
func (d *Debt) OwedTo(table string) int {
	documents := map[int]bool{}
	for _, i := range d.Unpaid() {
		if sum := d.Sums[i]; sum.Update.Table == table {
			for _, document := range sum.Documents {
				documents[document] = true
			}
		}
	}
	return len(documents)
}

// WriteOffDebt gives up a debt's sums for one table. Whoever opens its ledger next takes them for refused, and so makes dead
// letters of their documents and counts those as failed. It reports false if the ledger has had another debt since.
func (s Store) WriteOffDebt(ctx context.Context, debt *Debt, table string) (bool, error) {
	err := s.Jobs.Update(ctx, &dynamodb.UpdateItemInput{
		Key: debtKey(debt.Payer), UpdateExpression: aws.String("ADD writtenOff :table"), ConditionExpression: aws.String("#number = :number"),
		ExpressionAttributeNames: map[string]string{"#number": "number"},
		ExpressionAttributeValues: item.Item{
			":table": &types.AttributeValueMemberSS{Value: []string{table}}, ":number": statustable.Number(debt.Number),
		},
	})
	if retry.ConditionFailed(err) {
		return false, nil
	}
	return err == nil, err
}

// WriteOffParcel closes a parcel whose message is lost, so that nothing waits for it, and counts what it had left as failed.
// Each of its jobs gets one failure that says so. It returns what was lost, or nil if the parcel has been drained meanwhile.
func (s Store) WriteOffParcel(ctx context.Context, name string) (*Parcel, error) {
	l, err := s.Open(ctx, record.Position{}, change.Origin{Kind: change.FromParcel, Name: name})
	if err != nil || l.Parcel() == nil {
		return nil, err
	}
	uncounted, err := l.uncounted(ctx)
	if err != nil {
		return nil, err
	}
	l.mark.Debt, l.mark.RefusedThrough, l.mark.Parcel = nil, nil, l.Parcel().with(uncounted)
	lost := *l.Parcel()
	// A transaction has room for only so many jobs, so the parcel may lose them in several.
	for jobs := range slices.Chunk(slices.Sorted(maps.Keys(lost.Jobs)), statustable.MaxActions/2-1) {
		if err := l.lose(ctx, jobs); err != nil {
			return nil, err
		}
	}
	if l.Parcel() != nil { // Format 2 does not say which jobs a parcel has.
		err = l.lose(ctx, nil)
	}
	return &lost, err
}

// uncounted is the documents that a drain has settled and not counted: those of its open debt, or those whose sums were
// refused and whose failures it has not stored.
func (l *Ledger) uncounted(ctx context.Context) (fates []counter.Fate, _ error) {
	switch debt, err := l.Debt(ctx); {
	case err != nil:
		return nil, err
	case debt != nil:
		return debt.Fates(), nil
	case l.mark.RefusedThrough == nil:
		return nil, nil
	}
	spans, err := l.Refusals(ctx, l.mark.RefusedThrough.in(l.shard))
	if err != nil {
		return nil, err
	}
	refusals, jobs := spans[0].Refusals, map[string]bool{}
	for _, fate := range refusals {
		jobs[fate.Job] = true
	}
	for job := range jobs {
		for failure, err := range l.store.Jobs.Failures(ctx, job) {
			if err != nil {
				return nil, err
			}
			refusals.Forget(failure.ID)
		}
	}
	for _, fate := range refusals {
		fates = append(fates, *fate)
	}
	return fates, nil
}

func (p Parcel) with(uncounted []counter.Fate) *Parcel {
	jobs := map[string]int{}
	maps.Copy(jobs, p.Jobs)
	for _, fate := range uncounted {
		jobs[fate.Job]++
	}
	p.Left, p.Jobs = p.Left+len(uncounted), jobs
	return &p
}

// lose counts the parcel's documents of some jobs as failed, and closes the parcel if it has no other job.
func (l *Ledger) lose(ctx context.Context, jobs []string) error {
	var tx transaction
	next, p, counts := l.mark.revised(), *l.Parcel(), jobstatus.Increments{}
	p.Jobs = maps.Clone(p.Jobs)
	for _, job := range jobs {
		tx.add(l.store.Jobs.PutFailure(p.lossOf(job), p.ShardKey))
		counts.Fail(job, p.Jobs[job])
		p.Left -= p.Jobs[job]
		delete(p.Jobs, job)
	}
	tx.add(l.store.Jobs.CountActions(p.ShardKey, counts)...)
	// The mark is emptied and not deleted, which the operator's policy does not allow.
	next.Parcel = nil
	if len(p.Jobs) > 0 {
		next.Parcel = &p
	}
	return l.commit(ctx, next, tx)
}

func (p Parcel) lossOf(job string) jobstatus.Failure {
	why := fmt.Sprintf("%d parked documents were lost with their parcel, and have no dead letter; "+
		"they are in %s, from sequence number %s to %s",
		p.Jobs[job], p.Shard, p.FirstSequence, p.LastSequence)
	if p.Footprint.HasUpdates() {
		why += "; counters may already include some of them"
	}
	return jobstatus.Failure{
		ID: p.Name, Job: job, Reason: change.Exhausted.String(), Error: why, FailedAt: time.Now(), Key: p.Hot.Key,
		Lost: p.Jobs[job], Resolution: jobstatus.Dropped,
	}
}
