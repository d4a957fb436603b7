package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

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
	// refused is set while the answers to one round's calls are checked, so that each bad name costs one request.
	refused map[string]*refusedTableError
}

type table struct {
	transform.Table
	writer      *writer.Writer
	describedAt time.Time
}

func (t *table) isFresh() bool { return time.Since(t.describedAt) < schemaLifetime }

func newTables(own string, config writer.Config) *Tables {
	return &Tables{Own: own, config: config, known: map[string]*table{}}
}

// Describe reads a table's keys.
func Describe(ctx context.Context, client *dynamodb.Client, table string, policy retry.Policy) (item.Schema, error) {
	description, err := Description(ctx, client, table, policy)
	if err != nil {
		return item.Schema{}, err
	}
	return item.SchemaOf(description), nil
}

// Description reads all that DynamoDB says of a table.
func Description(ctx context.Context, client *dynamodb.Client, table string, policy retry.Policy) (*types.TableDescription, error) {
	out, err := retry.Fetch(ctx, policy, func(ctx context.Context) (*dynamodb.DescribeTableOutput, error) {
		return client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table})
	})
	if err != nil {
		return nil, fmt.Errorf("describing table %s: %w", table, err)
	}
	return out.Table, nil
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

// declared reports whether the deployment or its pipeline file names a table. Go code may name any other.
func (ts *Tables) declared(name string) bool {
	return name == ts.Own || slices.Contains(ts.config.Traits.Tables, name)
}

// schema is what a known table demands.
func (ts *Tables) schema(name string) item.Schema { return ts.known[name].Schema }

func (ts *Tables) find(ctx context.Context, name string) (*table, error) {
	name = cmp.Or(name, ts.Own)
	t := ts.known[name]
	if t != nil && t.isFresh() {
		return t, nil
	}
	if refusal := ts.refused[name]; refusal != nil {
		return nil, refusal
	}
	policy := ts.config.Traits.Retry.Endless("the description of table " + name)
	if t != nil {
		policy = policy.Once() // The keys that are known will do for another while.
	}
	switch schema, err := Describe(ctx, ts.config.Client, name, policy); {
	case err == nil && t == nil:
		t = &table{Table: transform.Table{Name: name, Schema: schema}, writer: writer.New(ts.config, name)}
		ts.known[name] = t
	case err == nil:
		t.Schema = schema
	case ts.refused != nil && !ts.declared(name) && (unavailable(err) || change.After(err, 0).Outcome == change.Rejected):
		ts.refused[name] = &refusedTableError{err}
		return nil, ts.refused[name]
	case t == nil:
		return nil, err
	}
	t.describedAt = time.Now()
	return t, nil
}

// unavailable reports whether an error may mean that a table is gone. Once its permission is gone too, AWS says only that
// access is denied.
func unavailable(err error) bool { return retry.IsMissing(err) || retry.IsDenied(err) }

// refusedTableError says that DynamoDB will not describe a table which only Go code has named.
type refusedTableError struct{ error }

func (e *refusedTableError) Unwrap() error { return e.error }

// RecallPaces has the tables that tasks have named start from the paces that another worker learnt.
func (ts *Tables) RecallPaces(hotKeys []change.HotKey) {
	for _, hot := range hotKeys {
		if t := ts.known[hot.Table]; t != nil && hot.Pace > 0 {
			t.writer.Recall(hot)
		}
	}
}
