package forecast

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// usualRecords is how many records a rehearsal takes, unless it needs more to give each shard a batch.
const usualRecords = 1000

// units is the write units that one record costs, on average.
type units struct{ tables, status float64 }

// rehearsals remembers the cost of a record for each size of batch that has been tried.
type rehearsals struct {
	*Sample
	shards int
	costs  map[float64]units
}

// costAt is the cost of a record in batches of a mean size.
func (r rehearsals) costAt(ctx context.Context, batchRecords float64) (_ units, err error) {
	if batchRecords > float64(len(r.records)) {
		return r.costBeyondSample(ctx, batchRecords)
	}
	cost, known := r.costs[batchRecords]
	if !known {
		cost, err = r.rehearse(ctx, batchRecords, r.shards)
		r.costs[batchRecords] = cost
	}
	return cost, err
}

// costBeyondSample is for batches that are larger than the sample. Cutting the sample in two shows what one more batch costs in the
// status table, and a larger batch shares that among more records. The sample cannot show which writes such a batch would combine.
func (r rehearsals) costBeyondSample(ctx context.Context, batchRecords float64) (units, error) {
	all := float64(len(r.records))
	cost, err := r.costAt(ctx, all)
	if err != nil {
		return cost, err
	}
	halved, err := r.costAt(ctx, max(all/2, 1))
	perBatch := min(max(halved.status-cost.status, 0), cost.status) * all
	cost.status -= perBatch * (1/all - 1/batchRecords)
	return cost, err
}

// rehearse has the real worker write the sample to embedded tables, in batches of a mean size. The sample must have one such batch.
// No record is used twice: a repeat would be combined with its original or skipped, and so cost too little.
func (s *Sample) rehearse(ctx context.Context, batchRecords float64, shards int) (units, error) {
	wanted := min(max(usualRecords, math.Ceil(batchRecords)*float64(shards)), float64(len(s.records)))
	// The records that fill no whole batch are left out first. After the sorting by shard, they would all be the last shards'.
	batches := math.Floor(wanted / batchRecords)
	records := s.byShard(int(math.Round(batches*batchRecords)), shards)
	cloud := emulator.New(emulator.Private())
	d, err := s.provision(ctx, cloud)
	if err != nil {
		return units{}, err
	}
	shard := newReplayed(s.Pipeline, records)
	worker, err := shard.start(ctx, d)
	if err != nil {
		return units{}, err
	}
	before, written := s.spent(cloud, d), 0
	for batch := 1.0; batch <= batches; batch++ {
		end := int(math.Round(batch * batchRecords))
		if summary := worker.Process(ctx, shard.records[written:end]); summary.Cause != nil {
			return units{}, fmt.Errorf("the worker could not write the sample to the embedded tables: %w", summary.Cause)
		}
		written = end
	}
	after := s.spent(cloud, d)
	return units{(after.tables - before.tables) / float64(written), (after.status - before.status) / float64(written)}, nil
}

func (s *Sample) provision(ctx context.Context, cloud *emulator.Cloud) (*deployment.Deployment, error) {
	others := maps.Clone(s.Tables)
	delete(others, "")
	name := "check-" + strings.ToLower(rand.Text()) // Every emulator in a process has the same buckets.
	d, err := cloud.Provision(ctx, emulator.Stack{Name: name, Schema: s.Tables[""], Others: others, Shards: 1, Pipeline: s.Pipeline})
	if err != nil {
		return nil, err
	}
	return d, emulator.Preload(ctx, d, s.Items)
}

// spent is what the tables have been charged so far.
func (s *Sample) spent(cloud *emulator.Cloud, d *deployment.Deployment) units {
	total := units{tables: float64(cloud.Usage(d.Table).Units), status: float64(cloud.Usage(d.StatusTable).Units)}
	for name := range s.Tables {
		if name != "" {
			total.tables += float64(cloud.Usage(name).Units)
		}
	}
	return total
}

// replayed is one shard's records, and a transform that gives the plans which check has made for them.
// So a forecast calls neither the service nor the user's Go transform. The functions of transactions do run again.
type replayed struct {
	transform.Transform
	records    []record.Record
	bySequence map[string]sampled
}

func newReplayed(original transform.Transform, records []sampled) replayed {
	r := replayed{Transform: original, bySequence: map[string]sampled{}}
	position := record.Position{
		Stream: "arn:aws:kinesis:us-east-1:000000000000:stream/sample", Shard: "shardId-000000000000", Arrival: time.Now().UTC(),
	}
	for i, next := range records {
		position.Sequence = fmt.Sprintf("496%053d", i) // The guard stores it, so it is as long as a real one.
		r.records = append(r.records, record.Record{Position: position, PartitionKey: next.line.PartitionKey, Data: next.line.Data})
		r.bySequence[position.Sequence] = next
	}
	return r
}

// start gives a worker, and makes the write with which a worker begins a shard. That write happens only once, so it is not counted.
func (r replayed) start(ctx context.Context, d *deployment.Deployment) (*consumer.Consumer, error) {
	ledgers, letters, first := d.Ledgers(), d.Queue(), r.records[0].Position
	shard, err := ledgers.OpenShard(ctx, first)
	if err != nil {
		return nil, err
	}
	return &consumer.Consumer{
		Appliers: &apply.Pool{Transform: r, Ledgers: ledgers}, Ledgers: ledgers, Queue: letters,
		Parking: &parking.Queue{URL: d.ParkQueueURL, Letters: letters}, Log: slog.New(slog.DiscardHandler),
	}, shard.NotePipeline(ctx, r.Traits().Version, first)
}

// Traits leaves out the pipeline's rates, which would only make the user wait, and the service's secrets.
func (r replayed) Traits() transform.Traits {
	traits := r.Transform.Traits()
	traits.Rate = 0
	if calls := traits.Calls; calls != nil {
		traits.Calls = &transform.Calls{Retry: calls.Retry, Concurrency: calls.Concurrency}
	}
	return traits
}

func (r replayed) Split(next record.Record) record.Contents {
	contents := r.bySequence[next.Position.Sequence].contents
	contents.Documents = slices.Clone(contents.Documents)
	for i := range contents.Documents {
		contents.Documents[i].Position = next.Position
		contents.Documents[i].Position.Index = i
	}
	return contents
}

func (r replayed) Plan(d record.Document) transform.Plan {
	plan := r.bySequence[d.Position.Sequence].plans[d.Position.Index]
	plan.Call = nil
	return plan
}
