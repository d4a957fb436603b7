// Package consumer takes one batch of Kinesis records from the event to the checkpoint.
package consumer

import (
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Consumer handles batches. It is safe for concurrent use.
type Consumer struct {
	Appliers *apply.Pool
	Queue    *dlq.Queue
	Ledgers  ledger.Store
	Log      *slog.Logger
	// Parking is nil without a parking queue.
	Parking *parking.Queue
	// ReadRecord reads a record from the stream, and gives nil if it has expired. It is needed only if Lambda unpacks aggregates.
	ReadRecord func(context.Context, record.Position) (*record.Record, error)
	// WindowDocuments is the most documents that are in memory together. Zero means the default.
	WindowDocuments int
	// LongestHold, if not zero, bounds every wait for a dependency: a person may be waiting too.
	LongestHold time.Duration
	// Observe, if set, receives the summary of each event.
	Observe func(Summary)
	// Waiting, if set, is told from any goroutine when a batch begins to wait for a dependency.
	Waiting func(retry.Outage)
	// Doubting, if set, is told of each doubt about a late write, before that write's document is counted.
	// Otherwise doubts go to the log.
	Doubting func(change.Doubt)
}

// Summary is what became of one batch, or of one parcel.
type Summary struct {
	// Outcomes has the number of settled documents with each outcome. One that is parked gets another outcome in its drain.
	Outcomes map[change.Outcome]int
	// Missed is the number of writes that were skipped because their item had to exist.
	Missed int
	// Unmatched is the number of documents that were skipped because no route matches them.
	Unmatched          int
	Retries, Throttles int
	// Waited says that a dependency was down.
	Waited bool
	// HandedBack is the number of records, at the end of the batch, that must come again. Cause says why.
	HandedBack int
	Cause      error
	// Drain says that it is about a parcel. BacklogAge is how long that parcel's first document had been in the backlog.
	Drain      bool
	BacklogAge time.Duration
}

// Finished is the number of documents that have their last outcome.
func (s Summary) Finished() (documents int) {
	for outcome, number := range s.Outcomes {
		if outcome != change.Parked {
			documents += number
		}
	}
	return documents
}

// Handle is the Lambda handler. It names unsettled records in its response, because an error would make Lambda discard the
// checkpoint. Only an event that is not from Kinesis is an error.
func (c *Consumer) Handle(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
	response := events.KinesisEventResponse{BatchItemFailures: []events.KinesisBatchItemFailure{}}
	early, stop := c.readEarly(ctx, event)
	defer stop()
	records, err := record.ParseEvent(event)
	if err != nil {
		return response, err
	}
	summary := c.process(ctx, records, batchSettings{early: early})
	if c.Observe != nil {
		c.Observe(summary)
	}
	if summary.HandedBack > 0 {
		first := records[len(records)-summary.HandedBack]
		response.BatchItemFailures = append(response.BatchItemFailures, events.KinesisBatchItemFailure{ItemIdentifier: first.Position.Sequence})
	}
	return response, nil
}

// Process settles as many of the first records as it can.
func (c *Consumer) Process(ctx context.Context, records []record.Record) Summary {
	return c.process(ctx, records, batchSettings{})
}

// Abandoned is what a redrive knows of a batch that Lambda gave up on.
type Abandoned struct {
	// Name must be the same each time that the batch is tried.
	Name string
	// OtherPipeline says that its shard ran another pipeline than the consumer's.
	OtherPipeline bool
	// FailingLetters has the items of the earlier dead letters that the redrive has had to leave. The batch adds those of its own.
	FailingLetters map[change.Target]bool
	// Force processes the batch in spite of ErrPositionsUnknown.
	Force bool
}

// ProcessAbandoned is Process for a batch that Lambda gave up on.
func (c *Consumer) ProcessAbandoned(ctx context.Context, records []record.Record, batch Abandoned) Summary {
	return c.process(ctx, records, batchSettings{
		origin:        change.Origin{Kind: change.FromBucket, Name: batch.Name},
		otherPipeline: batch.OtherPipeline, failingLetters: batch.FailingLetters, needsPositions: !batch.Force,
	})
}

// batchSettings is what a delivery knows of its batch beside the records.
type batchSettings struct {
	origin        change.Origin
	otherPipeline bool
	// failingLetters is nil outside a redrive.
	failingLetters map[change.Target]bool
	// needsPositions makes ErrPositionsUnknown stop the delivery. The worker only logs that error, or its shard would stall for good.
	needsPositions bool
	// early is nil unless the batch came as an event.
	early *earlyRead
}

func (c *Consumer) process(ctx context.Context, records []record.Record, settings batchSettings) Summary {
	applier := c.Appliers.Take()
	defer c.Appliers.Give(applier)
	ctx, meter := retry.WithMeter(ctx)
	summary, log := Summary{Outcomes: map[change.Outcome]int{}}, newBatchLog(ctx, c.Log)
	// Lambda sends one shard's records at a time. An event that was put together by hand may mix them.
	for len(records) > 0 && summary.Cause == nil {
		d := &delivery{consumer: c, applier: applier, batchSettings: settings, version: applier.Traits.Version, summary: &summary, log: log}
		d.setRecords(leadingShard(records))
		var settled int
		settled, summary.Cause = d.process(ctx, d.openBatch)
		records = records[settled:]
	}
	summary.HandedBack = len(records)
	summary.Retries, summary.Throttles = int(meter.Retries.Load()), int(meter.Throttles.Load())
	log.end(records, summary.Cause)
	return summary
}

func leadingShard(records []record.Record) []record.Record {
	first := records[0].Position
	for i, r := range records {
		if r.Position.Shard != first.Shard || r.Position.Stream != first.Stream {
			return records[:i]
		}
	}
	return records
}
