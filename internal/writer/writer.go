// Package writer applies changes to a DynamoDB table: in order for each item, in as few writes as
// possible, and no faster than a throttled partition takes them.
package writer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// MaxCalls is the number of calls in flight. The HTTP client should keep as many connections.
	MaxCalls = 128

	rememberedPartitions = 4096
	reportedKeys         = 5
)

// Config is a writer's settings.
type Config struct {
	Client *dynamodb.Client
	Table  string
	// StatusTable holds the tombstones of deleted items.
	StatusTable string
	Retry       retry.Policy
	// Guard makes every write conditional on the item's stamp. Without it, writes go in batches.
	Guard bool
	// CheckTombstones makes puts and merges yield to later deletes too, at the price of a transaction.
	CheckTombstones bool
	// Late says that changes come again after their shard has moved on, as in a redrive.
	Late bool
}

// Writer writes to one table, and remembers the pace of throttled keys from one batch to the next.
// It serves one batch at a time.
type Writer struct {
	Config
	tablePace *pace
	paces     *lru.Cache[string, *pace]
}

// New returns a writer that knows of no hot key yet.
func New(config Config) *Writer {
	paces, _ := lru.New[string, *pace](rememberedPartitions) // It fails only for a size below 1.
	return &Writer{Config: config, paces: paces}
}

// HotKey is a partition key that was throttled.
type HotKey struct {
	Key       string `json:"key"`
	Items     int    `json:"items"`
	Throttles int    `json:"throttles"`
	// Pace is in write units a second, or 0 if the key is not paced.
	Pace int `json:"pace"`
}

// Report says what a batch ran into.
type Report struct {
	// Fault is the deployment's fault that stopped the batch, if any.
	Fault   error
	HotKeys []HotKey
	// TablePace is in write units a second, or 0 if the table is not paced.
	TablePace int
}

// Write gives pending changes their results. They must be in shard order.
//
// A change stays pending if time runs out or the deployment is at fault. Where merges are involved, it
// also stays pending behind a failed change of its item: the caller must store that failure, take it
// off the list and call again. Otherwise a replay would take the failed change for one that was applied.
func (w *Writer) Write(ctx context.Context, schema item.Schema, changes []*change.Change) Report {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b := &batch{
		Writer: w, schema: schema, stop: stop,
		slots:      make(chan struct{}, MaxCalls),
		table:      &scope{pace: current(w.tablePace), dead: make(chan struct{})},
		partitions: map[string]*partition{},
		patience:   max(w.Retry.Budget(), 2*longestGap),
	}
	lanes := b.lanesOf(changes)
	if !w.Guard {
		lanes = b.writeInBulk(ctx, lanes)
	}
	b.dispatch(ctx, lanes)
	w.tablePace = b.table.pace
	return b.report()
}

// batch is the state of one call to Write.
type batch struct {
	*Writer
	schema item.Schema
	stop   context.CancelFunc
	slots  chan struct{} // one for each call in flight
	// patience is how long a throttled partition or table may admit nothing.
	patience time.Duration

	mu                sync.Mutex // guards the rest, with the fields of every scope and partition
	table             *scope
	partitions        map[string]*partition
	coldKeysThrottled int
	fault             error
}

// noteFault stops the batch if err would hit every change alike.
func (b *batch) noteFault(err error) {
	if err == nil || retry.Classify(err) != retry.Deployment {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = cmp.Or(b.fault, err)
	b.stop()
}

func (b *batch) report() Report {
	report := Report{Fault: b.fault, TablePace: int(b.table.pace.unitsPerSecond())}
	for key, p := range b.partitions {
		if p.throttles > 0 {
			report.HotKeys = append(report.HotKeys, HotKey{Key: key, Items: p.items, Throttles: p.throttles, Pace: int(p.pace.unitsPerSecond())})
		}
	}
	slices.SortFunc(report.HotKeys, func(a, b HotKey) int {
		return cmp.Or(b.Throttles-a.Throttles, b.Items-a.Items, cmp.Compare(a.Key, b.Key))
	})
	report.HotKeys = report.HotKeys[:min(len(report.HotKeys), reportedKeys)]
	return report
}
