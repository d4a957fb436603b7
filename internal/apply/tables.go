package apply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

// schemaLifetime is how soon a warm worker learns of a new index.
const schemaLifetime = 5 * time.Minute

// Tables is the tables that writes have named so far, each with its key and a writer of its own.
type Tables struct {
	// Own is the deployment's table.
	Own    string
	config writer.Config
	known  map[string]*table
}

type table struct {
	transform.Table
	writer      *writer.Writer
	describedAt time.Time
}

func newTables(own string, config writer.Config) *Tables {
	return &Tables{Own: own, config: config, known: map[string]*table{}}
}

// Describe reads a table's keys.
func Describe(ctx context.Context, client *dynamodb.Client, table string, policy retry.Policy) (item.Schema, error) {
	out, err := retry.Fetch(ctx, policy, func(ctx context.Context) (*dynamodb.DescribeTableOutput, error) {
		return client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table})
	})
	if err != nil {
		return item.Schema{}, fmt.Errorf("describing table %s: %w", table, err)
	}
	return item.SchemaOf(out.Table), nil
}

func (ts *Tables) finder(ctx context.Context) transform.Tables {
	return func(name string) (transform.Table, error) {
		t, err := ts.find(ctx, name)
		if err != nil {
			return transform.Table{}, err
		}
		return t.Table, nil
	}
}

func (ts *Tables) find(ctx context.Context, name string) (*table, error) {
	name = cmp.Or(name, ts.Own)
	t := ts.known[name]
	if t != nil && time.Since(t.describedAt) < schemaLifetime {
		return t, nil
	}
	policy := ts.config.Traits.Retry.Endless("the description of table " + name)
	if t != nil {
		policy = policy.Once() // The keys that are known will do for another while.
	}
	schema, err := Describe(ctx, ts.config.Client, name, policy)
	if t == nil {
		if err != nil {
			return nil, err
		}
		t = &table{Table: transform.Table{Name: name}, writer: writer.New(ts.config, name)}
		ts.known[name] = t
	}
	if t.describedAt = time.Now(); err == nil {
		t.Schema = schema
	}
	return t, nil
}

// RecallPaces has the tables that tasks have named start from the paces that another worker learnt.
func (ts *Tables) RecallPaces(hotKeys []change.HotKey) {
	for _, hot := range hotKeys {
		if t := ts.known[hot.Table]; t != nil && hot.Pace > 0 {
			t.writer.Recall(hot)
		}
	}
}
