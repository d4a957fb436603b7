package redrive_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

// These tests are about a redrive that finds a shard's own debt open.

const counted = NoHold + `routes:
- {when: {op: add}, writes: [{write: update, set: {pk: a, sk: s, last: "{last}"}, add: {n: 1}}]}
- {when: {op: count}, writes: [{write: update, set: {pk: a, sk: s}, add: {n: 1}}]}
- {when: {op: reset}, writes: [{write: update, set: {pk: a, sk: s, n: 0}, add: {resets: 1}}]}
- {when: {op: put}, writes: [{omit: [op, jobId]}]}
- {when: {op: merge}, writes: [{write: merge, omit: [op, jobId]}]}
- {when: {op: ship}, writes: [{write: merge, if: exists, omit: [op, jobId]}]}
- {when: {op: delete}, writes: [{write: delete}]}
`

var count, reset = doc(`"op":"count"`), doc(`"op":"reset"`)

func sums(b *Bed) func(front.Call) bool { return b.WritesWith("_sluiceSum") }

// abandonInDebt leaves updates owed by a shard whose batch is in the bucket.
func abandonInDebt(b *Bed, documents ...string) {
	abandonRecordsInDebt(b, b.Records(documents...))
}

func abandonRecordsInDebt(b *Bed, records []record.Record) {
	b.Fail(sums(b), front.Fault{Code: front.Denied})
	Equal(b.T, "handed back", b.Process(records).HandedBack, len(records))
	b.Calm()
	Check(b.T, emulator.Abandon(b.T.Context(), b.Deployment, records))
	time.Sleep(time.Second)
}

func deliverToChild(b *Bed, document string) {
	records := b.Records(document)
	records[0].Position.Shard = "child"
	Check(b.T, b.Process(records).Cause)
}

// killAfterAdds stops a redrive between the adds of a sum and the rest of it.
func killAfterAdds(b *Bed) {
	var writes atomic.Int64
	b.Fail(func(call front.Call) bool { return b.Writes(call) && writes.Add(1) > 1 }, front.Fault{Code: front.Denied})
	_, err := b.Redrive(redrive.Redrive{})
	Refused(b.T, err, "AccessDenied")
	b.Calm()
}

func TestDebtThatNothingHasPassedIsPaidExactly(t *testing.T) {
	for want, documents := range map[string][]string{
		`{"last":"second","n":2,"pk":"a","sk":"s"}`:           {add("second")},
		`{"last":"second","n":2,"pk":"a","sk":"s","x":1}`:     {add("second"), merge(`"x":1`)},
		`{"last":"first","n":0,"pk":"a","resets":1,"sk":"s"}`: {reset},
	} {
		for _, killed := range []bool{false, true} {
			Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
				b.Deliver(add("first"))
				abandonInDebt(b, documents...)
				if killed {
					killAfterAdds(b)
					b.Deliver("not JSON") // The shard finishes the debt.
					b.WantItems(want)
				}
				Equal(t, "warnings", run(b, redrive.Redrive{}).Warnings, []string{})
				b.WantItems(want)
			})
		}
	}
}

func TestRedriveSaysWhenAChildShardHasPassedADebt(t *testing.T) {
	for _, story := range []struct{ owed, child, warning, want string }{
		{add("parent"), add("child"), "which were kept", `{"last":"child","n":2,"pk":"a","sk":"s"}`},
		{reset, count, "which were kept", `{"n":1,"pk":"a","resets":1,"sk":"s"}`},
		{count, reset, "their order may matter", `{"n":1,"pk":"a","resets":1,"sk":"s"}`},
		{count, merge(`"n":0`), "after a later put or merge", `{"n":1,"pk":"a","sk":"s"}`},
		{count, doc(`"op":"delete"`), "after a later delete", `{"n":1,"pk":"a","sk":"s"}`},
	} {
		Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
			abandonInDebt(b, story.owed)
			deliverToChild(b, story.child)
			Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), story.warning)
			b.WantItems(story.want)
		})
	}
}

