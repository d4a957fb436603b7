// Package explain tells the story of an item, or of all the items of a partition key. It writes nothing.
package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// mostItems is how many stored items of a partition key are shown.
const mostItems = 20

// Explain is one question.
type Explain struct {
	Deployment *deployment.Deployment
	Stream     *stream.Stream
	// Table is empty for the deployment's own.
	Table string
	// Key stands for all the items of its partition if it lacks the table's sort key.
	Key item.Key
	// Period, unless it is zero, has the documents of that time listed.
	Period record.Period
}

// Item is an item as it is now.
type Item struct {
	history.Name
	// Stored is null if there is no such item.
	Stored json.RawMessage `json:"stored"`
	// LastWrite is nil if no put, merge or delete of Sluice's shows in the item or its tombstone.
	LastWrite *Write `json:"lastWrite"`
	// HasCounters says that updates have reached it. They leave no trace of their records, unless they set an attribute.
	HasCounters bool `json:"hasCounters"`
}

// Write is the last one that an item shows.
type Write struct {
	// Operation is put, merge, delete, transaction or update.
	Operation string `json:"operation"`
	// Record has no shard if that has expired.
	Record history.Source `json:"record"`
	// Document is empty if the stream no longer has the record.
	Document string `json:"document,omitempty"`
}

// Failure is an open dead letter.
type Failure struct {
	jobstatus.Failure
	Job string `json:"job"`
}

// Parcel is one that may have writes for the key.
type Parcel struct {
	Shard string `json:"shard"`
	// Documents counts all that the parcel has left, whatever their items.
	Documents int       `json:"documents"`
	Oldest    time.Time `json:"oldest"`
}

// Result is the answer. It must be closed.
type Result struct {
	record.Period
	Items []Item `json:"items"`
	// Failures are those of the partition key, whatever their sort key or table.
	Failures []Failure `json:"failures"`
	Parked   []Parcel  `json:"parked"`
	Warnings []string  `json:"warnings"`

	Events history.List[Event] `json:"-"`
}

// Close frees the events.
func (r *Result) Close() { r.Events.Close() }

// inquiry is the state of one call to Run.
type inquiry struct {
	Explain
	tables   *history.Tables
	table    history.Table
	snapshot *history.Snapshot
	result   *Result
}

// Run returns a result that must be closed, also with an error.
func (e Explain) Run(ctx context.Context) (_ *Result, err error) {
	result := &Result{Period: e.Period, Items: []Item{}, Failures: []Failure{}, Parked: []Parcel{}, Warnings: []string{}}
	q := &inquiry{Explain: e, tables: history.NewTables(e.Deployment), result: result}
	q.table, err = q.tables.Find(ctx, e.Table)
	if err != nil {
		return result, err
	}
	items, err := q.findItems(ctx)
	if err == nil {
		q.snapshot, err = history.TakeSnapshot(ctx, e.Deployment, e.Stream)
	}
	for i := 0; i < len(items) && err == nil; i++ {
		err = q.addItem(ctx, items[i])
	}
	if err == nil {
		err = q.addFailures(ctx)
	}
	if err == nil {
		err = q.addParcels(ctx, items)
	}
	if err == nil && !e.Period.IsZero() {
		err = q.addEvents(ctx)
	}
	return result, err
}

func (q *inquiry) isPartition() bool { return len(q.table.Key) > 1 && q.Key.Sort == "" }

// findItems also writes the key as the table does, so that 7.0 finds the number 7.
func (q *inquiry) findItems(ctx context.Context) (items []history.Item, _ error) {
	if len(q.table.Key) == 1 && q.Key.Sort != "" {
		return nil, fmt.Errorf("table %s has no sort key, so give only its partition key %s", q.table.Name, q.table.Key[0].Name)
	}
	if !q.isPartition() {
		it, err := q.tables.ItemAt(ctx, change.Target{Table: q.table.Name, Key: q.Key})
		q.Key = it.Target.Key
		return []history.Item{it}, err
	}
	partition := item.Schema{Key: q.table.Key[:1]}
	key, err := partition.AttributesOf(q.Key)
	if err != nil {
		return nil, err
	}
	q.Key, _ = partition.ConformKey(key) // AttributesOf has checked it.
	out, err := retry.Fetch(ctx, history.Patient, func(ctx context.Context) (*dynamodb.QueryOutput, error) {
		return q.Deployment.DynamoDB.Query(ctx, &dynamodb.QueryInput{
			TableName: &q.table.Name, KeyConditionExpression: new("#key = :key"), ConsistentRead: new(true), Limit: new(int32(mostItems + 1)),
			ExpressionAttributeNames:  map[string]string{"#key": partition.Key[0].Name},
			ExpressionAttributeValues: item.Item{":key": key[partition.Key[0].Name]},
		})
	})
	if err != nil {
		return nil, fmt.Errorf("reading table %s: %w", q.table.Name, err)
	}
	if len(out.Items) > mostItems || len(out.LastEvaluatedKey) > 0 {
		q.result.Warnings = append(q.result.Warnings, "the partition key may have more items than are shown; give a sort key too")
	}
	for _, stored := range out.Items[:min(len(out.Items), mostItems)] {
		key, _ := q.table.ConformKey(stored) // It comes from that table.
		it, err := q.tables.ItemAt(ctx, change.Target{Table: q.table.Name, Key: key})
		if err != nil {
			return nil, err
		}
		items = append(items, it)
	}
	return items, nil
}

