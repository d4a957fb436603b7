// Package writer applies changes to a DynamoDB table: in order for each item, in as few writes as
// possible, and no faster than a throttled partition takes them.
package writer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pace"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

const (
	// MaxCalls is the number of calls in flight. The HTTP client should keep as many connections.
	MaxCalls = 128

	rememberedKeys = 4096
	reportedKeys   = 5
)

// Config is a writer's settings.
type Config struct {
	Client *dynamodb.Client
	// StatusTable keeps the tombstones of deleted items.
	StatusTable string
	// Traits describe today's pipeline. They do not say what is in the table, which earlier pipelines wrote too.
	Traits transform.Traits
}

// Writer writes to one table, and remembers the pace of throttled keys from one batch to the next.
// It serves one batch at a time.
type Writer struct {
	config     Config
	table      string
	tombstones *tombstones
	// Each kind of call can be down while the others work: a transaction needs the status table too.
	writes, transactions, reads retry.Policy

	// lastFound is the guard.Found that the last merge needed. Most of a table's items need the same.
	lastFound atomic.Int32
	// rate is the pipeline's own limit, or nil.
	rate *pace.Pace
	// throttled says that it has ever been throttled, admitted counts the writes that the table has taken,
	// and admittedAt is the time of the last.
	throttled  bool
	admitted   int
	admittedAt time.Time
	reach      reach
	tablePace  *pace.Pace
	paces      *lru.Cache[scopeName, *pace.Pace]
}

// New returns a writer that knows of no hot key yet.
func New(config Config, table string) *Writer {
	paces, _ := lru.New[scopeName, *pace.Pace](rememberedKeys) // It fails only for a size below 1.
	policy := config.Traits.Retry
	return &Writer{
		config: config, table: table, tombstones: newTombstones(config, table), paces: paces, rate: pace.Fixed(config.Traits.Rate),
		writes:       policy.For(writesDependency(table)),
		transactions: policy.For(transactionsDependency(table)),
		reads:        policy.For("reads of table " + table),
	}
}

// HotKey is a partition key that was sent more than its partition takes.
type HotKey struct {
	Key string `json:"key"`
	// Index is the attribute, if the key is an index's.
	Index     string `json:"index,omitempty"`
	Items     int    `json:"items"`
	Throttles int    `json:"throttles"`
	// Pace is in write units a second, or 0 if the key is not paced.
	Pace int `json:"pace"`
}

// Report says what a batch ran into.
type Report struct {
	Table string
	// Fault is the deployment's fault that stopped the batch, if any.
	Fault     error
	Throttles int
	HotKeys   []HotKey
	// TablePace is in write units a second, or 0 if the table is not paced.
	TablePace int
	// Paces are those of the hottest keys and of the table, for another worker to recall.
	Paces []PacedKey
}

// PacedKey is a key or a table that has a pace, with the write units that the batch has used of it.
type PacedKey struct {
	change.HotKey
	UnitsUsed int
}

// Write returns the result of each put, merge and delete. They must be in shard order.
//
// A change stays pending if time runs out or the deployment is at fault. It also stays pending if an earlier change of its
// item has just failed or been parked, because only the order table can say whether it may pass that one.
func (w *Writer) Write(ctx context.Context, schema item.Schema, changes []change.Change, origin change.Origin) ([]change.Result, Report) {
	results := make([]change.Result, len(changes))
	ctx, b := w.newBatch(ctx, schema, changes, origin)
	defer b.stop()
	b.fault = w.tombstones.learn(ctx, changes, origin)
	if b.fault != nil {
		return results, b.end()
	}
	chains := b.chainsOf(changes, results)
	if len(changes) > 0 && !changes[0].Guarded() && w.rate == nil {
		chains = b.writeInBulk(ctx, chains)
	}
	b.dispatch(ctx, chains, func(c *chain) { c.write(ctx, c.links) })
	return results, b.end()
}

// batch is the state of one call to Write or AddSums.
type batch struct {
	writer *Writer
	schema item.Schema
	origin change.Origin
	stop   context.CancelFunc
	slots  retry.Slots

	mu              sync.Mutex // guards the rest, with the fields of every scope
	table           *scope
	keys            map[scopeName]*scope
	chains          []*chain
	indexKeysJoined bool
	// keysThrottled is the number of keys that were throttled in this batch, and keysStalled that of those throttled since the
	// table last admitted a write.
	throttles, keysThrottled, keysStalled int
	fault                                 error
}

func (w *Writer) newBatch(
	ctx context.Context, schema item.Schema, changes []change.Change, origin change.Origin,
) (context.Context, *batch) {
	ctx, stop := context.WithCancel(ctx)
	b := &batch{
		writer: w, schema: schema, origin: origin, stop: stop,
		slots: make(retry.Slots, callsAtOnce(changes)), keys: map[scopeName]*scope{},
	}
	// A table that has a pace may be having an outage all the same. Only a write that it has just admitted shows that it is up.
	b.table = &scope{pace: w.tablePace.Current(), alive: time.Since(w.admittedAt) < stallAfter, stallAfter: stallAfter}
	return ctx, b
}

// callsAtOnce is fewer than MaxCalls only for many large items. Their requests take memory beyond the window's estimate:
// several writes can share one value, and JSON can make it six times as large.
func callsAtOnce(changes []change.Change) int {
	const bytesInFlight = 4 << 20
	sizes := make([]int, len(changes))
	for i := range changes {
		sizes[i] = changes[i].Size
	}
	slices.Sort(sizes)
	largest, bytes := sizes[max(len(sizes)-MaxCalls, 0):], 0
	for i, size := range slices.Backward(largest) {
		bytes += size
		if bytes > bytesInFlight {
			return max(len(largest)-1-i, 1)
		}
	}
	return MaxCalls
}

// noteFault stops the batch if err would hit every change alike.
func (b *batch) noteFault(err error) {
	if retry.Classify(err) != retry.Deployment {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = cmp.Or(b.fault, err)
	b.stop()
}

func (b *batch) end() Report {
	b.writer.tablePace = b.table.pace
	report := Report{Table: b.writer.table, Fault: b.fault, Throttles: b.throttles, TablePace: int(b.table.pace.Rate())}
	if b.table.pace != nil {
		report.Paces = append(report.Paces, PacedKey{b.writer.hotKey(scopeName{}, b.table.pace), b.table.unitsUsed})
	}
	for _, s := range b.hottest() {
		hot := b.writer.hotKey(s.name, s.pace)
		report.HotKeys = append(report.HotKeys, HotKey{Key: hot.Key, Index: hot.Index, Items: s.items, Throttles: s.throttles, Pace: hot.Pace})
		if s.pace != nil {
			report.Paces = append(report.Paces, PacedKey{hot, s.unitsUsed})
		}
	}
	return report
}
