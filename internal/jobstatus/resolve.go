package jobstatus

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// Resolve closes open failures that were read from the table. Each changes its job's counts in the
// transaction that closes it, so one that is closed already changes nothing.
func (t *Table) Resolve(ctx context.Context, failures []Failure, to Resolution) error {
	resolving := func(open []Failure) []types.TransactWriteItem { return t.resolving(open, to) }
	for chunk := range slices.Chunk(failures, statustable.MaxActions/2) {
		if _, err := TransactEach(ctx, t, chunk, resolving); err != nil {
			return err
		}
	}
	return nil
}

// ResolveWith closes open failures as redriven, in one transaction with their writes. It fails its condition if any is closed.
func (t *Table) ResolveWith(ctx context.Context, failures []Failure, writes Rider) error {
	return t.TransactWith(ctx, t.resolving(failures, Redriven), writes)
}

func (t *Table) resolving(failures []Failure, to Resolution) (actions []types.TransactWriteItem) {
	byShard := map[string]Increments{}
	for _, f := range failures {
		actions = append(actions, t.closing(f, to))
		if to != Redriven {
			continue
		}
		if byShard[f.shardKey] == nil {
			byShard[f.shardKey] = Increments{}
		}
		byShard[f.shardKey].Fail(f.Job, -1)
		byShard[f.shardKey].Succeed(f.Job, f.Skip)
	}
	for shardKey, increments := range byShard {
		actions = append(actions, t.CountActions(shardKey, increments)...)
	}
	return actions
}

// closing is the action that closes an open failure. For a redriven one, it also stores what made its writes.
func (t *Table) closing(f Failure, to Resolution) types.TransactWriteItem {
	update, values := "SET resolution = :to", item.Item{":to": item.String(string(to)), ":open": item.String(string(Open))}
	if to == Redriven && f.RedrivenBy != "" {
		update += ", redrivenBy = :by, redrivenAt = :at"
		values[":by"], values[":at"] = item.String(f.RedrivenBy), statustable.Timestamp(time.Now())
	}
	if to == Redriven && f.Edited {
		update, values[":edited"] = update+", edited = :edited", item.Bool(true)
	}
	if to == Redriven && f.EditedItems != nil {
		update += ", editedItems = :items"
		values[":items"], _ = attributevalue.Marshal(f.EditedItems) // Numbers can always be marshalled.
	}
	return types.TransactWriteItem{Update: &types.Update{
		TableName: &t.Name, Key: failureKey(f.Job, f.ID),
		UpdateExpression: &update, ConditionExpression: aws.String("resolution = :open"), ExpressionAttributeValues: values,
	}}
}

// CheckUnchanged is the action that fails unless a failure is still open, with the adds that it had when it was read.
func (t *Table) CheckUnchanged(f Failure) types.TransactWriteItem {
	condition, values := "resolution = :open AND attribute_not_exists(addedCount)", item.Item{":open": item.String(string(Open))}
	if seen := len(f.Added.Counters); seen > 0 {
		condition, values[":seen"] = "resolution = :open AND addedCount = :seen", statustable.Number(seen)
	}
	return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
		TableName: &t.Name, Key: failureKey(f.Job, f.ID), ConditionExpression: &condition, ExpressionAttributeValues: values,
	}}
}

// SetAdded is the action that stores which counters have a failure's adds. It has no condition, because a debt must be
// discharged whatever has become of its letters.
func (t *Table) SetAdded(job, id string, added Added) types.TransactWriteItem {
	stored, _ := attributevalue.Marshal(added) // Text can always be marshalled.
	return types.TransactWriteItem{Update: &types.Update{
		TableName: &t.Name, Key: failureKey(job, id),
		UpdateExpression: aws.String("SET added = :added, addedCount = :count, expiresAt = if_not_exists(expiresAt, :expiry)"),
		ExpressionAttributeValues: item.Item{
			":added": stored, ":count": statustable.Number(len(added.Counters)), ":expiry": statustable.Expiry(Lifetime),
		},
	}}
}

// TransactEach makes a transaction whose first actions are one for each subject, and the only ones with a condition.
// It leaves out the subjects whose condition fails, and returns the others.
func TransactEach[Subject any](
	ctx context.Context, t *Table, subjects []Subject, actions func([]Subject) []types.TransactWriteItem,
) ([]Subject, error) {
	subjects = slices.Clone(subjects)
	for len(subjects) > 0 {
		err := t.Transact(ctx, actions(subjects))
		if err == nil {
			break
		}
		if !retry.ConditionFailed(err) {
			return nil, err
		}
		for _, failed := range slices.Backward(retry.FailedActions(err)) {
			subjects = slices.Delete(subjects, failed, failed+1)
		}
	}
	return subjects, nil
}