func TestRepeatedRedriveStillSeesThatAChildShardAddedLongAgo(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		abandonInDebt(b, reset)
		deliverToChild(b, count)
		time.Sleep(25 * time.Hour) // A sum may now make the item forget the child's number.
		b.Fail(b.WritesWith("_sluiceSetBy"), front.Fault{Code: front.ServerError})
		_, err := b.Redrive(redrive.Redrive{})
		Refused(t, err, "InternalServerError")
		b.Calm()
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "which were kept")
		b.WantItems(`{"n":1,"pk":"a","resets":1,"sk":"s"}`)
	})
}

func TestOldDebtLeavesTheSignOfALaterAddForTheNextOldDebt(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		otherParent := b.Records(count)
		otherParent[0].Position.Shard = "other parent"
		abandonRecordsInDebt(b, otherParent)
		time.Sleep(20 * time.Minute)
		abandonInDebt(b, reset)
		deliverToChild(b, count)
		time.Sleep(25 * time.Hour)
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "which were kept")
		b.WantItems(`{"n":2,"pk":"a","resets":1,"sk":"s"}`)
	})
}

func TestWorkerLogsTheDoubtOfASumThatItFinishesForAKilledRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		b.Deliver(add("first"))
		abandonInDebt(b, reset)
		killAfterAdds(b)
		deliverToChild(b, count)
		b.Deliver("not JSON")
		Contains(t, b.Log.String(), "an item may be wrong")
		b.WantItems(`{"last":"first","n":2,"pk":"a","resets":1,"sk":"s"}`)
	})
}

func TestLetterDoesNotPassAnUpdateThatItsCommitOwes(t *testing.T) {
	const pipeline = basket + `- {when: {op: deleteAndLog}, writes: [{write: delete}, {set: {pk: log, sk: "{missing}"}}]}`
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		records := b.Records(add("first"), doc(`"op":"deleteAndLog"`))
		b.Fail(sums(b), front.Fault{Code: front.Denied})
		Equal(t, "handed back", b.Process(records).HandedBack, 2)
		b.Deploy(basket + `- {when: {op: deleteAndLog}, writes: [{write: delete}]}`)
		_, err := b.Redrive(redrive.Redrive{Force: true})
		Refused(t, err, "cannot be applied before its batch's counter updates", "AccessDenied")
		Contains(t, retry.Remedy(err), "sluice write-off")

		b.Calm()
		time.Sleep(time.Second)
		Equal(t, "refused, as the item has counters", run(b, redrive.Redrive{Force: true}).StillFailing, 1)
		wantBasket(b, `"last":"first","n":1`)
		b.WantCounts("j", 1, 1)
	})
}

const (
	placing  = `{"op":"put","jobId":"j","pk":"order","sk":"s","status":"placed"}`
	shipping = `{"op":"ship","jobId":"j","pk":"order","sk":"s","by":"air"}`
)

// owingBesideALetter leaves a commit that has made a dead letter of placing, and whose debt for count is open.
func owingBesideALetter(b *Bed) []record.Record {
	b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
		switch {
		case b.WritesWith("placed")(call):
			return front.Fault{Code: front.ServerError}
		case sums(b)(call):
			return front.Fault{Code: front.Denied}
		}
		return front.Fault{}
	}})
	records := b.Records(placing, count)
	Equal(b.T, "handed back", b.Process(records).HandedBack, len(records))
	b.Calm()
	time.Sleep(time.Second)
	return records
}

func wantShippedAndCounted(b *Bed) {
	b.T.Helper()
	b.WantItems(`{"n":1,"pk":"a","sk":"s"}`, `{"by":"air","pk":"order","sk":"s","status":"placed"}`)
	b.WantCounts("j", 3, 0)
}

func TestLaterBatchDoesNotPassALetterWhoseCommitOwesUpdates(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		for _, records := range [][]record.Record{owingBesideALetter(b), b.Records(shipping)} {
			Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		}
		waiting := func(what string) { t.Errorf("it waits for %s", what) }
		Equal(t, "redriven", run(b, redrive.Redrive{Waiting: waiting}).Redriven, 1)
		wantShippedAndCounted(b)
	})
}

