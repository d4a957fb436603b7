package writer

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

const (
	tombstoneLifetime = 90 * 24 * time.Hour
	// OldestRedrive is the age past which a failure may have outlived the tombstone of a later delete.
	OldestRedrive = 60 * 24 * time.Hour
)

// tombstones keeps the stamps of one table's deletes in the status table, because a delete erases the one in the item.
//
// Checking a tombstone takes a transaction, which costs double. So it is done only for a table that has had deletes.
// Today's pipeline cannot tell that: an earlier one may have made some, and Go code does not declare its own.
// So before its first delete, each worker stores a flag that says so.
type tombstones struct {
	config Config
	table  string
	policy retry.Policy
	// exist says that the table may have tombstones.
	exist                 bool
	flagRead, flagWritten bool
}

func newTombstones(config Config, table string) *tombstones {
	policy := config.Traits.Retry.For("tombstones in the status table")
	return &tombstones{config: config, table: table, policy: policy, exist: config.Traits.DeclaresDeletes()}
}

// learn stores the flag if the changes have a delete, and otherwise reads it if that matters to any of them.
func (t *tombstones) learn(ctx context.Context, changes []change.Change, origin change.Origin) error {
	var deletes, mayFollow bool
	for i := range changes {
		deletes = deletes || changes[i].Op == change.Delete && changes[i].Guarded()
		mayFollow = mayFollow || mayFollowDelete(&changes[i], origin)
	}
	switch {
	case deletes:
		return t.writeFlag(ctx)
	case mayFollow:
		return t.readFlag(ctx)
	default:
		return nil
	}
}

func (t *tombstones) writeFlag(ctx context.Context) error {
	if t.flagWritten {
		return nil
	}
	flag := DeletesFlag(t.table)
	err := t.policy.Do(ctx, func(ctx context.Context) error {
		_, err := t.config.Client.PutItem(ctx, &dynamodb.PutItemInput{TableName: &t.config.StatusTable, Item: flag})
		return err
	})
	t.exist, t.flagWritten = true, err == nil
	return err
}

func (t *tombstones) readFlag(ctx context.Context) error {
	// Go code may make its first delete at any time, on another shard, so its flag is read again for each batch.
	if t.exist || t.flagRead && !t.config.Traits.Code {
		return nil
	}
	flag, err := t.get(ctx, DeletesFlagKey(t.table))
	t.exist, t.flagRead = len(flag) > 0, err == nil
	return err
}

// of reads an item's tombstone, which is empty if there is none.
func (t *tombstones) of(ctx context.Context, key item.Key) (item.Item, error) {
	if !t.exist {
		return item.Item{}, nil
	}
	return t.get(ctx, TombstoneKey(change.Target{Table: t.table, Key: key}))
}

func (t *tombstones) get(ctx context.Context, key item.Item) (item.Item, error) {
	return retry.Fetch(ctx, t.policy, func(ctx context.Context) (item.Item, error) {
		input := &dynamodb.GetItemInput{TableName: &t.config.StatusTable, Key: key, ConsistentRead: aws.Bool(true)}
		out, err := t.config.Client.GetItem(ctx, input)
		if err != nil {
			return nil, err
		}
		return out.Item, nil
	})
}

// mayFollowDelete reports whether a change can reach the table after a later delete. With versions, the stream itself
// may be in that order.
func mayFollowDelete(c *change.Change, origin change.Origin) bool {
	return c.Guarded() && (origin.Late() || c.Redelivered || c.Stamp.Version != "")
}

// mayBeBuried reports whether a change must check its item's tombstone.
func (b *batch) mayBeBuried(c *change.Change) bool {
	// Before format 3 a pipeline file's deletes stored no flag, so any other pipeline may have left tombstones.
	unflagged := c.OtherPipeline && !b.schema.RefusesTransactions
	return mayFollowDelete(c, b.origin) && (b.writer.tombstones.exist || unflagged)
}

// TombstoneKey is the key of an item's tombstone in the status table.
func TombstoneKey(of change.Target) item.Item {
	sum := of.SHA256()
	return item.Item{"pk": item.String("tombstone#" + hex.EncodeToString(sum[:16])), "sk": item.String("tombstone")}
}

// DeletesFlagKey is the key of the status item which says that a table has tombstones.
func DeletesFlagKey(table string) item.Item {
	return item.Item{"pk": item.String("deletes#" + table), "sk": item.String("deletes")}
}

// DeletesFlag is that item. It must be stored before the table's first tombstone.
func DeletesFlag(table string) item.Item {
	flag := DeletesFlagKey(table)
	flag["expiresAt"] = expiry(2 * tombstoneLifetime)
	return flag
}

func expiry(lifetime time.Duration) item.Value {
	return item.Number(strconv.FormatInt(time.Now().Add(lifetime).Unix(), 10))
}

// TombstoneOf is the item that a delete leaves in the status table.
func TombstoneOf(c *change.Change) item.Item {
	tombstone := TombstoneKey(c.Target())
	c.Stamp.Into(tombstone)
	tombstone["expiresAt"] = expiry(tombstoneLifetime)
	return tombstone
}

// bury is the action that stores a delete's tombstone. It fails if a later delete has left one.
func (t *tombstones) bury(c *change.Change) types.TransactWriteItem {
	condition := c.Stamp.Condition()
	return types.TransactWriteItem{Put: &types.Put{
		TableName: &t.config.StatusTable, Item: TombstoneOf(c),
		ConditionExpression: condition.Expression, ExpressionAttributeNames: condition.Names, ExpressionAttributeValues: condition.Values,
	}}
}

// check is the action that fails if a delete later than c has left a tombstone.
func (t *tombstones) check(c *change.Change) types.TransactWriteItem {
	condition := c.Stamp.Condition()
	return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
		TableName: &t.config.StatusTable, Key: TombstoneKey(c.Target()),
		ConditionExpression: condition.Expression, ExpressionAttributeNames: condition.Names, ExpressionAttributeValues: condition.Values,
	}}
}

// buried reports whether a write failed because a later delete has left a tombstone.
func buried(err error) bool { return slices.Contains(retry.FailedActions(err), tombstoneAction) }
