package writer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

const (
	itemsPerBulkCall = 25
	maxBulkCalls     = 16
	// partitionItemsPerWave still reaches a partition's limit at 75 ms a call.
	partitionItemsPerWave = 75
)

var errUnprocessed = retry.Throttled(errors.New("DynamoDB BatchWriteItem left the item unprocessed"), 0)

// writeInBulk writes each lane's last change by BatchWriteItem, so no key is in flight twice. It returns
// the lanes that are left to go singly: those under a pace, those left unprocessed, and all of a refused
// call. A single write learns why it is throttled, and tells an invalid item from its neighbours.
func (b *batch) writeInBulk(ctx context.Context, lanes []*lane) []*lane {
	for wave := lanes; len(wave) > 0; {
		wave = b.writeWave(ctx, wave)
	}
	return slices.DeleteFunc(lanes, func(l *lane) bool { return l.last().Outcome != change.Pending })
}

// writeWave returns the lanes that wait for the next wave, so that a hot key meets its limit in steps.
func (b *batch) writeWave(ctx context.Context, lanes []*lane) (later []*lane) {
	var calls errgroup.Group
	calls.SetLimit(maxBulkCalls)
	taken := map[*partition]int{}
	for len(lanes) > 0 && ctx.Err() == nil {
		var group []*lane
		b.mu.Lock()
		for ; len(lanes) > 0 && len(group) < itemsPerBulkCall; lanes = lanes[1:] {
			switch l := lanes[0]; {
			case b.table.pace != nil || l.partition.pace != nil:
			case taken[l.partition] == partitionItemsPerWave:
				later = append(later, l)
			default:
				group = append(group, l)
				taken[l.partition]++
			}
		}
		b.mu.Unlock()
		if len(group) > 0 {
			calls.Go(func() error {
				b.writeGroup(ctx, group)
				return nil
			})
		}
	}
	_ = calls.Wait() // Results are in the changes.
	return later
}

func (l *lane) last() *change.Change { return l.changes[len(l.changes)-1] }

func (b *batch) writeGroup(ctx context.Context, group []*lane) {
	requests := make([]types.WriteRequest, len(group))
	for i, l := range group {
		if c := l.last(); c.Op == change.Delete {
			requests[i].DeleteRequest = &types.DeleteRequest{Key: c.Fields}
		} else {
			requests[i].PutRequest = &types.PutRequest{Item: c.Fields}
		}
	}
	var (
		started     time.Time
		throttle    = errUnprocessed
		unprocessed []types.WriteRequest
	)
	calls, err := b.Retry.Run(ctx, retry.Call{Try: func(ctx context.Context) error {
		started = time.Now()
		out, err := b.Client.BatchWriteItem(ctx, &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{b.Table: requests}})
		if retry.IsThrottle(err) {
			throttle, unprocessed = err, requests
			return nil
		}
		if err == nil {
			unprocessed = out.UnprocessedItems[b.Table]
		}
		return err
	}})
	b.noteFault(err)
	result := change.After(err, calls)
	left, readable := b.keysOf(unprocessed)
	if result.Outcome == change.Rejected || !readable {
		return
	}
	for _, l := range group {
		if left[l.last().Key] {
			l.noteThrottle(throttle, started)
			retry.CountThrottle(ctx)
			retry.CountRetry(ctx)
			continue
		}
		if cover(l.changes, result); err == nil {
			l.noteAdmitted(item.WriteUnits(l.last().Size))
		}
	}
}

func (b *batch) keysOf(requests []types.WriteRequest) (keys map[item.Key]bool, readable bool) {
	keys = map[item.Key]bool{}
	for _, request := range requests {
		var attributes item.Item
		if request.PutRequest != nil {
			attributes = request.PutRequest.Item
		} else if request.DeleteRequest != nil {
			attributes = request.DeleteRequest.Key
		}
		key, err := b.schema.ConformKey(attributes)
		if err != nil {
			return nil, false
		}
		keys[key] = true
	}
	return keys, true
}