func (q *inquiry) addItem(ctx context.Context, it history.Item) error {
	stored, err := q.tables.Read(ctx, it)
	shown, operation, stamp := Item{Name: it.Name(), HasCounters: writer.HasCounters(stored)}, change.Put, guard.Of(stored)
	switch setBy := writer.LastSetBy(stored); {
	case err != nil:
		return err
	case stored == nil:
		tombstone, err := q.tables.Tombstone(ctx, it)
		if err != nil {
			return err
		}
		operation, stamp = change.Delete, guard.Of(tombstone)
	case !setBy.IsZero() && (stamp.IsZero() || stamp.Before(setBy)):
		operation, stamp = change.Update, setBy
	case stamp.IsTransactionOn(stored):
		operation = change.Transact
	case guard.Merged(stored):
		operation = change.Merge
	}
	if stored != nil {
		shown.Stored = item.ValueJSON(item.Object(item.WithoutReserved(stored)))
	}
	if !stamp.IsZero() {
		shown.LastWrite, err = q.writeAt(ctx, stamp, operation)
	}
	q.result.Items = append(q.result.Items, shown)
	return err
}

// writeAt finds the record of a stamp.
func (q *inquiry) writeAt(ctx context.Context, stamp guard.Stamp, operation change.Op) (*Write, error) {
	sequenceKey, at := stamp.Place()
	for _, shard := range q.snapshot.Shards {
		candidate := at
		candidate.Stream, candidate.Shard = shard.Stream, shard.Shard.Shard
		candidate.Generation = shard.Ledger.GenerationOfAbandoned(candidate)
		if candidate.SequenceKey() == sequenceKey {
			at = candidate
		}
	}
	w := &Write{Operation: operation.String(), Record: history.SourceOf(at)}
	if at.Shard == "" || q.Stream.HasExpired(at.Arrival) {
		return w, nil
	}
	found, err := q.Stream.RecordAt(ctx, at)
	if found != nil {
		if documents := q.Deployment.Pipeline.Split(*found).Documents; at.Index < len(documents) {
			w.Document = excerptOf(documents[at.Index].Data)
		}
	}
	return w, err
}

func excerptOf(data []byte) string {
	const excerptBytes = 1000
	return statustable.Clip(data, excerptBytes)
}

func (q *inquiry) addFailures(ctx context.Context) error {
	for f, err := range q.Deployment.Status().OpenFailuresOf(ctx, q.Key.Partition) {
		if err != nil {
			return err
		}
		q.result.Failures = append(q.result.Failures, Failure{f, f.Job})
	}
	slices.SortFunc(q.result.Failures, func(a, b Failure) int { return cmp.Or(a.FailedAt.Compare(b.FailedAt), cmp.Compare(a.ID, b.ID)) })
	return nil
}

func (q *inquiry) addParcels(ctx context.Context, items []history.Item) error {
	targets := []change.Target{{Table: q.table.Name, Key: q.Key}}
	for _, it := range items {
		targets = append(targets, it.Target)
	}
	open, err := q.Deployment.Ledgers().OpenParcels(ctx)
	for _, p := range open {
		parked := change.ParkedAmong(slices.Values(targets), []change.OpenParcel{p.Open()})
		isOfPartition := q.isPartition() && p.Hot.Table == q.table.Name && p.Hot.Index == "" && p.Hot.Key == q.Key.Partition
		if isOfPartition || slices.ContainsFunc(targets, func(t change.Target) bool { return len(parked.For(t)) > 0 }) {
			q.result.Parked = append(q.result.Parked, Parcel{p.Shard, p.Left, p.Oldest})
		}
	}
	return err
}
