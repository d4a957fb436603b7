// Package jobstatus is what people read in the status table: jobs, their counts and their failures.
// The ledger decides when those change. The items are a stored format: see docs/formats.md.
package jobstatus

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

const (
	// format stays at 1, because later formats only added attributes that a reader may ignore.
	format = 1

	// Lifetime is how long a job's items last after their last change. It outlasts the queue's 14 days.
	Lifetime = 30 * 24 * time.Hour

	jobPrefix, headerKey, shardPrefix = "job#", "job", "shard#"
)

// Table is the jobs in the status table.
type Table struct {
	statustable.Table
	crowds *crowds
}

// New returns a table that is safe for concurrent use.
func New(client *dynamodb.Client, name string, policy retry.Policy) *Table {
	return &Table{Table: statustable.New(client, name, policy), crowds: &crowds{byJob: map[string]crowd{}}}
}

// Transact makes a transaction that may change jobs' counts. It moves those of crowded jobs to other partitions.
func (t *Table) Transact(ctx context.Context, actions []types.TransactWriteItem) error {
	var last error
	err := t.Write(ctx, 2*len(actions), 0, retry.Call{
		Admit: func(ctx context.Context) error {
			t.relieve(ctx, actions, last)
			return nil
		},
		Try: func(ctx context.Context) error {
			_, last = t.Client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: t.spill(actions)})
			return last
		},
	})
	return t.Failed("writing", err)
}

// Rider is writes to the user's tables that are made in a transaction of the status table.
type Rider struct {
	Actions []types.TransactWriteItem
	// Send makes the attempts. The status table's own policy and pace would take the rider's failures for that table's.
	Send func(ctx context.Context, try func(context.Context) error) error
}

// TransactWith is Transact with a rider, whose actions come last.
func (t *Table) TransactWith(ctx context.Context, actions []types.TransactWriteItem, rider Rider) error {
	var last error
	return rider.Send(ctx, func(ctx context.Context) error {
		t.relieve(ctx, actions, last)
		_, last = t.Client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: append(t.spill(actions), rider.Actions...)})
		return last
	})
}
