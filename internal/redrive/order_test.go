package redrive_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const merges = NoHold + "write: merge\n"

// whyNot runs a redrive, and returns the errors of what still fails.
func whyNot(b *Bed, pass redrive.Redrive) (errors string) {
	pass.Failing = func(f jobstatus.Failure) { errors += f.Error + "\n" }
	run(b, pass)
	return errors
}

func TestQueueAndBucketAreAppliedTogetherByPosition(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1,"b":1,"c":1`))
		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(doc(`"b":2,"c":2`))))
		exhaust(b, doc(`"c":3`))
		Equal(t, "remains", run(b, redrive.Redrive{}).Remains(), false)
		b.WantItems(doc(`"a":1,"b":2,"c":3`))
	})
}

func TestNoMergeIsAppliedWhileLettersAreUnseen(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`))
		time.Sleep(time.Second)
		received := Must(b.Queue().ReceiveAll(t.Context(), nil))(t)
		exhaust(b, doc(`"a":2`))
		Contains(t, whyNot(b, redrive.Redrive{}), "would have to go first, and part of the dead-letter queue could not be read")
		b.WantItems()
		Check(t, received.Release(t.Context()))
		time.Sleep(time.Second)
		run(b, redrive.Redrive{})
		b.WantItems(doc(`"a":2`))
	})
}

func TestPassedMergeIsAppliedWhereThatIsExact(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1,"b":1,"same":1`), doc(`"a":2`))
		b.Deliver(doc(`"c":3,"same":1`))
		Equal(t, "still failing", whyNot(b, redrive.Redrive{}), "")
		b.WantItems(`{"a":2,"b":1,"c":3,"jobId":"j","pk":"a","same":1,"sk":"s"}`)
	})
}

func TestPassedMergeThatDiffersWaitsForTheOperator(t *testing.T) {
	for choice, want := range map[change.OnConflict]string{change.Keep: `"a":"new","b":1`, change.Overwrite: `"a":"old","b":1`} {
		Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":"old","b":1`))
			b.Deliver(doc(`"a":"new"`))
			Contains(t, whyNot(b, redrive.Redrive{}), `they differ in a (stored "new", here "old")`)
			b.WantItems(doc(`"a":"new"`))
			run(b, redrive.Redrive{OnConflict: choice})
			b.WantItems(doc(want))
			b.WantCounts("j", 2, 0)
		})
	}
}

func TestLateWritesFindTheirPlaceAmongPutsAndMerges(t *testing.T) {
	const mixes = NoHold + "routes: [{when: {op: put}, writes: [{omit: [op]}]}, {writes: [{write: merge}]}]"
	put := func(fields string) string { return doc(fields + `,"op":"put"`) }
	for _, test := range []struct {
		failed string
		later  []string
		want   string
	}{
		{doc(`"a":1`), []string{put(`"b":2`), doc(`"c":3`)}, `"b":2,"c":3`},
		{put(`"a":1,"b":1`), []string{doc(`"b":2,"c":2`)}, `"a":1,"b":2,"c":2`},
		{put(`"a":1`), []string{put(`"b":2`), doc(`"c":3`)}, `"b":2,"c":3`},
	} {
		Virtual(t, Options{Pipeline: mixes}, func(t *testing.T, b *Bed) {
			exhaust(b, test.failed)
			for _, later := range test.later {
				b.Deliver(later)
			}
			Equal(t, "still failing", whyNot(b, redrive.Redrive{}), "")
			b.WantItems(doc(test.want))
		})
	}
}

