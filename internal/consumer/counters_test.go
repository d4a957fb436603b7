package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	adds = `{write: update, set: {pk: "{to}", sk: s}, add: {sum: "{n}"}}`
	// counts adds to one counter, and counts in a second.
	counts = `routes: [{writes: [` + adds + `, {write: update, set: {pk: all, sk: s}, add: {sum: 1}}]}]` + "\n"
)

func amount(to, n string) string { return fmt.Sprintf(`{"jobId":"j","to":%q,"n":%s}`, to, n) }

func total(to, sum string) string { return fmt.Sprintf(`{"pk":%q,"sk":"s","sum":%s}`, to, sum) }

func onShard(records []record.Record, shard int) []record.Record {
	for i := range records {
		records[i].Position.Shard = fmt.Sprint("shard-", shard)
	}
	return records
}

func TestCountersAreExactAndCostOneWriteAnItem(t *testing.T) {
	const pipeline = `write: update
set: {pk: a, sk: s, note: "{note}"}
add: {sum: "{n}"}
max: {high: "{n}", last: "{at}"}
min: {low: "{n}"}
union: {tags: "{tag}"}`
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"n":0.1,"at":"b","tag":"x","note":1}`, `{"n":0.2,"tag":["y","x"],"note":2}`, `{"n":null,"at":"a"}`,
			`{"n":-12345678901234567890123456789012345.5}`, `{"n":"7"}`)
		Equal(t, "writes", b.Usage(b.Table).Writes, 1)
		b.Deliver(`{"n":10,"at":"c"}`)
		b.WantItems(`{"high":10,"last":"c","low":-12345678901234567890123456789012345.5,"note":2,` +
			`"pk":"a","sk":"s","sum":-12345678901234567890123456789012335.2,"tags":["x","y"]}`)
		b.WantLetters("invalid: sum, from field n, is a string, and add needs a number")
	})
}

func TestKillAtAnyCallThenOtherBoundaries(t *testing.T) {
	for killAt, ended := int64(1), false; !ended; killAt++ {
		Virtual(t, Options{Pipeline: counts}, func(t *testing.T, b *Bed) {
			b.Store(total("text", `"x"`))
			records := b.Records(amount("a", "1"), amount("text", "2"), amount("a", "4"), amount("text", "8"), amount("a", "16"))
			var calls atomic.Int64
			b.Set(front.Conditions{Script: func(context.Context, front.Call) (fault front.Fault) {
				if call := calls.Add(1); call >= killAt {
					fault = front.Fault{Code: front.Denied, Applied: call == killAt}
				}
				return fault
			}})
			ended = b.Process(records[:4]).HandedBack == 0
			b.Calm()
			for batch := range slices.Chunk(records, 2) {
				b.Restart()
				Check(t, b.Process(batch).Cause)
			}
			b.WantCounts("j", 3, 2)
			b.WantLetters("rejected: the counter's update was refused: field sum is stored as a string", "rejected")

			b.Store(total("text", "0"))
			Must(b.Redrive(redrive.Redrive{}))(t)
			b.WantItems(total("a", "21"), total("all", "5"), total("text", "10"))
			b.WantCounts("j", 5, 0)
		})
	}
}

func TestTotalIsRoundedToFit38Digits(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(_ *testing.T, b *Bed) {
		b.Deliver(amount("a", "5.551115123125783e-17"), amount("a", "999999"))
		b.WantItems(total("a", "999999.00000000000000005551115123125783"))
		b.Deliver(amount("a", "1"))
		b.WantItems(total("a", "1000000.0000000000000000555111512312578"))
		b.Deliver(amount("a", "1e30"), amount("a", "1e-30"), amount("a", "5"))
		b.WantItems(total("a", "1000000000000000000000001000005"))
		b.WantCounts("j", 6, 0)
	})
}

func TestTotalThatNoRoundingCanFitBlamesTheStoredValue(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(_ *testing.T, b *Bed) {
		b.Deliver(amount("a", "1e40"))
		b.Deliver(amount("a", "1"), amount("b", "1"))
		b.WantItems(total("a", "1"+strings.Repeat("0", 40)), total("b", "1"))
		b.WantLetters("more than 38 digits before the point; the stored item is the cause")
	})
}

func TestSumThatIsNotLateCostsOneCallAndNoRead(t *testing.T) {
	const routes = `routes: [{when: {op: delete}, writes: [{write: delete}]}, {writes: [{write: update, set: {pk: t, sk: s}, add: {n: 1}}]}]`
	Virtual(t, Options{Pipeline: routes}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"pk":"t","sk":"s","op":"delete"}`, `{}`)
		reads := b.FailFirst(0, Operation("GetItem"), front.Fault{})
		before := b.Usage(b.Table).Writes
		summary := b.Deliver(`{}`, `{}`)
		Equal(t, "documents finished, writes, and reads with the mark's",
			[]int{summary.Finished(), b.Usage(b.Table).Writes - before, int(reads.Load())}, []int{2, 1, 1})
	})
}

