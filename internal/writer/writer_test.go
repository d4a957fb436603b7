package writer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/writer"
)

func TestRecordsForOneItemCostOneWrite(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		summary := b.Deliver(Many(50, doc(`"n":%d`))...)
		Equal(t, "outcomes", summary.Outcomes, map[change.Outcome]int{change.Written: 1, change.Superseded: 49})
		Equal(t, "writes", b.Usage(b.Table).Writes, 1)
		b.WantItems(doc(`"n":49`))
	})
}

func TestRefusedLastRecordFallsBackOnTheOneBefore(t *testing.T) {
	for _, pipeline := range []string{"", "guard: false"} {
		Virtual(t, Options{Pipeline: pipeline}, func(_ *testing.T, b *Bed) {
			b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
			b.Deliver(doc(`"n":1`), doc(`"n":2`), doc(`"n":"poison"`))
			b.WantItems(doc(`"n":2`))
			b.WantLetters("rejected: DynamoDB PutItem: ValidationException")
		})
	}
}

func TestExhaustedWriteLosesNoRecordThatItCovers(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold}, func(t *testing.T, b *Bed) {
		calls := b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		b.Deliver(doc(`"n":1`), doc(`"n":2`))
		letters := b.WantLetters("exhausted", "exhausted")
		Equal(t, "attempts and calls", []int{letters[1].Attempts, int(calls.Load())}, []int{8, 8})
	})
}

func TestKeysCompareAsDynamoDBComparesThem(t *testing.T) {
	Virtual(t, Options{Schema: item.Schema{Key: []item.KeyAttribute{{Name: "id", Type: "N"}}}}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"id":1,"n":1}`, `{"id":1.0,"n":2}`, `{"id":"10e-1","n":3}`)
		b.WantItems(`{"id":1,"n":3}`)
		Equal(t, "writes", b.Usage(b.Table).Writes, 1)
	})
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"pk":"a#b","sk":"c"}`, `{"pk":"a","sk":"b#c"}`)
		b.WantItems(`{"pk":"a","sk":"b#c"}`, `{"pk":"a#b","sk":"c"}`)
	})
}

func TestUnguardedWritesGoInBatches(t *testing.T) {
	Virtual(t, Options{Pipeline: "guard: false"}, func(t *testing.T, b *Bed) {
		calls := b.FailFirst(0, b.Writes, front.Fault{})
		b.Deliver(append(Many(100, `{"pk":"%d","sk":"s"}`), Many(100, `{"pk":"%d","sk":"s","z":1}`)...)...)
		Equal(t, "calls and writes", []int{int(calls.Load()), b.Usage(b.Table).Writes}, []int{4, 100})
		Equal(t, "the first item", b.Items()[0], `{"pk":"0","sk":"s","z":1}`)
	})
}

func TestOneRefusedItemDoesNotTakeItsNeighbours(t *testing.T) {
	Virtual(t, Options{Pipeline: "guard: false"}, func(_ *testing.T, b *Bed) {
		b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
		b.Deliver(append(Many(24, `{"pk":"%d","sk":"s"}`), doc(`"n":"poison"`))...)
		b.WantCounts(record.Unassigned, 24, 1)
	})
}

func TestMergesCoalesceFieldByField(t *testing.T) {
	Virtual(t, Options{Pipeline: "write: merge\ndelete_when: {op: delete}"}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"a":1,"b":1`), doc(`"b":2`), doc(`"c":null`))
		b.WantItems(doc(`"a":1,"b":2,"c":null`))
		Equal(t, "writes", b.Usage(b.Table).Writes, 1)
		b.Deliver(doc(`"d":1`), doc(`"op":"delete"`), doc(`"e":1`))
		b.WantItems(doc(`"e":1`))
	})
}

func TestMergesTooWideForOneUpdateAreSplit(t *testing.T) {
	Virtual(t, Options{Pipeline: "write: merge"}, func(t *testing.T, b *Bed) {
		b.Deliver(Many(900, doc(`"f%d":1`))...)
		Equal(t, "fields", strings.Count(b.Items()[0], `"f`), 900)
		Equal(t, "writes", b.Usage(b.Table).Writes, 3)
	})
}

func TestMergeFromAnotherShardThatComesLateIsADeadLetter(t *testing.T) {
	Virtual(t, Options{Pipeline: "write: merge"}, func(_ *testing.T, b *Bed) {
		early := b.Records(doc(`"a":1`))
		early[0].Position.Shard = "shardId-000000000001"
		time.Sleep(time.Second)
		b.Deliver(doc(`"b":1`))
		b.Process(early)
		b.WantItems(doc(`"b":1`))
		b.WantLetters("rejected: this merge was not applied")
	})
}

func TestHighestVersionWinsInAnyOrder(t *testing.T) {
	for _, versions := range [][2]string{
		{`9`, `10`}, {`-2`, `-1.5`}, {`"9"`, `10`}, {`9007199254740992`, `9007199254740993`},
		{`"2026-01-01T12:00:00+02:00"`, `"2026-01-01T11:00:00Z"`}, {`"2026-01-01T00:00:00Z"`, `"2026-01-01T00:00:00.000000001Z"`},
		{`"2026-01-01T00:00:00.12Z"`, `"2026-01-01 00:00:00.9"`},
	} {
		Virtual(t, Options{Pipeline: "version: at"}, func(_ *testing.T, b *Bed) {
			low, high := doc(`"at":`+versions[0]), doc(`"at":`+versions[1])
			b.Deliver(high, low)
			b.Deliver(low)
			b.WantItems(high)
		})
	}
}

func TestOlderVersionDoesNotOutliveADelete(t *testing.T) {
	Virtual(t, Options{Pipeline: "version: at\ndelete_when: {op: delete}"}, func(_ *testing.T, b *Bed) {
		b.Deliver(doc(`"at":5,"op":"delete"`))
		b.Deliver(doc(`"at":4`))
		b.WantItems()
		b.Deliver(doc(`"at":6`))
		b.WantItems(doc(`"at":6`))
	})
}

func TestBatchCutShortHasFinishedItsOldestRecords(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: 500 * time.Millisecond})
		summary := b.ProcessWithin(5*time.Second, b.Records(Many(2000, `{"pk":"%d","sk":"s"}`)...))
		// Of the 3.75 s for work, three calls come before the writes. That leaves time for four waves.
		Equal(t, fmt.Sprint("handed back, for ", summary.Cause), summary.HandedBack, 2000-4*writer.MaxCalls)
		b.Calm()
		b.WantLetters()
	})
}

func TestWriteThatNeedsItsItemIsSkippedWithoutIt(t *testing.T) {
	const routes = `routes:
- {when: {op: new}, writes: [{omit: [op]}]}
- {when: {op: gone}, writes: [{write: delete}]}
- {writes: [{write: merge, if: exists}]}`
	documents := []string{doc(`"a":1`), doc(`"b":2,"op":"new"`), doc(`"c":3`), `{"op":"gone","pk":"x","sk":"y"}`, `{"pk":"x","sk":"y"}`}
	Virtual(t, Options{Pipeline: routes}, func(t *testing.T, b *Bed) {
		first, rest := b.Deliver(documents[0]), b.Deliver(documents[1:]...)
		Equal(t, "skipped and missed",
			[]int{first.Outcomes[change.Skipped], first.Missed, rest.Outcomes[change.Skipped], rest.Missed}, []int{1, 1, 1, 1})
		b.WantItems(doc(`"b":2,"c":3`))
	})
}