func TestDeleteThatALaterPutStandsForFailsWithItsTombstone(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold + deletes}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"op":"delete"`))
		b.Deliver(doc(`"a":1`))
		b.Fail(func(call front.Call) bool {
			return call.Operation == "PutItem" && strings.Contains(string(call.Body), "_sluiceSeq")
		}, front.Fault{Code: front.ServerError})
		Equal(t, "redriven without its tombstone", run(b, redrive.Redrive{}).Redriven, 0)
		b.Calm()
		Equal(t, "redriven with it", run(b, redrive.Redrive{}).Redriven, 1)
		b.WantItems(doc(`"a":1`))
	})
}

func TestRedriveAppliesOnlyTheWritesThatAreOwed(t *testing.T) {
	const three = `routes: [{writes: [{write: merge, set: {sk: "1"}}, {set: {sk: "2"}}, {set: {sk: "3"}}]}]`
	Virtual(t, Options{Pipeline: NoHold + three}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith(`"3"`), front.Fault{Code: front.ServerError})
		b.Deliver(doc(`"a":1`))
		b.Calm()
		Equal(t, "the letter's format", b.WantLetters("exhausted")[0].Format, 2)
		before := b.Usage(b.Table).Writes
		run(b, redrive.Redrive{})
		Equal(t, "items, and the redrive's writes", []int{len(b.Items()), b.Usage(b.Table).Writes - before}, []int{3, 1})
		b.WantCounts("j", 1, 0)
	})
}

func TestAbandonedBatchCountsARepeatedPutOnce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		put := Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: 1}, Many(10, many)...)
		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(put)))
		b.Deliver(put)
		run(b, redrive.Redrive{})
		b.WantCounts("j", 10, 0)
	})
}

func TestUnreadableObjectStopsNoOther(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		first := b.Records(doc(`"a":1`))
		Check(t, emulator.Abandon(t.Context(), b.Deployment, first))
		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(fmt.Sprintf(many, 1))))
		b.Fail(func(call front.Call) bool { return strings.HasSuffix(call.Path, first[0].Position.Sequence) }, front.Fault{Code: "AccessDenied"})
		Equal(t, "batches", run(b, redrive.Redrive{}).Batches, redrive.Batches{Redriven: 1, Records: 1, Left: 1})
	})
}

func TestOnlyAPipelineThatDeletesNeedsTransactions(t *testing.T) {
	for pipeline, want := range map[string]int64{NoHold: 0, NoHold + deletes: 1} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			transactions := b.FailFirst(0, b.WritesInTransaction, front.Fault{})
			run(b, redrive.Redrive{})
			Equal(t, "transactions", transactions.Load(), want)
		})
	}
}

func TestFailureOlderThanItsTombstonesIsRefused(t *testing.T) {
	for pipeline, refused := range map[string]bool{NoHold: false, NoHold + deletes: true} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			export := Must(b.Letters()[0].Editable())(t)
			time.Sleep(61 * 24 * time.Hour)
			Equal(t, "refused", strings.Contains(whyNot(b, redrive.Redrive{Mended: Lines(string(export))}), "more than 60 days ago"), refused)
			Equal(t, "nothing written", len(b.Items()) == 0, refused)
		})
	}
}

func TestUncountedLetterOfAnAbandonedBatchLeavesAnIdleShardsQueue(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold}, func(t *testing.T, b *Bed) {
		records := b.Records(`{"jobId":"j","pk":"a","sk":"s"}`)
		b.Fail(func(call front.Call) bool { return b.Writes(call) || b.Commits(call) }, front.Fault{Code: front.ServerError})
		Equal(t, "handed back", b.Process(records).HandedBack, 1)
		b.Calm()
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		Equal(t, "not counted before the redrive", Must(b.Redrive(redrive.Redrive{}))(t).NotCounted, 1)
		time.Sleep(time.Second)
		Equal(t, "anything remains after it", Must(b.Redrive(redrive.Redrive{}))(t).Remains(), false)
		b.WantCounts("j", 1, 0)
	})
}

func TestDeleteBetweenALateMergeAndALaterOneIsNotTakenForSuperseded(t *testing.T) {
	const mixing = `routes:
- {when: {op: put}, writes: [{write: put}]}
- {when: {op: delete}, writes: [{write: delete}]}
- {writes: [{write: merge}]}`
	Virtual(t, Options{Pipeline: mixing}, func(t *testing.T, b *Bed) {
		parent := b.Records(`{"old":1,"pk":"a","sk":"s"}`, `{"op":"delete","pk":"a","sk":"s"}`)
		time.Sleep(time.Second)
		child := b.Records(`{"new":1,"pk":"a","sk":"s"}`)
		child[0].Position.Shard = "shardId-000000000001"
		Check(t, b.Process(child).Cause)
		Check(t, b.Process(parent[:1]).Cause)
		Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{}))(t).Redriven, 1)
		Check(t, b.Process(parent[1:]).Cause)
		b.WantLetters("rejected: this delete was not applied")
	})
}

func TestLateConditionalMergeFindsTheItemOnlyIfAnEarlierLetterCreatesIt(t *testing.T) {
	const routes = NoHold + `routes:
- {when: {op: put}, writes: [{write: put}]}
- {when: {b: 1}, writes: [{write: merge, if: exists}]}
- {writes: [{write: merge}]}`
	for want, letters := range map[string][]string{`"c":1`: {doc(`"b":1`)}, `"a":1,"b":1,"c":1`: {doc(`"a":1`), doc(`"b":1`)}} {
		Virtual(t, Options{Pipeline: routes}, func(t *testing.T, b *Bed) {
			exhaust(b, letters...)
			b.Deliver(doc(`"c":1`))
			Equal(t, "warnings", run(b, redrive.Redrive{}).Warnings, nil)
			b.WantItems(doc(want))
			b.WantLetters()
		})
	}
}
