package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// longestOpening is how long a parcel's commit may still come. It is well past any invocation, and any request that it signed.
	longestOpening = time.Hour
	// returnAfter is the pause before a parcel that met an error is delivered again.
	returnAfter = 30 * time.Second
)

var (
	errNotOpen       = errors.New("the commit that opens the parcel has not been made yet")
	errParkedTooLong = fmt.Errorf("it was parked for %.0f days, and its key did not take it", ledger.LongestParked.Hours()/24)
)

// HandleParcels is the Lambda handler for the parking queue. It returns an error only if the event is not from SQS,
// or no parking queue is set.
func (c *Consumer) HandleParcels(ctx context.Context, event []byte) (events.SQSEventResponse, error) {
	response := events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{}}
	var messages events.SQSEvent
	if err := json.Unmarshal(event, &messages); err != nil {
		return response, fmt.Errorf("not an SQS event: %w", err)
	}
	if c.Parking == nil {
		return response, errors.New("the worker got an SQS event, but PARK_QUEUE_URL is not set")
	}
	for _, message := range messages.Records {
		if !c.handleParcel(ctx, message) {
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: message.MessageId})
		}
	}
	return response, nil
}

func (c *Consumer) handleParcel(ctx context.Context, message events.SQSMessage) (done bool) {
	draining, stop := budget.Bookkeeping.Of(ctx)
	defer stop()
	summary := c.Drain(draining, message.Body)
	if c.Observe != nil {
		c.Observe(summary)
	}
	if summary.Cause == nil {
		return true
	}
	after := returnAfter
	if errors.Is(summary.Cause, retry.ErrOutOfTime) {
		after = 0
	}
	returning, stop := budget.ReturningParcel.Of(ctx)
	defer stop()
	_ = c.Parking.Return(returning, message.ReceiptHandle, after) // Ignore the error: the queue's own timeout returns it too.
	return false
}

// Drain writes and counts as much of a parcel as it can. Unless the summary has a cause, nothing is left of it.
func (c *Consumer) Drain(ctx context.Context, body string) Summary {
	applier := c.Appliers.Take()
	defer c.Appliers.Give(applier)
	ctx, meter := retry.WithMeter(ctx)
	summary, log := Summary{Outcomes: map[change.Outcome]int{}, Drain: true}, newBatchLog(ctx, c.Log)
	p, err := parking.Decode(body)
	if err == nil {
		d := &delivery{consumer: c, applier: applier, first: p.First, last: p.First, version: p.Pipeline, summary: &summary, log: log}
		d.origin, d.otherPipeline = change.Origin{Kind: change.FromParcel, Name: p.Name}, p.Pipeline != applier.Traits.Version
		_, err = d.process(ctx, func(ctx context.Context) (windows, error) { return d.openParcel(ctx, p) })
	}
	summary.Cause, summary.Retries, summary.Throttles = err, int(meter.Retries.Load()), int(meter.Throttles.Load())
	log.endDrain(p.Name, err)
	return summary
}

// parcelReader gives what is left of a parcel as one window.
type parcelReader struct{ left window }

func (r *parcelReader) nextWindow(context.Context) (w window, _ error) {
	w, r.left = r.left, window{}
	return w, nil
}

func (*parcelReader) settledRecords(window) int { return 0 }

func (d *delivery) openParcel(ctx context.Context, p parking.Parcel) (*parcelReader, error) {
	r := new(parcelReader)
	own, err := d.parcelLedger(ctx, p)
	if err != nil || own.Parcel() == nil {
		return r, err
	}
	d.ledger, d.summary.BacklogAge = own, time.Since(own.Parcel().Oldest)
	d.watch.Resume(own.Waiting(d.first))
	parked, err := d.consumer.Parking.Open(ctx, p)
	if err != nil {
		return nil, err
	}
	for _, document := range parked[max(len(parked)-own.Parcel().Left, 0):] {
		if time.Since(p.SentAt) > ledger.LongestParked {
			r.left.add(d.applier.Expired(document, errParkedTooLong), placeInBatch{})
			continue
		}
		task, err := d.applier.Resume(ctx, document, d.otherPipeline)
		if err != nil {
			return nil, err
		}
		r.left.add(task, placeInBatch{})
	}
	return r, nil
}

// parcelLedger waits a moment for the commit that opens a parcel, because its message is sent first. Once the shard's mark has
// changed, that commit can no longer come, and a parcel that has no mark is dropped. It has been drained already, or its
// commit failed and the shard has processed its documents again.
func (d *delivery) parcelLedger(ctx context.Context, p parking.Parcel) (*ledger.Ledger, error) {
	for pause := 20 * time.Millisecond; ; pause *= 2 {
		shard, err := d.consumer.Ledgers.OpenShard(ctx, p.First)
		if err != nil {
			return nil, err
		}
		own, err := d.consumer.Ledgers.Open(ctx, p.First, d.origin)
		if err != nil || own.Parcel() != nil || shard.State() != p.SentFrom || time.Since(p.SentAt) > longestOpening {
			return own, err
		}
		if pause > time.Second || retry.Sleep(ctx, pause) != nil {
			return nil, errNotOpen
		}
	}
}
