package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
	"github.com/sluice/sluice/internal/transact"
	"github.com/sluice/sluice/internal/writer"
)

// A commit that carries writes needs the status table and each of its own tables. So each set of tables is a dependency,
// with a health of its own.

// CommitDependency begins the names of those dependencies.
const CommitDependency = "transactions on the status table"

func tablesOf(actions []transact.Action) (tables []string) {
	for _, action := range actions {
		tables = append(tables, action.Table)
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

func (a *Applier) commitPolicy(tables []string) retry.Policy {
	return a.Traits.Retry.For(strings.Join(append([]string{CommitDependency}, tables...), " and "))
}

func blameRecord(error) retry.Blame { return retry.Record }

func blameThrottleOnNeighbours(err error) retry.Blame {
	if retry.IsThrottle(err) {
		return retry.Neighbours
	}
	return retry.Unclear
}

// witness asks whether the tables serve transactions, by one that cannot succeed and concerns no document's item.
func (a *Applier) witness(tables []string) func(context.Context) error {
	actions := []types.TransactWriteItem{statustable.AlwaysTrue(a.Tables.config.StatusTable)}
	for _, table := range tables {
		schema, key := a.Tables.schema(table), item.Item{}
		for _, attribute := range schema.Key {
			key[attribute.Name] = item.String("0000") // It is text, a number and base64 alike.
		}
		_, _ = schema.ConformKey(key)
		actions = append(actions, writer.NeverPut(table, schema, key))
	}
	return func(ctx context.Context) error {
		_, err := a.Tables.config.Client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: actions})
		return err
	}
}

// askWitness learns whether a document's tables are up, before it is tried alone. Otherwise one bad document at the start of a
// batch would look like an outage, and its shard would wait for the whole hold.
func (a *Applier) askWitness(ctx context.Context, actions []transact.Action) {
	tables := tablesOf(actions)
	policy, witness := a.commitPolicy(tables), a.witness(tables)
	policy.Attempts = 1
	_, _ = policy.Run(ctx, retry.Call{Try: witness, Witness: witness, Blame: blameRecord}) // Only the health needs the answer.
}