func TestLaterLetterDoesNotPassOneWhoseCommitOwesUpdates(t *testing.T) {
	lettersOnly := redrive.Filter{Reason: "exhausted"}
	for name, finish := range map[string]func(*Bed, []record.Record){
		"the worker pays while the redrive waits": func(b *Bed, records []record.Record) {
			pay := func(string) { Check(b.T, b.Process(records).Cause) }
			Equal(b.T, "redriven", run(b, redrive.Redrive{Filter: lettersOnly, Waiting: pay}).Redriven, 2)
		},
		"the redrive covers the bucket": func(b *Bed, records []record.Record) {
			Check(b.T, emulator.Abandon(b.T.Context(), b.Deployment, records))
			run(b, redrive.Redrive{})
		},
		"the redrive is forced": func(b *Bed, _ []record.Record) { run(b, redrive.Redrive{Force: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
				records := owingBesideALetter(b)
				b.Fail(b.Writes, front.Fault{Code: front.ServerError})
				deliverToChild(b, shipping)
				b.Calm()

				started := time.Now()
				_, err := b.Redrive(redrive.Redrive{Filter: lettersOnly})
				Refused(t, err, "the worker has not made those updates", "run without --job, --reason")
				Equal(t, "it waited for 15 s", time.Since(started) >= 15*time.Second, true)
				b.WantLetters("exhausted", "exhausted")
				b.WantItems()

				finish(b, records)
				wantShippedAndCounted(b)
			})
		})
	}
}

func TestDryRunOnlyWarnsOfADebtThatTheWorkerOwes(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		records := owingBesideALetter(b)
		result := run(b, redrive.Redrive{DryRun: true})
		Equal(t, "letters that pass", result.Redriven, 1)
		Contains(t, strings.Join(result.Warnings, ""), "the worker still owes counter updates on shardId-000000000000")
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		Equal(t, "warnings once the batch is in the bucket", run(b, redrive.Redrive{DryRun: true}).Warnings, nil)
		b.WantItems()
	})
}

func TestRedriveGoesOnIfTheWorkerPaysTheSameDebtBesideIt(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		records := owingBesideALetter(b)
		var raced atomic.Bool
		b.Fail(func(call front.Call) bool {
			if sums(b)(call) && !raced.Swap(true) {
				Check(t, b.Process(records).Cause)
			}
			return false
		}, front.Fault{})
		Equal(t, "redriven", run(b, redrive.Redrive{Force: true}).Redriven, 1)
		Equal(t, "the worker came between", raced.Load(), true)
		b.Deliver(shipping)
		wantShippedAndCounted(b)
	})
}

func TestAddOfAShardWhoseClockIsBehindIsStillTakenForLater(t *testing.T) {
	for before, warned := range map[time.Duration]bool{14 * time.Minute: true, 16 * time.Minute: false} {
		Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
			deliverToChild(b, count)
			time.Sleep(before)
			abandonInDebt(b, reset)
			Equal(t, "the redrive warns", run(b, redrive.Redrive{}).Doubtful == 1, warned)
		})
	}
}

func TestLateSetYieldsToAnUpdateThatComesJustBeforeIt(t *testing.T) {
	for _, story := range []struct{ owed, meanwhile, want string }{
		{reset, count, `{"last":"first","n":2,"pk":"a","resets":1,"sk":"s"}`},
		{add("parent"), add("child"), `{"last":"child","n":3,"pk":"a","sk":"s"}`},
	} {
		Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
			b.Deliver(add("first"))
			abandonInDebt(b, story.owed)
			var writes atomic.Int64
			b.Fail(func(call front.Call) bool {
				if b.Writes(call) && writes.Add(1) == 2 {
					deliverToChild(b, story.meanwhile)
				}
				return false
			}, front.Fault{})
			Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "which were kept")
			b.WantItems(story.want)
		})
	}
}
