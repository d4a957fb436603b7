package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/lazy"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

// Patient is the policy for these commands' calls to DynamoDB. They may run for hours, and no dead letter can stand in for a call.
var Patient = retry.Policy{
	Attempts: 20, Base: 50 * time.Millisecond, Multiplier: 2, Cap: 5 * time.Second, Jitter: retry.Full, Timeout: 10 * time.Second,
}

// Tables reads a deployment's tables. It is safe for concurrent use.
type Tables struct {
	deployment *deployment.Deployment
	known      lazy.Map[string, Table]
}

// NewTables knows no table yet.
func NewTables(d *deployment.Deployment) *Tables {
	return &Tables{deployment: d}
}

// Table is what a table demands, and how its items expire.
type Table struct {
	transform.Table
	// TTL is empty if its items do not expire.
	TTL     string
	Created time.Time
}

// HasExpired reports whether DynamoDB may have deleted an item for its age.
func (t Table) HasExpired(attributes item.Item) bool {
	number, isNumber := attributes[t.TTL].(*types.AttributeValueMemberN)
	if !isNumber {
		return false
	}
	seconds, err := strconv.ParseFloat(number.Value, 64)
	return err == nil && seconds <= float64(time.Now().Unix())
}

// Find describes a table by its name in a write, which is empty for the deployment's own.
func (ts *Tables) Find(ctx context.Context, name string) (Table, error) {
	name = cmp.Or(name, ts.deployment.Table)
	return ts.known.Get(name, func() (Table, error) { return describe(ctx, ts.deployment.DynamoDB, name) })
}

func describe(ctx context.Context, client *dynamodb.Client, name string) (Table, error) {
	description, err := apply.Description(ctx, client, name, retry.ForAWS())
	if err != nil {
		return Table{}, err
	}
	out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*dynamodb.DescribeTimeToLiveOutput, error) {
		return client.DescribeTimeToLive(ctx, &dynamodb.DescribeTimeToLiveInput{TableName: &name})
	})
	if err != nil {
		return Table{}, fmt.Errorf("asking whether the items of table %s expire: %w", name, err)
	}
	table := Table{Table: transform.Table{Name: name, Schema: item.SchemaOf(description)}, Created: aws.ToTime(description.CreationDateTime)}
	if ttl := out.TimeToLiveDescription; ttl != nil {
		table.TTL = aws.ToString(ttl.AttributeName)
	}
	return table, nil
}

// TargetOf gives the item of a write that has not been checked. It fails with an item.FieldError if the write has no valid key.
func (ts *Tables) TargetOf(ctx context.Context, w change.Write) (change.Target, error) {
	table, err := ts.Find(ctx, w.Table)
	if err != nil {
		return change.Target{}, err
	}
	key, err := table.ConformKey(maps.Clone(w.Fields))
	return change.Target{Table: table.Name, Key: key}, err
}

// Item is an item of a table, whether or not it is stored.
type Item struct {
	ID     ID
	Target change.Target
	Table  Table
	// Key is the key's attributes.
	Key item.Item
}

// ItemAt fails if the key does not fit its table.
func (ts *Tables) ItemAt(ctx context.Context, target change.Target) (Item, error) {
	table, err := ts.Find(ctx, target.Table)
	if err != nil {
		return Item{}, err
	}
	key, err := table.AttributesOf(target.Key)
	if err == nil {
		target.Table = table.Name
		target.Key, err = table.ConformKey(key)
	}
	return Item{IDOf(target), target, table, key}, err
}

// Read reads one item consistently. It is nil if there is none.
func (ts *Tables) Read(ctx context.Context, it Item) (item.Item, error) {
	return ts.get(ctx, it.Table.Name, it.Key)
}

// Tombstone reads an item's. It is nil if there is none, or no status table.
func (ts *Tables) Tombstone(ctx context.Context, it Item) (item.Item, error) {
	if ts.deployment.StatusTable == "" {
		return nil, nil
	}
	return ts.get(ctx, ts.deployment.StatusTable, writer.TombstoneKey(it.Target))
}

func (ts *Tables) get(ctx context.Context, table string, key item.Item) (item.Item, error) {
	out, err := retry.Fetch(ctx, Patient, func(ctx context.Context) (*dynamodb.GetItemOutput, error) {
		return ts.deployment.DynamoDB.GetItem(ctx, &dynamodb.GetItemInput{TableName: &table, Key: key, ConsistentRead: aws.Bool(true)})
	})
	if err != nil {
		return nil, fmt.Errorf("reading table %s: %w", table, err)
	}
	if len(out.Item) == 0 {
		return nil, nil
	}
	return out.Item, nil
}

// readTogether reads what it can of up to 100 items in one call. The rest need calls of their own.
func (ts *Tables) readTogether(ctx context.Context, items []Item) map[change.Target]item.Item {
	keys, schemas := make(map[change.Target]item.Item, len(items)), map[string]item.Schema{}
	for _, it := range items {
		keys[it.Target], schemas[it.Table.Name] = it.Key, it.Table.Schema
	}
	return apply.ReadTogether(ctx, ts.deployment.DynamoDB, Patient, keys, func(table string) item.Schema { return schemas[table] })
}
