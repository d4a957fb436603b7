// Package consumer takes one batch of Kinesis records from the event to the checkpoint.
package consumer

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Writes stop a quarter of the time before the deadline, and bookkeeping a twentieth, within these limits.
const (
	longestBookkeeping = 10 * time.Second
	longestReply       = 500 * time.Millisecond
)

// Consumer handles batches, one at a time.
type Consumer struct {
	Applier *apply.Applier
	Queue   *dlq.Queue
	Status  *jobstatus.Table
	Log     *slog.Logger
	// Observe, if set, receives the summary of each event.
	Observe func(Summary)
}

// Summary is what became of one batch.
type Summary struct {
	// Outcomes counts the documents that were settled.
	Outcomes           map[change.Outcome]int
	Retries, Throttles int
	// HandedBack is the number of records, at the end of the batch, that must come again. Cause says why.
	HandedBack int
	Cause      error
}

// Handle is the Lambda handler. It fails only for an event that is not from Kinesis: with an error,
// Lambda would throw away the checkpoint.
func (c *Consumer) Handle(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
	response := events.KinesisEventResponse{BatchItemFailures: []events.KinesisBatchItemFailure{}}
	records, err := record.ParseEvent(event)
	if err != nil {
		return response, err
	}
	summary := c.Process(ctx, records, "")
	if c.Observe != nil {
		c.Observe(summary)
	}
	if summary.HandedBack > 0 {
		first := records[len(records)-summary.HandedBack]
		response.BatchItemFailures = append(response.BatchItemFailures, events.KinesisBatchItemFailure{ItemIdentifier: first.Position.Sequence})
	}
	return response, nil
}

// Process settles as many of the first records as it can. replay is empty unless the records are a
// batch that Lambda gave up on; then it names that batch.
func (c *Consumer) Process(ctx context.Context, records []record.Record, replay string) Summary {
	ctx, tally := retry.WithTally(ctx)
	work, stopWork := endingEarly(ctx, 4, longestBookkeeping)
	defer stopWork()
	bookkeeping, stopBookkeeping := endingEarly(ctx, 20, longestReply)
	defer stopBookkeeping()

	b := batch{Consumer: c, replay: replay, summary: Summary{Outcomes: map[change.Outcome]int{}}}
	// Lambda sends one shard's records at a time. An event that was put together by hand may mix them.
	for len(records) > 0 && b.summary.Cause == nil {
		var settled int
		settled, b.summary.Cause = b.processShard(work, bookkeeping, leadingShard(records))
		records = records[settled:]
	}
	b.summary.HandedBack = len(records)
	b.summary.Retries, b.summary.Throttles = int(tally.Retries.Load()), int(tally.Throttles.Load())
	b.logEnd(records)
	return b.summary
}

// batch is the state of one call to Process.
type batch struct {
	*Consumer
	replay   string
	summary  Summary
	failures failureLog
}

// processShard returns how many records it settled whole, and if that is not all of them, why.
func (b *batch) processShard(work, bookkeeping context.Context, records []record.Record) (int, error) {
	source, err := b.open(work, records)
	if err != nil {
		return 0, err
	}
	for {
		window, err := source.nextWindow(work)
		if len(window) == 0 {
			return source.settledRecords(nil), err
		}
		for len(window) > 0 {
			report := b.Applier.Apply(work, tasksOf(window))
			b.logPacing(report)
			settled, err := b.settle(bookkeeping, source.ledger, window)
			if window = window[settled:]; len(window) == 0 {
				break
			}
			if err = cmp.Or(err, report.Stop); err != nil || settled == 0 || work.Err() != nil {
				return source.settledRecords(window), cmp.Or(err, retry.ErrOutOfTime)
			}
		}
	}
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

// endingEarly returns a context that ends before ctx does, by a share of the time left but no more than longest.
func endingEarly(ctx context.Context, share int, longest time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/time.Duration(share), longest)))
}
