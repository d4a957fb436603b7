// Package sluicetest runs a transform in the real worker, on an AWS that is embedded in the test's process.
// It needs no account, network or container, and can add crashes, redeliveries and throttles.
package sluicetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/library"
)

// Worker describes a worker and its tables. Each run starts with empty tables of its own, so tests can be parallel.
type Worker struct {
	// Transform and Options are what [sluice.Start] is given. With no transform, the pipeline file says what to write.
	Transform sluice.Transform
	Options   []sluice.Option
	// PipelineFile may be empty. So that tests are quick, backoff is cut to milliseconds, except that of the
	// file's service, and an outage is waited out for only two seconds.
	PipelineFile string

	// Key is the table's key: one attribute's name, or two with a comma between them. A name is a string's
	// unless it ends in :N or :B. Empty means "pk,sk".
	Key string
	// Tables has the key, in the same form, of each other table that writes name.
	Tables map[string]string

	// FaultSeed, unless zero, makes the worker crash, get records again in other batches, and have its writes
	// throttled. The result must be the same for every seed, unless the transform gives different answers
	// for one document. A seed fixes the choice of faults, but not the order of concurrent calls.
	FaultSeed uint64
}

// Result is what became of the records.
type Result struct {
	// Items is the table, in key order. Tables has the others, by name.
	Items  []Item
	Tables map[string][]Item
	// Succeeded counts the documents that were written, superseded or skipped.
	Succeeded int
	// Skipped says how many of those were skipped, and why. Missed can differ between seeds: a write that a later put or
	// delete of the same batch replaces is superseded, even if it would have found no item.
	Skipped sluice.Skips
	// DeadLetters are the documents that failed, in the order of the records. Line is the record's number, from 1.
	DeadLetters []sluice.Failure
}

// Item is a stored item without Sluice's own attributes. attributevalue.UnmarshalMap reads it into a struct.
type Item map[string]types.AttributeValue

// String is the item as JSON on one line, with names and sets sorted, as sluice run --dump writes it.
func (i Item) String() string {
	text, err := item.JSON(i)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

const job = "test"

// Run delivers records, each the data of one Kinesis record, in order on one shard as the job "test".
// Dead letters are a result. It fails if the worker cannot start, or would hand records back for ever.
func (w Worker) Run(ctx context.Context, records ...string) (Result, error) {
	cloud := emulator.New(emulator.Private())
	d, err := w.provision(ctx, cloud)
	if err != nil {
		return Result{}, err
	}
	if err := newShard(cloud, d, w.FaultSeed).deliver(ctx, records); err != nil {
		return Result{}, err
	}
	result := Result{Tables: map[string][]Item{}}
	for name := range w.Tables {
		result.Tables[name], err = itemsOf(ctx, d, name)
		if err != nil {
			return Result{}, err
		}
	}
	result.Items, err = itemsOf(ctx, d, d.Table)
	if err != nil || len(records) == 0 {
		return result, err
	}
	err = result.readJob(ctx, d)
	return result, err
}

func (w Worker) provision(ctx context.Context, cloud *emulator.Cloud) (_ *deployment.Deployment, err error) {
	stack := emulator.Stack{Name: "test-" + strings.ToLower(rand.Text()), Shards: 1, Others: map[string]item.Schema{}}
	stack.Pipeline, err = library.Load(w.PipelineFile, library.Code(w.Transform, w.Options))
	if err != nil {
		return nil, err
	}
	stack.Pipeline.Retry.Base, stack.Pipeline.Retry.Cap = time.Millisecond, 4*time.Millisecond
	stack.Schema, err = item.ParseKey(cmp.Or(w.Key, "pk,sk"))
	if err != nil {
		return nil, err
	}
	for name, key := range w.Tables {
		stack.Others[name], err = item.ParseKey(key)
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
	}
	return cloud.Provision(ctx, stack)
}

func itemsOf(ctx context.Context, d *deployment.Deployment, table string) ([]Item, error) {
	stored, err := emulator.ItemsOf(ctx, d, table)
	items := make([]Item, len(stored))
	for i, attributes := range stored {
		maps.DeleteFunc(attributes, func(name string, _ item.Value) bool { return strings.HasPrefix(name, item.ReservedPrefix) })
		items[i] = attributes
	}
	return items, err
}

func (r *Result) readJob(ctx context.Context, d *deployment.Deployment) error {
	client, err := sluice.NewClient(d.AWS, sluice.Deployment{StatusTable: d.StatusTable})
	if err != nil {
		return err
	}
	for failure, err := range client.Failures(ctx, job) {
		if err != nil {
			return err
		}
		r.DeadLetters = append(r.DeadLetters, failure)
	}
	// The ids of one record's documents differ only in a decimal index, so a shorter id comes first.
	slices.SortFunc(r.DeadLetters, func(a, b sluice.Failure) int {
		if order := cmp.Or(a.Line-b.Line, len(a.ID)-len(b.ID)); order != 0 {
			return order
		}
		return strings.Compare(a.ID, b.ID)
	})
	status, err := client.Status(ctx, job)
	r.Succeeded, r.Skipped = int(status.Succeeded), status.Skipped
	return err
}
