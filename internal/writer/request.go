package writer

import (
	"cmp"
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer/guard"
)

// returnStored has DynamoDB answer a failed condition with the item, at no cost. The item shows which clause failed.
const returnStored = types.ReturnValuesOnConditionCheckFailureAllOld

// A transaction has two actions, in this order.
const tombstoneAction, itemAction = 0, 1

// storedIn returns the item that failed a write's condition, or nil if there was no item.
func storedIn(err error) item.Item {
	var stored item.Item
	if failed, ok := errors.AsType[*types.ConditionalCheckFailedException](err); ok {
		stored = failed.Item
	}
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok && len(cancelled.CancellationReasons) > itemAction {
		stored = cancelled.CancellationReasons[itemAction].Item
	}
	if len(stored) == 0 {
		return nil
	}
	return stored
}

// condition is what every guarded put, merge and delete demands of its item. since is the oldest change that it stands for.
func (c *chain) condition(write *change.Change, since guard.Stamp) (condition guard.Condition) {
	if !write.Guarded() {
		return condition
	}
	condition = since.Condition()
	if write.IfExists {
		condition.Names["#K"] = c.batch.schema.Key[0].Name
		condition.And("attribute_exists(#K)")
	}
	if write.Op != change.Merge {
		// Any pipeline may have given the item counters, so this does not depend on today's.
		condition.AndAbsent("#C", hasCountersAttribute)
	}
	return condition
}

// sendWhole makes a put or a delete, with its retries, unless the item is later.
func (c *chain) sendWhole(ctx context.Context, write *change.Change) change.Result {
	condition := c.condition(write, write.Stamp)
	if write.Stamp.Version == "" || write.VersionAttribute.NotStored {
		return c.sendWholeIf(ctx, write, condition)
	}
	condition.AndVersioned(c.batch.schema.Key[0].Name)
	result := c.sendWholeIf(ctx, write, condition)
	for range c.batch.writer.writes.Attempts {
		stored := storedIn(result.Err)
		if stored == nil || guard.HasVersion(stored) || HasCounters(stored) || buried(result.Err) || write.Stamp.Precedes(stored) {
			return result
		}
		result = c.sendByStoredVersion(ctx, write, stored)
	}
	if retry.ConditionFailed(result.Err) {
		return change.After(errKeptChanging, result.Attempts)
	}
	return result
}

func (c *chain) sendWholeIf(ctx context.Context, write *change.Change, condition guard.Condition) change.Result {
	if write.Op == change.Delete {
		return c.delete(ctx, write, condition)
	}
	put := &types.Put{
		TableName: &c.batch.writer.table, Item: write.Fields,
		ConditionExpression: condition.Expression, ExpressionAttributeNames: condition.Names, ExpressionAttributeValues: condition.Values,
	}
	if write.Guarded() {
		put.ReturnValuesOnConditionCheckFailure = returnStored
	}
	return c.sendAction(ctx, write, write, types.TransactWriteItem{Put: put})
}

// sendAction makes a PutItem or an UpdateItem. If a later delete may have come first, it goes in a transaction that checks
// the item's tombstone. oldest is the first change that the write stands for.
func (c *chain) sendAction(ctx context.Context, write, oldest *change.Change, action types.TransactWriteItem) change.Result {
	w := c.batch.writer
	if !c.batch.mayBeBuried(oldest) {
		return c.paced(ctx, single, write, func(ctx context.Context) (consumed, error) { return w.sendAlone(ctx, action) })
	}
	return c.paced(ctx, withTombstone, write, func(ctx context.Context) (consumed, error) {
		return w.transact(ctx, w.tombstones.check(oldest), action)
	})
}

func (w *Writer) transact(ctx context.Context, onTombstone, onItem types.TransactWriteItem) (consumed, error) {
	actions := []types.TransactWriteItem{tombstoneAction: onTombstone, itemAction: onItem}
	input := &dynamodb.TransactWriteItemsInput{TransactItems: actions, ReturnConsumedCapacity: w.returnConsumed()}
	out, err := w.config.Client.TransactWriteItems(ctx, input)
	if err != nil {
		return nil, err
	}
	for i := range out.ConsumedCapacity {
		if aws.ToString(out.ConsumedCapacity[i].TableName) == w.table {
			return &out.ConsumedCapacity[i], nil
		}
	}
	return nil, nil
}

func (w *Writer) sendAlone(ctx context.Context, action types.TransactWriteItem) (consumed, error) {
	return SendAlone(ctx, w.config.Client, action, w.returnConsumed())
}

// SendAlone makes an action as a call of its own, which costs half as much as in a transaction.
func SendAlone(
	ctx context.Context, client *dynamodb.Client, action types.TransactWriteItem, capacity types.ReturnConsumedCapacity,
) (*types.ConsumedCapacity, error) {
	switch put, remove := action.Put, action.Delete; {
	case put != nil:
		out, err := client.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: put.TableName, Item: put.Item, ConditionExpression: put.ConditionExpression,
			ExpressionAttributeNames: put.ExpressionAttributeNames, ExpressionAttributeValues: put.ExpressionAttributeValues,
			ReturnValuesOnConditionCheckFailure: put.ReturnValuesOnConditionCheckFailure, ReturnConsumedCapacity: capacity,
		})
		return cmp.Or(out, new(dynamodb.PutItemOutput)).ConsumedCapacity, err
	case remove != nil:
		out, err := client.DeleteItem(ctx, &dynamodb.DeleteItemInput{
			TableName: remove.TableName, Key: remove.Key, ConditionExpression: remove.ConditionExpression,
			ExpressionAttributeNames: remove.ExpressionAttributeNames, ExpressionAttributeValues: remove.ExpressionAttributeValues,
			ReturnValuesOnConditionCheckFailure: remove.ReturnValuesOnConditionCheckFailure, ReturnConsumedCapacity: capacity,
		})
		return cmp.Or(out, new(dynamodb.DeleteItemOutput)).ConsumedCapacity, err
	default:
		out, err := client.UpdateItem(ctx, updateInput(action.Update, capacity))
		return cmp.Or(out, new(dynamodb.UpdateItemOutput)).ConsumedCapacity, err
	}
}

func updateInput(update *types.Update, capacity types.ReturnConsumedCapacity) *dynamodb.UpdateItemInput {
	return &dynamodb.UpdateItemInput{
		TableName: update.TableName, Key: update.Key, UpdateExpression: update.UpdateExpression, ConditionExpression: update.ConditionExpression,
		ExpressionAttributeNames: update.ExpressionAttributeNames, ExpressionAttributeValues: update.ExpressionAttributeValues,
		ReturnValuesOnConditionCheckFailure: update.ReturnValuesOnConditionCheckFailure, ReturnConsumedCapacity: capacity,
	}
}