func TestHundredShardsFeedOneItemAndAreForgottenInTime(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: 5 * time.Millisecond, Table: b.Table, PartitionUnits: 1000})
		var running sync.WaitGroup
		for shard := range 100 {
			records := onShard(b.Records(amount("a", "1"), amount("a", "2")), shard)
			running.Go(func() { Equal(t, "handed back", b.Process(records).HandedBack+b.Process(records).HandedBack, 0) })
		}
		running.Wait()
		b.WantItems(total("a", "300"))
		stored := func() item.Item { return Must(emulator.Items(t.Context(), b.Deployment))(t)[0] }
		Equal(t, "the item's bytes", Must(item.Measure(stored(), 0))(t)/100, 29)

		// One shard is left owing, so its number must stay.
		owing := onShard(b.Records(amount("a", "4")), 0)
		b.FailFirst(1, b.Writes, front.Fault{Code: front.Denied, Applied: true})
		b.Process(owing)
		time.Sleep(25 * time.Hour)
		for range 2 {
			b.Deliver(amount("a", "0"))
		}
		Equal(t, "attributes: the key, the sum, two flags, the names of counters, and two numbers", len(stored()), 8)
		Check(t, b.Process(owing).Cause)
		b.WantItems(total("a", "304"))
	})
}

func TestDebtTooLargeForAnInvocationIsPaidOverSeveral(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, TableUnits: 8})
		summaries := b.DeliverUntilSettled(Many(600, amount("%d", "1"))...)
		Equal(t, "several deliveries, and the items", []any{len(summaries) > 1, len(b.Items())}, []any{true, 600})
		b.WantCounts("j", 600, 0)
	})
}

func TestPutOrDeleteOfACountersItemIsRefused(t *testing.T) {
	const pipeline = `routes:
- {when: {op: put}, writes: [{}]}
- {when: {op: delete}, writes: [{write: delete}]}
- {when: {op: merge}, writes: [{write: merge, pick: [pk, sk, m]}]}
- {writes: [` + adds + `]}`
	documents := []string{
		`{"op":"put","pk":"a","sk":"s"}`, amount("a", "1"), `{"op":"put","pk":"a","sk":"s","x":1}`,
		`{"op":"merge","pk":"a","sk":"s","m":1}`, amount("a", "2"), `{"op":"delete","pk":"a","sk":"s"}`,
	}
	for _, size := range []int{1, 6} {
		Virtual(t, Options{Pipeline: pipeline}, func(_ *testing.T, b *Bed) {
			for batch := range slices.Chunk(documents, size) {
				b.Deliver(batch...)
			}
			b.WantItems(`{"m":1,"op":"put","pk":"a","sk":"s","sum":3}`)
			b.WantLetters("the item holds counters", "the item holds counters")
		})
	}
}

func TestRedriveOfAnAbandonedBatchKnowsWhatWasAdded(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(t *testing.T, b *Bed) {
		records := b.Records(amount("a", "1"), amount("a", "2"), amount("a", "4"))
		b.Process(records[:2])
		b.Deliver(amount("a", "8"))
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		Must(b.Redrive(redrive.Redrive{}))(t)
		b.WantItems(total("a", "15"))
		b.WantCounts("j", 4, 0)

		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(amount("a", "16"))))
		time.Sleep(29 * 24 * time.Hour)
		result := Must(b.Redrive(redrive.Redrive{}))(t)
		Contains(t, strings.Join(result.Warnings, ""), "may have forgotten which of its counter updates")
		b.WantItems(total("a", "15"))
	})
}

func TestMendedDocumentThatIsPartlyAddedIsNotGuessedAt(t *testing.T) {
	Virtual(t, Options{Pipeline: counts}, func(t *testing.T, b *Bed) {
		b.Store(total("text", `"x"`))
		b.Deliver(amount("text", "1"), amount("a", `"2"`))
		var export []string
		for _, letter := range b.Letters() {
			export = append(export, strings.NewReplacer(`"to":"text"`, `"to":"a"`, `"n":"2"`, `"n":2`).Replace(string(Must(letter.Editable())(t))))
		}
		for range 2 {
			Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{Mended: Lines(export...)}))(t).StillFailing, 1)
		}
		b.WantItems(total("a", "2"), total("all", "2"), total("text", `"x"`))
	})
}

const dedupes = `{write: update, set: {pk: a, sk: s}, add: {sum: "{n}"}, dedupe: {by: id, for: 1h}}`

