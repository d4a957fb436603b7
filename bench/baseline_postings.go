package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/bench/account"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

var transactedPostings = contestant{name: "Read and transaction for each record", start: baseline(postEach, tuned)}

// refusedAttribute is on the dedupe item of a posting that was refused. It has the record's sequence number.
const refusedAttribute = "refused"

type posting struct {
	account.Posting
	id, sequence string
}

// postEach is exact, and keeps each account's records in their shard's order.
func postEach(ctx context.Context, client *dynamodb.Client, records []events.KinesisEventRecord) error {
	postings := make([]posting, len(records))
	for i, r := range records {
		postings[i] = posting{id: r.EventID, sequence: r.Kinesis.SequenceNumber}
		if err := json.Unmarshal(r.Kinesis.Data, &postings[i].Posting); err != nil {
			return err
		}
	}
	return inKeyOrder(ctx, postings, posting.Keys, func(p posting) error { return p.post(ctx, client) })
}

// post starts with a shorter backoff than persist, because a conflict is over sooner than a throttle.
func (p posting) post(ctx context.Context, client *dynamodb.Client) error {
	const longest = 16 * latency
	var accounts []account.Account
	for delay := latency; ; delay = min(2*delay, longest) {
		var err error
		if accounts == nil {
			accounts, err = readAccounts(ctx, client, p.Keys())
		}
		if err != nil {
			return err
		}
		_, err = client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: p.actions(accounts)})
		failed := retry.FailedActions(err)
		switch dedupe := len(accounts); {
		case err == nil || slices.Contains(failed, dedupe):
			return nil
		case len(failed) > 0: // DynamoDB has returned the accounts that differ, so try again before they change once more.
			err = refresh(accounts, err)
		case retry.Classify(err) == retry.Transient:
			accounts, err = nil, retry.Sleep(ctx, rand.N(delay))
		}
		if err != nil {
			return err
		}
	}
}

// actions has one for each account, and then the dedupe item. A refusal is stored too, or a redelivery could decide otherwise.
func (p posting) actions(read []account.Account) (actions []types.TransactWriteItem) {
	const returnStored = types.ReturnValuesOnConditionCheckFailureAllOld
	changed, seen := slices.Clone(read), dedupeItem(p.id)
	refused := p.Apply(changed) != nil
	if refused {
		seen.Item[refusedAttribute] = item.String(p.sequence)
	}
	for i, a := range read {
		key, unchanged, values := accountKey(a.PK), new("cents = :read"), item.Item{":read": item.Number(strconv.Itoa(a.Cents))}
		var action types.TransactWriteItem
		if refused {
			action.ConditionCheck = &types.ConditionCheck{
				TableName: new(targetTable), Key: key,
				ConditionExpression: unchanged, ExpressionAttributeValues: values, ReturnValuesOnConditionCheckFailure: returnStored,
			}
		} else {
			values[":cents"] = item.Number(strconv.Itoa(changed[i].Cents))
			action.Update = &types.Update{
				TableName: new(targetTable), Key: key, UpdateExpression: new("SET cents = :cents"),
				ConditionExpression: unchanged, ExpressionAttributeValues: values, ReturnValuesOnConditionCheckFailure: returnStored,
			}
		}
		actions = append(actions, action)
	}
	return append(actions, types.TransactWriteItem{Put: seen})
}

// refresh takes in the accounts that a cancelled transaction has returned.
func refresh(accounts []account.Account, err error) error {
	cancelled, _ := errors.AsType[*types.TransactionCanceledException](err) // Only that error has failed actions.
	for _, action := range retry.FailedActions(err) {
		stored := cancelled.CancellationReasons[action].Item
		if stored == nil {
			return errNoAccount
		}
		if err := attributevalue.UnmarshalMap(stored, &accounts[action]); err != nil {
			return err
		}
	}
	return nil
}

var errNoAccount = errors.New("an account is missing")

// readAccounts reads all of them consistently, in one call.
func readAccounts(ctx context.Context, client *dynamodb.Client, keys []string) ([]account.Account, error) {
	wanted := types.KeysAndAttributes{ConsistentRead: new(true)}
	for _, key := range keys {
		wanted.Keys = append(wanted.Keys, accountKey(key))
	}
	var found []account.Account
	err := persist(ctx, func() error {
		out, err := client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{RequestItems: map[string]types.KeysAndAttributes{targetTable: wanted}})
		if err != nil {
			return err
		}
		if len(out.UnprocessedKeys) > 0 {
			return errUnprocessed
		}
		return attributevalue.UnmarshalListOfMaps(out.Responses[targetTable], &found)
	})
	if err == nil && len(found) < len(keys) {
		return nil, errNoAccount
	}
	slices.SortFunc(found, func(a, b account.Account) int { return slices.Index(keys, a.PK) - slices.Index(keys, b.PK) })
	return found, err
}
