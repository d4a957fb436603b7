package apply

import (
	"context"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transact"
)

// maxBatchKeys is DynamoDB's limit for a BatchGetItem.
const maxBatchKeys = 100

// newCopy starts the copy for one commit with the tables that are known. It first waits for their rates, so that what is read
// does not grow old in that wait.
func (a *Applier) newCopy(ctx context.Context) (*transact.Copy, error) {
	read := transact.NewCopy(a.Traits)
	a.describe(ctx, read, "")
	for name, t := range a.Tables.known {
		t.writer.AwaitRate(ctx)
		if a.Tables.declared(name) || t.isFresh() {
			a.describe(ctx, read, name)
		}
	}
	if ctx.Err() != nil {
		return nil, retry.ErrOutOfTime
	}
	return read, nil
}

// describe gives the copy a table, or the reason why it cannot have it.
func (a *Applier) describe(ctx context.Context, read *transact.Copy, name string) {
	a.Tables.refused = map[string]*refusedTableError{}
	defer func() { a.Tables.refused = nil }()
	var described transact.Table
	t, err := a.Tables.find(ctx, name)
	if err == nil {
		described.Table = t.Table
		described.HasTombstones, err = t.writer.HasTombstones(ctx)
	}
	read.Describe(name, described, err)
}

// readInto reads what a draft lacks, oldest document first. It stops once the copy is full, unless the first document lacks more.
//
// Items can have 400 KB, so it reads only as many at once as would fill a commit if all were as large as the last ones.
func (a *Applier) readInto(ctx context.Context, read *transact.Copy, draft transact.Draft) {
	for done := 0; done < len(draft.Unread) && (done < draft.ForFirst || !read.Full()); {
		largest := a.transactions.largestRead
		if largest == 0 {
			largest = item.MaxBytes
		}
		wave := draft.Unread[done:min(done+1+transact.MaxBytes/largest, done+maxBatchKeys, len(draft.Unread))]
		items, errs := a.readItems(ctx, wave)
		// Let the estimate fall slowly, as large items may come between small ones.
		a.transactions.largestRead = max(largest/16, 1)
		for i, unread := range wave {
			read.Store(unread.Address, items[i], errs[i])
			a.transactions.largestRead = max(a.transactions.largestRead, item.Size(items[i]))
		}
		done += len(wave)
	}
}

// readItems reads what it can in one call. Each of the others then gets calls of its own, which can tell whose fault an error is.
func (a *Applier) readItems(ctx context.Context, wanted []transact.Unread) ([]item.Item, []error) {
	keys := map[change.Target]item.Item{}
	for _, unread := range wanted {
		if !unread.Tombstone {
			keys[unread.Target] = unread.Attributes
		}
	}
	together := ReadTogether(ctx, a.Tables.config.Client, a.Traits.Retry.Once(), keys, a.Tables.schema)
	items, errs := make([]item.Item, len(wanted)), make([]error, len(wanted))
	var reading sync.WaitGroup
	for i, unread := range wanted {
		if stored, read := together[unread.Target]; read && !unread.Tombstone {
			items[i] = stored
		} else {
			reading.Go(func() { items[i], errs[i] = a.readItem(ctx, unread) })
		}
	}
	reading.Wait()
	return items, errs
}

// ReadTogether reads up to 100 items in one BatchGetItem. It returns those that the call has read, with nil for no item.
func ReadTogether(
	ctx context.Context, client *dynamodb.Client, policy retry.Policy,
	keys map[change.Target]item.Item, schemaOf func(table string) item.Schema,
) map[change.Target]item.Item {
	if len(keys) < 2 {
		return nil
	}
	read, requests := make(map[change.Target]item.Item, len(keys)), map[string]types.KeysAndAttributes{}
	for target, key := range keys {
		request := requests[target.Table]
		request.Keys, request.ConsistentRead = append(request.Keys, key), aws.Bool(true)
		read[target], requests[target.Table] = nil, request
	}
	out, err := retry.Fetch(ctx, policy, func(ctx context.Context) (*dynamodb.BatchGetItemOutput, error) {
		return client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{RequestItems: requests})
	})
	if err != nil {
		return nil
	}
	targetOf := func(table string, attributes item.Item) change.Target {
		key, _ := schemaOf(table).ConformKey(attributes) // It comes from that table.
		return change.Target{Table: table, Key: key}
	}
	for table := range requests {
		found, answered := out.Responses[table]
		if !answered { // A table that was asked for by its ARN may be answered by its name. Do not take its items for missing.
			return nil
		}
		for _, stored := range found {
			read[targetOf(table, stored)] = stored
		}
		for _, key := range out.UnprocessedKeys[table].Keys {
			delete(read, targetOf(table, key))
		}
	}
	return read
}

// readItem returns nil if there is no item.
func (a *Applier) readItem(ctx context.Context, unread transact.Unread) (stored item.Item, err error) {
	config := a.Tables.config
	table, policy := unread.Table, config.Traits.Retry.For("reads of table "+unread.Table)
	if unread.Tombstone {
		table, policy = config.StatusTable, policy.For("tombstones in the status table")
	}
	get := func(ctx context.Context) (*dynamodb.GetItemOutput, error) {
		return config.Client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &table, Key: unread.Attributes, ConsistentRead: aws.Bool(true)})
	}
	_, err = policy.Run(ctx, retry.Call{
		Try: func(ctx context.Context) error {
			out, err := get(ctx)
			if err == nil && len(out.Item) > 0 {
				stored = out.Item
			}
			return err
		},
		Witness: func(ctx context.Context) error {
			_, err := get(ctx)
			return err
		},
		Blame: blameThrottleOnNeighbours,
	})
	return stored, err
}