func TestProducersRepeatsAreSkippedOnAnyShard(t *testing.T) {
	Virtual(t, Options{Pipeline: dedupes}, func(t *testing.T, b *Bed) {
		first := b.Records(`{"id":"x","n":1}`, `{"id":"x","n":1}`, `{"id":"y","n":2}`, `{"id":"x","n":1,"try":2}`)
		b.FailFirst(1, b.Commits, front.Fault{Code: front.Denied})
		b.Process(first)
		b.Calm()
		Equal(t, "outcomes of the redelivery", b.Process(first).Outcomes, map[change.Outcome]int{change.Written: 2, change.Skipped: 2})

		calls := b.FailFirst(0, func(call front.Call) bool { return strings.Contains(string(call.Body), "claim#") }, front.Fault{})
		b.Process(onShard(b.Records(`{"id":"y","n":2}`), 1))
		Equal(t, "calls for one claim", calls.Load(), 1)
		b.WantItems(total("a", "3"))

		time.Sleep(time.Hour)
		b.Deliver(`{"id":"x","n":4}`)
		b.WantItems(total("a", "7"))
	})
}

func TestCorrectedCopyOfAFailureIsNoRepeat(t *testing.T) {
	documents := []string{
		`{"id":"x","n":"poison","pk":"a","sk":"s"}`, `{"id":"x","n":2,"pk":"a","sk":"s"}`, `{"id":"x","n":3,"pk":"a","sk":"s"}`,
	}
	for _, size := range []int{1, 3} {
		Virtual(t, Options{Pipeline: "dedupe: {by: id}"}, func(t *testing.T, b *Bed) {
			b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
			for batch := range slices.Chunk(documents, size) {
				b.Deliver(batch...)
			}
			b.Calm()
			Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{}))(t).Redriven, 1)
			b.WantItems(documents[1])
		})
	}
}

func TestItemKeepsTheNumberOfAnOldDebtThatWasPaidJustNow(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(t *testing.T, b *Bed) {
		owing := onShard(b.Records(amount("a", "1")), 1)
		b.Fail(b.Writes, front.Fault{Code: front.Denied})
		b.Process(owing)
		b.Calm()
		time.Sleep(48 * time.Hour)
		Check(t, b.Process(owing).Cause)
		attributes := func() int {
			b.Deliver(amount("a", "1"))
			return len(Must(emulator.Items(t.Context(), b.Deployment))(t)[0])
		}
		withBothNumbers := attributes()
		time.Sleep(25 * time.Hour)
		Equal(t, "attributes a day later, when no request can still be on its way", attributes(), withBothNumbers-1)
	})
}

func TestRedeliveredWriteIsNotRefusedForCountersThatCameAfterIt(t *testing.T) {
	const pipeline = `routes:
- {when: {op: put}, writes: [{omit: [op, jobId]}]}
- {when: {op: delete}, writes: [{write: delete}]}
- {when: {op: add}, writes: [{write: update, set: {pk: a, sk: s}, add: {n: 1}}]}`
	for op, want := range map[string]string{"put": `{"n":1,"name":"x","pk":"a","sk":"s"}`, "delete": `{"n":1,"pk":"a","sk":"s"}`} {
		for _, fromBucket := range []bool{false, true} {
			Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
				b.Deliver("not JSON") // The shard's first delivery makes a commit of its own.
				write, add := b.Records(`{"op":"`+op+`","jobId":"j","pk":"a","sk":"s","name":"x"}`), b.Records(`{"op":"add","jobId":"j"}`)
				b.Fail(b.Commits, front.Fault{Code: front.Denied})
				Equal(t, "handed back", b.Process(write).HandedBack, 1)
				b.Calm()
				add[0].Position.Shard = "another"
				Check(t, b.Process(add).Cause)
				if fromBucket {
					Check(t, b.Worker.ProcessAbandoned(t.Context(), write, consumer.Abandoned{Name: "batch"}).Cause)
				} else {
					Check(t, b.Process(write).Cause)
				}
				b.WantItems(want)
				b.WantCounts("j", 2, 0)
			})
		}
	}
}

func TestDocumentWhoseOnlySumIsRefusedGivesWayToACorrection(t *testing.T) {
	Virtual(t, Options{Pipeline: "dedupe: {by: n}\nroutes: [{writes: [" + adds + "]}]"}, func(_ *testing.T, b *Bed) {
		b.Store(total("text", `"x"`))
		b.Deliver(amount("text", "1"))
		b.Deliver(amount("a", "1"))
		b.WantItems(total("a", "1"), total("text", `"x"`))
	})
}

func TestRefusedSumThatStartsInTheMiddleOfARecordGetsItsLetter(t *testing.T) {
	Virtual(t, Options{Pipeline: adds}, func(_ *testing.T, b *Bed) {
		b.Store(total("text", `"x"`))
		b.Worker.WindowDocuments = 1
		b.Deliver(amount("a", "1") + "\n" + amount("text", "1"))
		b.WantLetters("the counter's update was refused")
		b.WantCounts("j", 1, 1)
	})
}
