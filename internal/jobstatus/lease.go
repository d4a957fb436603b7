package jobstatus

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
	"github.com/sluice/sluice/internal/retry"
)

// leaseTime is how long the turn of a redrive that was killed keeps the next one waiting.
const leaseTime = 15 * time.Second

var errTurnLost = errors.New("another redrive has taken over, while this one could not reach the status table")

// InTurn runs work once no other redrive into the target table is running, and keeps others waiting meanwhile.
// waiting is called once if it has to wait. The work's context ends if the turn is lost.
func (t *Table) InTurn(ctx context.Context, target string, waiting func(), work func(context.Context) error) error {
	holder := newRevision()
	if err := t.awaitTurn(ctx, target, holder, waiting); err != nil {
		return err
	}
	turn, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for retry.Sleep(turn, leaseTime/3) == nil {
			if retry.ConditionFailed(t.lease(turn, target, holder, leaseTime)) {
				end(errTurnLost)
			}
		}
	})
	err := work(turn)
	end(nil)
	renewing.Wait()
	if err != nil && errors.Is(context.Cause(turn), errTurnLost) {
		return errTurnLost
	}
	ctx, done := grace.Extend(ctx, t.Retry.Timeout)
	defer done()
	_ = t.lease(ctx, target, holder, 0) // It ends by itself.
	return err
}

func (t *Table) awaitTurn(ctx context.Context, target, holder string, waiting func()) error {
	for told := false; ; told = true {
		err := t.lease(ctx, target, holder, leaseTime)
		if !retry.ConditionFailed(err) {
			return t.failed("writing", err)
		}
		if !told {
			waiting()
		}
		if err := retry.Sleep(ctx, time.Second/2+rand.N(time.Second)); err != nil {
			return err
		}
	}
}

func (t *Table) lease(ctx context.Context, target, holder string, lasts time.Duration) error {
	return t.Retry.Do(ctx, func(ctx context.Context) error {
		stored := keyOf("redrive#"+target, "turn")
		stored["holder"], stored["endsAt"], stored["expiresAt"] = item.String(holder), timestamp(time.Now().Add(lasts)), expiry(Lifetime)
		_, err := t.Client.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: &t.Name, Item: stored, ConditionExpression: aws.String("attribute_not_exists(pk) OR holder = :holder OR endsAt <= :now"),
			ExpressionAttributeValues: item.Item{":holder": item.String(holder), ":now": timestamp(time.Now())},
		})
		return err
	})
}
