// Package statustable reads and writes the items of the status table. What they mean is up to jobstatus and ledger.
// The items are a stored format: see docs/formats.md.
package statustable

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pace"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// Format is the latest format that this release knows.
	Format = 3
	// Dependency is the table's name in an outage.
	Dependency = "the status table"
	// MaxActions is DynamoDB's limit for one transaction.
	MaxActions = 100
)

// Table is the status table.
type Table struct {
	Client *dynamodb.Client
	Name   string
	Retry  retry.Policy

	limit *pace.Limit
}

// New returns a table that is safe for concurrent use. Its copies share one pace.
func New(client *dynamodb.Client, name string, policy retry.Policy) Table {
	return Table{Client: client, Name: name, Retry: policy, limit: new(pace.Limit)}
}

// Write makes a call with its retries, at the table's pace. units is its estimated cost.
func (t Table) Write(ctx context.Context, units, rank int, call retry.Call) error {
	_, err := t.limit.Run(ctx, t.Retry, units, rank, call)
	return err
}

// Once is the table with one attempt for each call. Those calls neither wait for an outage nor count as evidence of one.
func (t Table) Once() Table {
	t.Retry = t.Retry.Once()
	return t
}

// PutOf stores a value whose fields are tagged for attributevalue.
func PutOf[Value any](t Table, key item.Item, value Value, lifetime time.Duration) (*types.Put, error) {
	stored, err := attributevalue.MarshalMap(value)
	if err == nil {
		maps.Copy(stored, key)
		stored["expiresAt"] = Expiry(lifetime)
	}
	return &types.Put{TableName: &t.Name, Item: stored}, err
}

// AlwaysTrue is an action that needs the status table of that name to be up, and nothing else.
func AlwaysTrue(name string) types.TransactWriteItem {
	return types.TransactWriteItem{ConditionCheck: &types.ConditionCheck{
		TableName: &name, Key: Key("witness", "witness"), ConditionExpression: aws.String("attribute_exists(pk) OR attribute_not_exists(pk)"),
	}}
}

// Read gives the zero value for an item that is not there.
func Read[Value any](ctx context.Context, t Table, key item.Item) (value Value, _ error) {
	stored, err := t.Get(ctx, key)
	if err != nil {
		return value, err
	}
	return Decode[Value](stored)
}

// Decode refuses an item of a later format. It may say that something is owed which this release would not see, and
// writing the item again would erase that.
func Decode[Value any](stored item.Item) (value Value, _ error) {
	name := item.Text(stored["pk"])
	if format := Integer(stored["format"]); format > Format {
		err := fmt.Errorf("the status item %s has format %d, and this release reads up to %d", name, format, Format)
		return value, retry.Fault(err, "use the release that wrote it, or a later one; its sluice doctor says when going back is safe")
	}
	if err := attributevalue.UnmarshalMap(stored, &value); err != nil {
		return value, retry.Fault(fmt.Errorf("the status item %s is damaged: %w", name, err), "restore it from a backup")
	}
	return value, nil
}

// DecodeEach decodes the items of a query or a scan. An error ends them.
func DecodeEach[Value any](items iter.Seq2[item.Item, error]) iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		for stored, err := range items {
			var value Value
			if err == nil {
				value, err = Decode[Value](stored)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// Get reads an item consistently. It is empty if there is none.
func (t Table) Get(ctx context.Context, key item.Item) (item.Item, error) {
	out, err := retry.Fetch(ctx, t.Retry, func(ctx context.Context) (*dynamodb.GetItemOutput, error) {
		return t.Client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &t.Name, Key: key, ConsistentRead: aws.Bool(true)})
	})
	if err != nil {
		return nil, t.Failed("reading", err)
	}
	return out.Item, nil
}

// Update makes one update, with its retries.
func (t Table) Update(ctx context.Context, update *dynamodb.UpdateItemInput) error {
	update.TableName = &t.Name
	return t.Failed("writing", t.Write(ctx, 1, 0, retry.Call{Try: func(ctx context.Context) error {
		_, err := t.Client.UpdateItem(ctx, update)
		return err
	}}))
}

// Query reads a whole partition.
func (t Table) Query(ctx context.Context, pk string) iter.Seq2[item.Item, error] {
	return t.QueryWhere(ctx, "pk = :pk", item.Item{":pk": item.String(pk)}, nil)
}

// QueryWhere reads a page only once its items are asked for. A nil perPage leaves its size to DynamoDB.
func (t Table) QueryWhere(ctx context.Context, condition string, values item.Item, perPage *int32) iter.Seq2[item.Item, error] {
	pages := dynamodb.NewQueryPaginator(t.Client, &dynamodb.QueryInput{
		TableName: &t.Name, ConsistentRead: aws.Bool(true), Limit: perPage, KeyConditionExpression: &condition, ExpressionAttributeValues: values,
	})
	return t.itemsOf(ctx, pages.HasMorePages, func(ctx context.Context) ([]item.Item, error) {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		return page.Items, nil
	})
}

// Scan reads the items whose partition key has a prefix. It goes through the whole table, which has no index.
func (t Table) Scan(ctx context.Context, prefix string) iter.Seq2[item.Item, error] {
	pages := dynamodb.NewScanPaginator(t.Client, &dynamodb.ScanInput{
		TableName: &t.Name, ConsistentRead: aws.Bool(true),
		FilterExpression: aws.String("begins_with(pk, :prefix)"), ExpressionAttributeValues: item.Item{":prefix": item.String(prefix)},
	})
	return t.itemsOf(ctx, pages.HasMorePages, func(ctx context.Context) ([]item.Item, error) {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		return page.Items, nil
	})
}

func (t Table) itemsOf(ctx context.Context, more func() bool, next func(context.Context) ([]item.Item, error)) iter.Seq2[item.Item, error] {
	return func(yield func(item.Item, error) bool) {
		for more() {
			page, err := retry.Fetch(ctx, t.Retry, next)
			if err != nil {
				yield(nil, t.Failed("reading", err))
				return
			}
			for _, stored := range page {
				if !yield(stored, nil) {
					return
				}
			}
		}
	}
}

// Failed names the table in an error. It is nil if err is.
func (t Table) Failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s status table %s: %w", verb, t.Name, err)
}
