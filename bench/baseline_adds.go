package main

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

var (
	plainAdds     = contestant{name: "ADD for each record", start: baseline(addEach, tuned), once: true}
	summedAdds    = contestant{name: "ADD for each batch's sum", start: baseline(addSums, tuned), once: true}
	unopposedAdds = contestant{
		name:           "Transaction for each record, if none could conflict",
		start:          baseline(addInTransactions, tuned),
		once:           true,
		allowConflicts: true,
	}
	transactedAdds = contestant{name: "Transaction for each record", start: baseline(addInTransactions, tuned), once: true}
)

type addition struct {
	PK, SK string
	Cents  int64
}

func (a addition) update() *types.Update {
	return &types.Update{
		TableName: new(targetTable), Key: item.Item{"pk": item.String(a.PK), "sk": item.String(a.SK)},
		UpdateExpression: new("ADD cents :cents"), ExpressionAttributeValues: item.Item{":cents": item.Number(strconv.FormatInt(a.Cents, 10))},
	}
}

func (a addition) add(ctx context.Context, client *dynamodb.Client) error {
	u := a.update()
	return persist(ctx, func() error {
		_, err := client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
			TableName:                 u.TableName,
			Key:                       u.Key,
			UpdateExpression:          u.UpdateExpression,
			ExpressionAttributeValues: u.ExpressionAttributeValues,
		})
		return err
	})
}

func addEach(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	return inParallel(records, func(r events.KinesisEventRecord) error {
		var a addition
		if err := json.Unmarshal(r.Kinesis.Data, &a); err != nil {
			return err
		}
		return a.add(ctx, client)
	})
}

func addSums(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	sums := map[item.Key]addition{}
	for _, r := range records {
		var a addition
		if err := json.Unmarshal(r.Kinesis.Data, &a); err != nil {
			return err
		}
		key := item.Key{Partition: a.PK, Sort: a.SK}
		a.Cents += sums[key].Cents
		sums[key] = a
	}
	return inParallel(slices.Collect(maps.Values(sums)), func(sum addition) error { return sum.add(ctx, client) })
}

const dedupeSortKey = "seen"

// dedupeItem is in the status table, so that its units are counted.
func dedupeItem(eventID string) *types.Put {
	return &types.Put{
		TableName: new(statusTable), Item: item.Item{"pk": item.String(eventID), "sk": item.String(dedupeSortKey)},
		ConditionExpression: new("attribute_not_exists(pk)"),
	}
}

// addInTransactions is exact.
func addInTransactions(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	return inParallel(records, func(r events.KinesisEventRecord) error {
		var a addition
		if err := json.Unmarshal(r.Kinesis.Data, &a); err != nil {
			return err
		}
		return persist(ctx, func() error {
			// The add comes first because the table charges for a throttled call's earlier actions.
			actions := []types.TransactWriteItem{{Update: a.update()}, {Put: dedupeItem(r.EventID)}}
			_, err := client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: actions})
			if retry.ConditionFailed(err) {
				return nil
			}
			return err
		})
	})
}
