package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
)

// This file does what Lambda does with the stream and with the parking queue.

// restart replaces the worker by a cold one.
func (s *simulation) restart() {
	s.Restart()
	s.Worker.WindowDocuments, s.Worker.ReadRecord = s.window, s.readRecord
}

// take returns a shard's next batch.
func (s *simulation) take(from *shard) (taken []*kinesisRecord, batch []record.Record) {
	arrived := from.arrived(s.now)
	taken = arrived[:from.batchEnd(min(cmp.Or(from.limit, 1+s.IntN(12)), len(arrived)))]
	for _, r := range taken {
		batch = append(batch, r.Record)
		for _, d := range r.documents {
			d.deliveredAt, d.redeliveredAt = cmp.Or(d.deliveredAt, s.step), s.step
		}
	}
	return taken, batch
}

// checkpoint moves a shard past its first records, and returns their documents.
func (s *shard) checkpoint(records int) (documents []*document) {
	for _, r := range s.waiting[:records] {
		documents = append(documents, r.documents...)
	}
	for _, d := range documents {
		d.unread--
	}
	s.waiting = s.waiting[records:]
	return documents
}

// invoke makes one invocation.
func (s *simulation) invoke(from *shard, w *weather, timeout time.Duration) {
	taken, batch := s.take(from)
	for _, r := range taken {
		r.firstDelivery = cmp.Or(r.firstDelivery, time.Now())
	}
	var summary consumer.Summary
	s.Worker.Observe = func(observed consumer.Summary) { summary = observed }
	started := time.Now()
	handled := emulator.Invoke(s.T.Context(), func(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
		response, err := s.Worker.Handle(ctx, event)
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) && !w.killed() {
			s.T.Fatalf("deadline: the worker used all of its %s, so Lambda would throw its checkpoint away", timeout)
		}
		return response, err
	}, batch, timeout)
	s.tell("%s: %d of %s in %s of %s; %v; %v, %v", from.name, handled, span(batch), time.Since(started), timeout, w,
		summary.Outcomes, summary.Cause)
	if w.killed() {
		from.limit = len(batch) / 2
		s.restart()
		return
	}
	from.limit = 0
	s.checkDelivery(delivery{taken, w, summary, timeout, time.Since(started)})
	from.noteUnpacked(taken[:handled])
	from.checkpoint(handled)
}

// span is a batch's sequence numbers.
func span(batch []record.Record) (sequences []string) {
	for _, r := range batch {
		sequences = append(sequences, r.Position.Sequence)
	}
	return sequences
}

// abandon gives up on a batch, and puts it in the bucket. One that the worker has seen may be partly counted, and only
// a pipeline file with counters keeps the record that tells which part.
func (s *simulation) abandon(from *shard) {
	keepsRecord := s.counters && s.form == routed && s.first.updates && s.second.updates
	if !from.waiting[0].firstDelivery.IsZero() && !keepsRecord {
		return
	}
	_, batch := s.take(from)
	s.tell("%s: abandoned %s", from.name, span(batch))
	testbed.Check(s.T, s.Queue().Abandon(s.T.Context(), fmt.Sprintf("step-%02d", s.step), batch))
	for _, d := range from.checkpoint(len(batch)) {
		d.abandoned, d.inBucket, d.heldUp, d.lateUntil = true, true, true, s.step
	}
}

// parcel is a message of the parking queue. Once it is deleted it may still be delivered.
type parcel struct {
	types.Message
	deleted bool
}

func (s *simulation) collectParcels() {
	if s.parking {
		for _, message := range s.TakeParcels() {
			s.parcels = append(s.parcels, &parcel{Message: message})
		}
	}
}

func (s *simulation) hasParcels() bool {
	return slices.ContainsFunc(s.parcels, func(p *parcel) bool { return !p.deleted })
}

// drain delivers a parcel, to one worker or to two at once.
func (s *simulation) drain(p *parcel, w *weather, timeout time.Duration, workers int) {
	done := make([]bool, workers)
	s.Worker.Observe = nil
	var running sync.WaitGroup
	for i := range done {
		running.Go(func() { done[i] = emulator.InvokeWithParcel(s.T.Context(), s.Worker.HandleParcels, p.Message, timeout) })
	}
	running.Wait()
	s.tell("drain of parcel %d in %s: %v; %v", slices.Index(s.parcels, p), timeout, done, w)
	if w.killed() {
		s.restart()
	} else {
		p.deleted = p.deleted || slices.Contains(done, true)
	}
}

// drainAll delivers the parcels in any order, with nothing going wrong, until only those are left that may yet be opened.
// Each round must finish one, once no earlier drain has any reserved.
func (s *simulation) drainAll() {
	s.Calm()
	for fruitless := 0; ; {
		before := len(s.readParked())
		for _, i := range s.Perm(len(s.parcels)) {
			if p := s.parcels[i]; !p.deleted {
				s.drain(p, s.calm(), time.Minute, 1)
			}
		}
		s.Calm()
		switch parked := s.readParked(); {
		case len(parked) == 0, len(parked) == before && s.awaitsShardsDebt():
			return
		case len(parked) < before:
			fruitless = 0
		case fruitless == 0:
			fruitless++
			time.Sleep(time.Minute)
		default:
			s.T.Fatalf("progress: %v is still parked, with every dependency healthy", parked)
		}
	}
}

// awaitsShardsDebt reports whether a parcel follows the debt of a batch that has yet to come again, or to be redriven.
func (s *simulation) awaitsShardsDebt() bool {
	return slices.ContainsFunc(s.parcels, func(p *parcel) bool {
		message := testbed.Must(parking.Decode(*p.Body))(s.T)
		shard := testbed.Must(s.Ledgers().OpenShard(s.T.Context(), message.First))(s.T)
		return !p.deleted && message.AfterDebt && shard.OwesUpdatesAt(message.First)
	})
}
