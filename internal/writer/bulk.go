package writer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

const (
	itemsPerBulkCall = 25
	// A call takes no more items once it has this many bytes: as JSON they can be six times as large.
	bytesPerBulkCall = 128 << 10
	// 40 calls of 25 items send a default batch of 1,000 at once. bulkBytesInFlight allows fewer when items are large, to bound memory.
	maxBulkCalls      = 40
	bulkBytesInFlight = 2 << 20
	// A cold writer makes fewer at once, until the table has admitted so many items. In a first load every worker starts cold,
	// and the table would throttle all of each one's calls before any answer had come.
	coldBulkCalls, itemsToWarm = 12, 1500
	// partitionItemsPerWave still reaches a partition's limit at 75 ms a call.
	partitionItemsPerWave = 75
)

var errUnprocessed = retry.Throttled(errors.New("DynamoDB BatchWriteItem left the item unprocessed"), 0)

// writeInBulk writes each chain's last change by BatchWriteItem, so no key is in flight twice. It returns
// the chains that are left to go singly: those under a pace, those left unprocessed, and all of a failed
// call. A single write learns why it is throttled, and tells a bad item from its neighbours.
func (b *batch) writeInBulk(ctx context.Context, chains []*chain) []*chain {
	for wave := chains; len(wave) > 0; {
		wave = b.writeWave(ctx, wave)
	}
	return slices.DeleteFunc(chains, func(c *chain) bool { return c.last().result.Outcome != change.Pending })
}

// writeWave returns the chains that wait for the next wave, so that a hot key meets its limit in steps.
func (b *batch) writeWave(ctx context.Context, chains []*chain) (later []*chain) {
	// After one failed call the rest go singly, where an outage is noticed.
	calls, going := errgroup.WithContext(ctx)
	inFlight := semaphore.NewWeighted(bulkBytesInFlight)
	taken := map[*scope]int{}
	for len(chains) > 0 && going.Err() == nil {
		var group []*chain
		bytes := 0
		b.mu.Lock()
		for ; len(chains) > 0 && len(group) < itemsPerBulkCall && bytes < bytesPerBulkCall; chains = chains[1:] {
			switch c := chains[0]; {
			case b.table.pace != nil || c.hasPacedKey():
			case taken[c.partition] == partitionItemsPerWave:
				later = append(later, c)
			default:
				group, bytes = append(group, c), bytes+c.last().Size
				taken[c.partition]++
			}
		}
		atOnce := maxBulkCalls
		if b.writer.admitted < itemsToWarm {
			atOnce = coldBulkCalls
		}
		b.mu.Unlock()
		share := int64(max(bytes, bulkBytesInFlight/atOnce))
		if len(group) > 0 && inFlight.Acquire(going, share) == nil {
			calls.Go(func() error {
				defer inFlight.Release(share)
				return b.writeGroup(ctx, group)
			})
		}
	}
	if calls.Wait() != nil {
		return nil
	}
	return later
}

func (c *chain) last() link { return c.links[len(c.links)-1] }

// writeGroup makes one attempt. It fails if the call does, other than by a throttle or a refusal.
func (b *batch) writeGroup(ctx context.Context, group []*chain) error {
	requests := make([]types.WriteRequest, len(group))
	for i, c := range group {
		if last := c.last(); last.Op == change.Delete {
			requests[i].DeleteRequest = &types.DeleteRequest{Key: last.Fields}
		} else {
			requests[i].PutRequest = &types.PutRequest{Item: last.Fields}
		}
	}
	w, once := b.writer, b.writer.writes
	input := &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{w.table: requests}}
	started, unprocessed := time.Now(), requests
	once.Attempts = 1
	_, err := once.Run(ctx, retry.Call{
		Try: func(ctx context.Context) error {
			out, err := w.config.Client.BatchWriteItem(ctx, input)
			if err == nil {
				unprocessed = out.UnprocessedItems[w.table]
			}
			return err
		},
		Blame:   func(error) retry.Blame { return retry.Record },
		Witness: b.witness(single, group[0].last().Fields),
	})
	b.noteFault(err)
	if err != nil && !retry.IsThrottle(err) {
		if change.After(err, 1).Outcome == change.Rejected {
			return nil
		}
		return err
	}
	left, readable := b.keysOf(unprocessed)
	for _, c := range group {
		switch last := c.last(); {
		case left[c.key]:
			c.noteThrottle(cmp.Or(err, errUnprocessed), started)
			retry.CountThrottle(ctx)
			retry.CountRetry(ctx)
		case readable:
			cover(c.links, change.After(nil, 1))
			countDown(c.links)
			c.noteAdmitted(item.WriteUnits(last.Size))
		}
	}
	return nil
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
		key, err := b.schema.ConformKey(b.schema.KeyAttributes(attributes))
		if err != nil {
			return nil, false
		}
		keys[key] = true
	}
	return keys, true
}
