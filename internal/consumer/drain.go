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

// returnAfter is the pause before a parcel that met an error is delivered again.
const returnAfter = 30 * time.Second

var errParkedTooLong = fmt.Errorf("it was parked for %.0f days, and still could not be written", ledger.LongestParked.Hours()/24)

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
	if notYet, waits := errors.AsType[*notYetError](summary.Cause); waits {
		after = notYet.wait
	} else if errors.Is(summary.Cause, retry.ErrOutOfTime) {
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
		var rate drainRate
		_, err = d.process(ctx, func(work context.Context) (windows, error) {
			return d.openParcel(work, p, func() { rate.start(ctx, d, meter) })
		})
		rate.stop()
		if err == nil && d.ledger != nil {
			err = d.ledger.CloseParcel(ctx)
		}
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

// openParcel calls writing before the parcel's first write, which may be for a debt that an earlier drain left.
func (d *delivery) openParcel(ctx context.Context, p parking.Parcel, writing func()) (*parcelReader, error) {
	r := new(parcelReader)
	own, err := d.awaitTurn(ctx, p)
	if err != nil || own.Parcel() == nil {
		return r, err
	}
	d.ledger = own
	d.watch.Resume(own.Waiting(d.first))
	d.drained, err = d.consumer.Parking.Open(ctx, p)
	if err == nil {
		writing()
		err = d.finishDebt(ctx, own)
	}
	if err != nil {
		return nil, err
	}
	for _, document := range d.drained[max(len(d.drained)-own.Parcel().Left, 0):] {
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
