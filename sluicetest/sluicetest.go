// Package sluicetest runs a transform in the real worker, on an AWS that is emulated in the test's process.
// It needs no account, network or container. It can crash the worker, send it batches again, and throttle its writes.
package sluicetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/preload"
)

const mostShards = 100

// Worker describes a worker and its tables. Each run has tables of its own, so tests can be parallel.
type Worker struct {
	// Transform and Options are what [sluice.Start] is given. With no transform, the pipeline file says what to write.
	// The worker logs only if [sluice.WithLogger] is among the options. [sluice.WithAWSConfig] is ignored.
	Transform sluice.Transform
	Options   []sluice.Option
	// PipelineFile is the path of a pipeline file, or empty for none. To keep tests quick, the worker's backoff is cut to
	// milliseconds, and it waits for an outage for only two seconds. The backoff of the file's service is not cut.
	PipelineFile string

	// Key is the table's key: one attribute's name, or two with a comma between them. An attribute is a string,
	// unless its name ends in :N for a number or :B for binary. Empty means "pk,sk".
	Key string
	// Indexes has the keys of the table's indexes, written as Key is: "status", or "status,rank:N". A write that
	// gives one of those attributes an empty or wrongly typed value is refused, as in production.
	Indexes []string
	// Items are in the table from the start, as if your application had put them. Each is a struct, a map or an [Item].
	Items []any

	// Tables has the key of each other table that the writes name, by table name and written as Key is. TableIndexes and
	// TableItems give those tables their indexes and items.
	Tables       map[string]string
	TableIndexes map[string][]string
	TableItems   map[string][]any

	// Shards is how many shards deliver records at the same time, up to 100. Zero means one.
	Shards int
	// PartitionKey gives a record's partition key. Records with the same one are on one shard, in order. If it is nil,
	// the records are spread over the shards with no regard to what they contain.
	PartitionKey func(record string) string

	// FaultSeed, unless zero, makes the worker crash, get records again in batches of other sizes, and be throttled. Expect
	// the same result for every seed, unless your transform gives different answers for one document, or the result depends
	// on the order between shards. A seed fixes which faults happen, but not the order of concurrent calls.
	FaultSeed uint64
}

// Run creates new tables, has the worker process the records, and returns the result. Each string is the data of one Kinesis
// record. Run is short for [Worker.Deploy] and one [Deployment.Deliver].
func (w Worker) Run(ctx context.Context, records ...string) (Result, error) {
	d, err := w.Deploy(ctx)
	if err != nil {
		return Result{}, err
	}
	return d.Deliver(ctx, records...)
}

// Deploy creates the worker's tables and queues, for a test of several steps, such as a redrive. Nothing needs to be closed.
func (w Worker) Deploy(ctx context.Context) (*Deployment, error) {
	if w.Shards < 0 || w.Shards > mostShards {
		return nil, fmt.Errorf("the worker has %d shards, and must have from 1 to %d", w.Shards, mostShards)
	}
	stack, err := w.stack()
	if err != nil {
		return nil, err
	}
	items, err := w.items()
	if err != nil {
		return nil, err
	}
	cloud := emulator.New(emulator.Private())
	resources, err := cloud.Provision(ctx, stack)
	if err != nil {
		return nil, err
	}
	if err := emulator.Preload(ctx, resources, items); err != nil {
		return nil, err
	}
	cloud.Set(front.Conditions{Script: scriptedFault})
	resources.SQS = withoutLongPolls(resources.AWS)
	log := cmp.Or(library.SetupOf(w.Transform, w.Options).Log, slog.New(slog.DiscardHandler))
	return &Deployment{worker: w, resources: resources, log: log}, nil
}

func (w Worker) pipeline() (*pipeline.Pipeline, error) {
	p, err := library.Load(w.PipelineFile, library.Code(w.Transform, w.Options))
	if err != nil {
		return nil, err
	}
	p.Retry.Base, p.Retry.Cap = time.Millisecond, 4*time.Millisecond
	return p, nil
}

func (w Worker) stack() (_ emulator.Stack, err error) {
	// Records go straight to the worker, so the stream's own shards do not matter.
	stack := emulator.Stack{Name: "test-" + strings.ToLower(rand.Text()), Shards: 1, Others: map[string]item.Schema{}}
	stack.Pipeline, err = w.pipeline()
	if err != nil {
		return stack, err
	}
	stack.Schema, err = schemaOf(cmp.Or(w.Key, "pk,sk"), w.Indexes)
	if err != nil {
		return stack, err
	}
	for name, key := range w.Tables {
		stack.Others[name], err = schemaOf(key, w.TableIndexes[name])
		if err != nil {
			return stack, fmt.Errorf("table %s: %w", name, err)
		}
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(w.TableIndexes)), maps.Keys(w.TableItems)) {
		if _, known := w.Tables[name]; !known {
			return stack, fmt.Errorf("table %q has indexes or items, and Tables does not give its key", name)
		}
	}
	return stack, nil
}

func schemaOf(key string, indexes []string) (item.Schema, error) {
	schema, err := item.ParseKey(key)
	if err != nil {
		return schema, err
	}
	var names []string
	for _, index := range indexes {
		names = append(names, strings.Split(index, ",")...)
	}
	return schema.WithIndexes(names)
}

func (w Worker) items() (preload.Tables, error) {
	given, tables := map[string][]any{"": w.Items}, preload.Tables{}
	maps.Copy(given, w.TableItems)
	for table, items := range given {
		field := "Items"
		if table != "" {
			field = fmt.Sprintf("TableItems[%q]", table)
		}
		for i, value := range items {
			place := fmt.Sprintf("%s[%d]", field, i)
			attributes, err := library.MarshalItem(value)
			if err != nil {
				return nil, fmt.Errorf("%s cannot be stored: %w", place, err)
			}
			tables[table] = append(tables[table], preload.Item{Attributes: attributes, Place: place})
		}
	}
	return tables, nil
}
