package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// Each document is one more item, and one more in the total, so a loss and a repeat both show.
const itemsAndTotal = `routes: [{writes: [{set: {sk: s}}, {write: update, set: {pk: total, sk: s}, add: {n: 1}}]}]`

// putUnpacked puts two aggregates on the stream, and returns their five records one by one, as fan-out may deliver them.
func putUnpacked(b *Bed) (unpacked []record.Record) {
	documents := Many(5, `{"pk":"%d"}`)
	for _, inner := range [][]string{documents[:3], documents[3:]} {
		whole := b.Put("key", Aggregate(record.Label{}, inner...))[0]
		for _, document := range inner {
			unpacked = append(unpacked, record.Record{Position: whole.Position, PartitionKey: "inner", Data: []byte(document)})
		}
	}
	return unpacked
}

// deliverByFanOut reports whether the worker has taken the whole batch.
func deliverByFanOut(b *Bed, namesConsumer bool, batch []record.Record) bool {
	event := Must(record.EncodeEvent(batch))(b.T)
	if namesConsumer {
		stream := batch[0].Position.Stream
		event = bytes.ReplaceAll(event, []byte(stream), []byte(stream+"/consumer/worker:1"))
	}
	ctx, cancel := context.WithTimeout(b.T.Context(), time.Minute)
	defer cancel()
	return len(Must(b.Worker.Handle(ctx, event))(b.T).BatchItemFailures) == 0
}

func wantEachOnce(b *Bed) {
	b.T.Helper()
	b.WantItems(append(Many(5, `{"pk":"%d","sk":"s"}`), `{"n":5,"pk":"total","sk":"s"}`)...)
	b.WantCounts(record.Unassigned, 5, 0)
}

func TestAggregatesThatLambdaHasUnpackedAreAppliedOnce(t *testing.T) {
	for _, c := range []struct {
		namesConsumer bool
		batchSizes    []int
	}{
		{false, []int{5}}, {false, []int{1, 4}},
		{true, []int{5}}, {true, []int{1, 4}}, {true, []int{2, 2, 1}}, {true, []int{4, 1}}, {true, []int{1, 1, 1, 1, 1}},
	} {
		for _, deliveries := range []int{1, 2} {
			t.Run(fmt.Sprint(c, deliveries), func(t *testing.T) {
				Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
					left := putUnpacked(b)
					for _, size := range c.batchSizes {
						for range deliveries {
							Equal(t, "the batch is taken", deliverByFanOut(b, c.namesConsumer, left[:size]), true)
						}
						left = left[size:]
					}
					wantEachOnce(b)
				})
			})
		}
	}
}

func TestTheRestOfAnAggregateWaitsWhileTheStreamCannotBeRead(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
		records := putUnpacked(b)
		reads := b.Fail(func(call front.Call) bool { return call.Service == "kinesis" }, front.Fault{Code: front.Denied})
		Equal(t, "the first part is taken", deliverByFanOut(b, true, records[:2]), true)
		Equal(t, "reads for a batch that begins with a new record", reads.Load(), 0)
		Equal(t, "the rest is taken", deliverByFanOut(b, true, records[2:]), false)
		b.Calm()
		Equal(t, "the rest is taken later", deliverByFanOut(b, true, records[2:]), true)
		wantEachOnce(b)
	})
}

func TestARepeatedAggregateIsAppliedOnceWhenLambdaHasDroppedSomeOfItsRecords(t *testing.T) {
	Virtual(t, Options{Pipeline: itemsAndTotal}, func(t *testing.T, b *Bed) {
		documents := Many(5, `{"pk":"%d"}`)
		aggregate := record.Aggregate{Records: []record.Inner{
			{PartitionKey: "another", Data: []byte(`{"pk":"dropped"}`)},
			{PartitionKey: "key", Data: []byte(Gzip(documents[0] + documents[1]))},
			{PartitionKey: "key", Data: []byte(documents[2])},
			{PartitionKey: "key", Data: []byte(documents[3] + documents[4])},
		}}
		at := b.Put("key", string(aggregate.Encode()))[0].Position
		var batch []record.Record
		for _, inner := range aggregate.Records[1:] {
			batch = append(batch, record.Record{Position: at, PartitionKey: inner.PartitionKey, Data: inner.Data})
		}
		for _, delivered := range [][]record.Record{batch[:2], batch[:2], batch[2:], batch} {
			Equal(t, "the batch is taken", deliverByFanOut(b, true, delivered), true)
		}
		wantEachOnce(b)
	})
}
