package consumer_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
)

// countedPlans counts the documents that a transform decodes.
type countedPlans struct {
	transform.Transform
	plans atomic.Int64
}

func (c *countedPlans) Plan(d record.Document) transform.Plan {
	c.plans.Add(1)
	return c.Transform.Plan(d)
}

// invokeWithSlowMark gives a cold worker an event whose mark takes a while to read. It returns how many documents were decoded
// by the time that the mark came, and how many in all.
func invokeWithSlowMark(b *Bed, records []record.Record) (early, all int) {
	b.T.Helper()
	b.Restart()
	counted := &countedPlans{Transform: b.Worker.Appliers.Transform}
	b.Worker.Appliers.Transform = counted
	var reads atomic.Int64
	b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
		if call.Operation == "GetItem" && reads.Add(1) == 1 {
			time.Sleep(5 * time.Millisecond)
			early = int(counted.plans.Load())
		}
		return front.Fault{}
	}})
	Equal(b.T, "records checkpointed", emulator.Invoke(b.T.Context(), b.Worker.Handle, records, time.Minute), len(records))
	return early, int(counted.plans.Load())
}

func TestDocumentsAreDecodedOnceWhileTheMarkIsRead(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		documents := Many(6, good)
		early, all := invokeWithSlowMark(b, b.Records(documents[0], strings.Join(documents[1:5], "\n"), documents[5]))
		Equal(t, "decoded early, and in all", []int{early, all}, []int{6, 6})
		b.WantItems(documents...)
	})
}

func TestHeadStartTakesLittleMemory(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		large := Many(60, `{"jobId":"j","pk":"%d","sk":"s","text":"`+strings.Repeat("x", 300_000)+`"}`)
		for _, records := range [][]record.Record{b.Records(large...), b.Records(Gzip(strings.Join(large[:15], "\n")), large[15])} {
			if early, all := invokeWithSlowMark(b, records); early == 0 || early >= all {
				t.Errorf("%d of %d large documents were decoded early", early, all)
			}
		}
		b.WantCounts("j", 76, 0)
	})
}

func TestDocumentsThatWereDecodedEarlyAreSkippedIfTheyAreSettled(t *testing.T) {
	Virtual(t, Options{Pipeline: counts}, func(t *testing.T, b *Bed) {
		records := b.Records(amount("a", "1"), amount("a", "10")+"\nnot JSON\n"+amount("a", "100"), amount("a", "1000"))
		b.Fail(Operation("SendMessageBatch"), front.Fault{Code: front.Denied})
		Equal(t, "handed back, from the middle of a record", b.Process(records).HandedBack, 2)
		invokeWithSlowMark(b, records)
		b.WantItems(total("a", "1111"), total("all", "4"))
		b.WantLetters("invalid")
	})
}

func TestDocumentsOfARecreatedStreamGetItsGenerationThoughTheyWereDecodedEarly(t *testing.T) {
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"jobId":"j","n":1,"pk":"a","sk":"s"}`)
		time.Sleep(time.Minute)
		fresh := b.Records(`{"jobId":"j","n":2,"pk":"a","sk":"s"}`)
		fresh[0].Position.Sequence = "1"
		invokeWithSlowMark(b, fresh)
		b.WantItems(string(fresh[0].Data))
		b.WantCounts("j", 2, 0)
	})
}

func TestMarkIsReadOnceForEachShardOfAnEventUnlessTheEarlyReadFails(t *testing.T) {
	for failures, want := range []int64{2, 3} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			records := b.Records(Many(3, good)...)
			onShard(records[2:], 1)
			reads := b.FailFirst(int64(failures), Operation("GetItem"), serverError)
			for range 2 {
				Equal(t, "records checkpointed", emulator.Invoke(t.Context(), b.Worker.Handle, records, time.Minute), 3)
			}
			Equal(t, "reads, with the two of the redelivery", reads.Load(), want+2)
			b.WantCounts("j", 3, 0)
		})
	}
}
