package redrive_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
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
	records := b.Records(documents...)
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

func TestWorkerLogsTheDoubtOfASumThatItFinishesForAKilledRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		b.Deliver(add("first"))
		abandonInDebt(b, reset)
		killAfterAdds(b)
		deliverToChild(b, count)
		b.Deliver("not JSON")
		Contains(t, b.Log.String(), "an item may differ from the one-by-one result")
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
		Equal(t, "left to the worker", run(b, redrive.Redrive{Force: true}).NotCounted, 1)

		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		_, err := b.Redrive(redrive.Redrive{Force: true})
		Refused(t, err, "the counter updates that come before dead letter")

		b.Calm()
		Equal(t, "refused, as the item has counters", run(b, redrive.Redrive{Force: true}).StillFailing, 1)
		wantBasket(b, `"last":"first","n":1`)
		b.WantCounts("j", 1, 1)
	})
}

func TestLaterBatchDoesNotPassALetterWhoseCommitOwesUpdates(t *testing.T) {
	const (
		placing  = `{"op":"put","jobId":"j","pk":"order","sk":"s","status":"placed"}`
		shipping = `{"op":"ship","jobId":"j","pk":"order","sk":"s","by":"air"}`
	)
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			switch {
			case b.WritesWith("placed")(call):
				return front.Fault{Code: front.ServerError}
			case sums(b)(call):
				return front.Fault{Code: front.Denied}
			}
			return front.Fault{}
		}})
		for _, documents := range [][]string{{placing, count}, {shipping}} {
			records := b.Records(documents...)
			Equal(t, "handed back", b.Process(records).HandedBack, len(records))
			Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		}
		b.Calm()
		Equal(t, "redriven", run(b, redrive.Redrive{}).Redriven, 1)
		b.WantItems(`{"n":1,"pk":"a","sk":"s"}`, `{"by":"air","pk":"order","sk":"s","status":"placed"}`)
		b.WantCounts("j", 3, 0)
	})
}
