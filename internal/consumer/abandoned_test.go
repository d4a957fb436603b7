package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// These tests are about a batch that is partly settled when Lambda gives up on it.

func redriveAbandoned(b *Bed, records []record.Record) redrive.Result {
	Check(b.T, emulator.Abandon(b.T.Context(), b.Deployment, records))
	return Must(b.Redrive(redrive.Redrive{}))(b.T)
}

func TestRedriveSkipsWhatTheShardsMarkCoversInsideItsBatch(t *testing.T) {
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		records := b.Records(Many(3, good)...)
		b.Process(records[:2])
		redriveAbandoned(b, records)
		b.WantCounts("j", 3, 0)
	})
}

func TestShardWithCountersRemembersACommitThatHadNoUpdate(t *testing.T) {
	const pipeline = `routes: [{when: {to: a}, writes: [` + adds + `]}, {writes: [{}]}]`
	Virtual(t, Options{Pipeline: pipeline}, func(_ *testing.T, b *Bed) {
		records := b.Records(fmt.Sprintf(good, 1), amount("a", "1"))
		b.Process(records[:1])
		b.Deliver(fmt.Sprintf(good, 2))
		redriveAbandoned(b, records)
		b.WantCounts("j", 3, 0)
	})
}

// This is what the span in each commit of transactions pays for.
func TestRedriveDoesNotRepeatATransactionThatTheShardHasMovedPast(t *testing.T) {
	const pipeline = `{write: merge, pick: [pk, sk], append: {log: "{n}"}}`
	Virtual(t, Options{Pipeline: pipeline}, func(_ *testing.T, b *Bed) {
		records := b.Records(`{"pk":"a","sk":"s","n":1}`, `{"pk":"b","sk":"s","n":2}`)
		b.Process(records[:1])
		b.Deliver(`{"pk":"c","sk":"s","n":3}`)
		redriveAbandoned(b, records)
		b.WantItems(`{"log":[1],"pk":"a","sk":"s"}`, `{"log":[2],"pk":"b","sk":"s"}`, `{"log":[3],"pk":"c","sk":"s"}`)
		b.WantCounts(record.Unassigned, 3, 0)
	})
}

func TestGoCodeRemembersItsCommitsOnlyOnceItMayHaveCounters(t *testing.T) {
	code := &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		w := change.Write{Fields: item.Item{"pk": item.String(string(d.Data)), "sk": item.String("s")}}
		switch {
		case bytes.Contains(d.Data, []byte("fail")):
			return nil, errors.New("refused")
		case bytes.Contains(d.Data, []byte("add")):
			w.Op, w.Add = change.Update, item.Item{"n": item.Number("1")}
		}
		return []change.Write{w}, nil
	}}
	Virtual(t, Options{Code: code}, func(t *testing.T, b *Bed) {
		spans := b.Fail(func(call front.Call) bool { return bytes.Contains(call.Body, []byte("spans#")) }, front.Fault{})
		var stored []int64
		for _, op := range []string{"put", "fail", "put", "add", "put"} {
			b.Deliver(`{"op":"` + op + `"}`)
			stored = append(stored, spans.Swap(0))
		}
		Equal(t, "the spans that each delivery stored", stored, []int64{0, 1, 0, 1, 1})
	})
}

func TestBatchFromTheBucketWarnsOfAWriteThatMayBeWrong(t *testing.T) {
	Virtual(t, Options{Pipeline: "version: v\nif: exists"}, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"a","sk":"s","v":1}`)
		result := redriveAbandoned(b, b.Records(`{"pk":"a","sk":"s","v":2}`))
		Contains(t, strings.Join(result.Warnings, ""), "the item may have been created only after it")
	})
}

func TestBatchOfARecreatedStreamIsRedrivenAfterTheOldStreamsWrites(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"n":1,"pk":"a","sk":"s"}`)
		time.Sleep(2 * time.Minute)
		records := b.Records(`{"n":2,"pk":"a","sk":"s"}`)
		records[0].Position.Sequence = "7"
		Equal(t, "batches redriven", redriveAbandoned(b, records).Batches.Redriven, 1)
		b.WantItems(`{"n":2,"pk":"a","sk":"s"}`)
	})
}
