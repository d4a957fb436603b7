package ledger

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/grace"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// leaseTime is how long a redrive that was killed keeps the next one waiting.
const leaseTime = 15 * time.Second

var errLeaseLost = errors.New("another redrive has taken over, while this one could not reach the status table")

// WithLease runs work once no other redrive into the target table has the lease, and keeps others waiting meanwhile.
// waiting is called once if it has to wait. The work's context ends if the lease is lost.
func (s Store) WithLease(ctx context.Context, waiting func(), work func(context.Context) error) error {
	holder := statustable.NewRevision()
	if err := s.awaitLease(ctx, holder, waiting); err != nil {
		return err
	}
	leased, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for retry.Sleep(leased, leaseTime/3) == nil {
			if retry.ConditionFailed(s.lease(leased, holder, leaseTime)) {
				end(errLeaseLost)
			}
		}
	})
	err := work(leased)
	end(nil)
	renewing.Wait()
	if err != nil && errors.Is(context.Cause(leased), errLeaseLost) {
		return errLeaseLost
	}
	ctx, done := grace.Extend(ctx, s.Jobs.Retry.Timeout)
	defer done()
	_ = s.lease(ctx, holder, 0) // Ignore the error: a lease that is not given back runs out.
	return err
}

func (s Store) awaitLease(ctx context.Context, holder string, waiting func()) error {
	for told := false; ; told = true {
		err := s.lease(ctx, holder, leaseTime)
		if !retry.ConditionFailed(err) {
			return s.Jobs.Failed("writing", err)
		}
		if !told {
			waiting()
		}
		if err := retry.Sleep(ctx, time.Second/2+rand.N(time.Second)); err != nil {
			return err
		}
	}
}

func (s Store) lease(ctx context.Context, holder string, lasts time.Duration) error {
	return s.Jobs.Retry.Do(ctx, func(ctx context.Context) error {
		stored := statustable.Key("redrive#"+s.Target, "turn")
		stored["holder"], stored["endsAt"] = item.String(holder), statustable.Timestamp(time.Now().Add(lasts))
		stored["expiresAt"] = statustable.Expiry(jobstatus.Lifetime)
		_, err := s.Jobs.Client.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: &s.Jobs.Name, Item: stored,
			ConditionExpression:       aws.String("attribute_not_exists(pk) OR holder = :holder OR endsAt <= :now"),
			ExpressionAttributeValues: item.Item{":holder": item.String(holder), ":now": statustable.Timestamp(time.Now())},
		})
		return err
	})
}
