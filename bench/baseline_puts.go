package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

var (
	usualPuts    = contestant{name: "Usual PutItem", start: baseline(putEach), once: true}
	tunedPuts    = contestant{name: "Tuned conditional PutItem", start: baseline(putIfLater, tuned)}
	tunedBatches = contestant{name: "Tuned BatchWriteItem", start: baseline(putInBatches, tuned)}
)

// putEach is what most people write first: every record, 64 at once, with the SDK's own retries.
func putEach(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	var calls errgroup.Group
	calls.SetLimit(64)
	for _, r := range records {
		var fields map[string]any
		if err := json.Unmarshal(r.Kinesis.Data, &fields); err != nil {
			return err
		}
		calls.Go(func() error {
			attributes, err := attributevalue.MarshalMap(fields)
			if err == nil {
				_, err = client.PutItem(ctx, &dynamodb.PutItemInput{TableName: new(targetTable), Item: attributes})
			}
			return err
		})
	}
	return calls.Wait()
}

type decoded struct {
	fields   map[string]any
	sequence string
}

// lastOfEach keeps the last record of each item.
func lastOfEach(records []events.KinesisEventRecord) (last []decoded, _ error) {
	places := make(map[[2]any]int, len(records))
	for _, r := range records {
		d := decoded{sequence: r.Kinesis.SequenceNumber}
		if err := json.Unmarshal(r.Kinesis.Data, &d.fields); err != nil {
			return nil, err
		}
		key := [2]any{d.fields["pk"], d.fields["sk"]}
		if at, seen := places[key]; seen {
			last[at] = d
		} else {
			places[key], last = len(last), append(last, d)
		}
	}
	return last, nil
}

// putIfLater never lets an item go backwards within a shard.
func putIfLater(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	const sequenceDigits = 60
	last, err := lastOfEach(records)
	if err != nil {
		return err
	}
	return inParallel(last, func(d decoded) error {
		attributes, err := attributevalue.MarshalMap(d.fields)
		if err != nil {
			return err
		}
		attributes["seq"] = item.String(strings.Repeat("0", sequenceDigits-len(d.sequence)) + d.sequence)
		return persist(ctx, func() error {
			_, err := client.PutItem(ctx, &dynamodb.PutItemInput{
				TableName: new(targetTable), Item: attributes,
				ConditionExpression: new("attribute_not_exists(seq) OR seq <= :seq"), ExpressionAttributeValues: item.Item{":seq": attributes["seq"]},
			})
			if retry.ConditionFailed(err) {
				return nil
			}
			return err
		})
	})
}

var errUnprocessed = retry.Throttled(errors.New("some items were left unprocessed"), 0)

// putInBatches makes all of a batch's calls at once.
func putInBatches(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	last, err := lastOfEach(records)
	if err != nil {
		return err
	}
	return inParallel(slices.Collect(slices.Chunk(last, maxBatchItems)), func(chunk []decoded) error {
		requests := make([]types.WriteRequest, len(chunk))
		for i, d := range chunk {
			attributes, err := attributevalue.MarshalMap(d.fields)
			if err != nil {
				return err
			}
			requests[i].PutRequest = &types.PutRequest{Item: attributes}
		}
		return writeBatch(ctx, client, requests)
	})
}

const maxBatchItems = 25

func writeBatch(ctx context.Context, client *dynamodb.Client, requests []types.WriteRequest) error {
	return persist(ctx, func() error {
		batch := &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{targetTable: requests}}
		out, err := client.BatchWriteItem(ctx, batch)
		if err != nil {
			return err
		}
		requests = out.UnprocessedItems[targetTable]
		if len(requests) > 0 {
			return errUnprocessed
		}
		return nil
	})
}
