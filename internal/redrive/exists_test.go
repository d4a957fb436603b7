package redrive_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// shipments has a merge with if: exists alone, beside a put, and beside an update.
const shipments = NoHold + `routes:
- {when: {op: put}, writes: [{omit: [op, jobId]}]}
- {when: {op: merge}, writes: [{write: merge, omit: [op, jobId]}]}
- {when: {op: delete}, writes: [{write: delete}]}
- {when: {op: ship}, writes: [{write: merge, if: exists, omit: [op, jobId]}]}
- {when: {op: shipAndLog}, writes: [{write: merge, if: exists, omit: [op, jobId]}, {set: {pk: log, sk: s}, pick: [jobId]}]}
- {when: {op: shipAndAdd}, writes: [{write: merge, if: exists}, {write: update, set: {pk: t, sk: s}, add: {sum: 1}}]}
- {when: {op: mustShip}, writes: [{write: merge, if: exists, else: fail}, {write: update, set: {pk: t, sk: s}, add: {sum: 1}}]}
`

var placed = doc(`"op":"put","status":"placed"`)

func shipment(op string) string { return doc(`"op":"` + op + `","carrier":"ups"`) }

func wantShipped(b *Bed, status string) {
	b.T.Helper()
	Equal(b.T, "the order", b.Items()[0], `{"carrier":"ups","pk":"a","sk":"s","status":"`+status+`"}`)
}

func TestLaterPutOrDeleteDoesNotHideAMissThatFails(t *testing.T) {
	for later, want := range map[string][]string{placed: {`{"pk":"a","sk":"s","status":"placed"}`}, doc(`"op":"delete"`): nil} {
		for _, firstCommitFails := range []bool{false, true} {
			Virtual(t, Options{Pipeline: shipments}, func(t *testing.T, b *Bed) {
				b.Deliver("not JSON") // The shard's first delivery makes a commit of its own.
				records := b.Records(shipment("mustShip"), later)
				if firstCommitFails {
					b.Fail(b.Commits, front.Fault{Code: front.Denied})
					Equal(t, "handed back", b.Process(records).HandedBack, 2)
					b.Calm()
				}
				Check(t, b.Process(records).Cause)
				b.WantItems(want...)
				b.WantCounts("j", 1, 1)
			})
		}
	}
}

func TestLaterPutDoesNotHideAMissWhoseCallFailedBeforeACrash(t *testing.T) {
	var refusing atomic.Bool
	service := http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
		if document, _ := io.ReadAll(call.Body); refusing.Load() && strings.Contains(string(document), "mustShip") {
			reply.WriteHeader(http.StatusConflict)
		}
	})
	const pipeline = shipments + `service: {url: "http://127.0.0.1/", method: POST}`
	Virtual(t, Options{Pipeline: pipeline, Service: service}, func(t *testing.T, b *Bed) {
		b.Deliver("not JSON") // The shard's first delivery makes a commit of its own.
		records := b.Records(shipment("mustShip"), placed)
		refusing.Store(true)
		b.Fail(b.Commits, front.Fault{Code: front.Denied})
		Equal(t, "handed back", b.Process(records).HandedBack, 2)
		refusing.Store(false)
		b.Calm()
		Check(t, b.Process(records).Cause)
		b.WantItems(`{"pk":"a","sk":"s","status":"placed"}`)
		b.WantCounts("j", 1, 1)
	})
}

func TestRedriveSaysWhenALaterPutHidesAMissThatFails(t *testing.T) {
	Virtual(t, Options{Pipeline: shipments}, func(t *testing.T, b *Bed) {
		b.Deliver(shipment("mustShip"), placed)
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "its write with else: fail could not be tested", `"a / s"`)
	})
}

func TestLatePutOutranksTheDeleteThatRemovedItsItem(t *testing.T) {
	const versioned = NoHold + `version: v
routes:
- {when: {op: put}, writes: [{omit: [op, jobId]}]}
- {when: {op: replace}, writes: [{if: exists, omit: [op, jobId]}]}
- {when: {op: delete}, writes: [{write: delete}]}
`
	replace, remove := doc(`"op":"replace","v":3`), doc(`"op":"delete","v":2`)
	for _, deleteIsLater := range []bool{true, false} {
		Virtual(t, Options{Pipeline: versioned}, func(t *testing.T, b *Bed) {
			b.Deliver(doc(`"op":"put","v":1`))
			if deleteIsLater {
				exhaust(b, replace)
				b.Deliver(remove)
				Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "may have been created only after it")
				b.WantItems(`{"pk":"a","sk":"s","v":3}`)
			} else {
				b.Deliver(remove)
				exhaust(b, replace)
				Equal(t, "redriven", run(b, redrive.Redrive{}).Redriven, 1)
				b.WantItems()
			}
		})
	}
}

func TestLettersMissedWriteIsTriedAgain(t *testing.T) {
	Virtual(t, Options{Pipeline: shipments}, func(_ *testing.T, b *Bed) {
		exhaust(b, placed)
		b.Fail(b.WritesWith(`"log"`), front.Fault{Code: front.ServerError})
		b.DeliverUntilSettled(shipment("shipAndLog"))
		b.Calm()
		run(b, redrive.Redrive{})
		wantShipped(b, "placed")
	})
}

func TestMissBesideARefusedSumIsCountedAfterItsRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: shipments}, func(t *testing.T, b *Bed) {
		breakCounter(b, "t")
		b.Deliver(shipment("shipAndAdd"))
		b.Store(`{"pk":"t","sk":"s"}`)
		run(b, redrive.Redrive{})
		Equal(t, "missed", Must(b.Status().Status(t.Context(), "j"))(t).Skipped.Missed, 1)
	})
}

func TestLetterThatAddsNothingStillCreatesItsItemInTime(t *testing.T) {
	for _, first := range []string{placed, merge(`"status":"done"`)} {
		for _, rate := range []int{0, 1} { // At a rate of 1, each letter is applied alone.
			Virtual(t, Options{Pipeline: shipments}, func(t *testing.T, b *Bed) {
				exhaust(b, first, shipment("ship"))
				b.Deliver(merge(`"status":"done"`))
				Equal(t, "warnings", run(b, redrive.Redrive{Rate: rate}).Warnings, nil)
				wantShipped(b, "done")
			})
		}
	}
}

func TestNothingInARedrivePassesAWriteThatStillFails(t *testing.T) {
	for _, orderInBucket := range []bool{false, true} {
		Virtual(t, Options{Pipeline: shipments}, func(t *testing.T, b *Bed) {
			for _, document := range []string{placed, shipment("ship")} {
				if (document == placed) == orderInBucket {
					Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(document)))
				} else {
					exhaust(b, document)
				}
			}
			b.Deliver(`{"op":"put","pk":"z","sk":"s"}`)
			b.Fail(b.WritesWith(`"placed"`), front.Fault{Code: front.ServerError})
			run(b, redrive.Redrive{})
			b.Calm()
			b.WantCounts("j", 0, 2)
			run(b, redrive.Redrive{})
			wantShipped(b, "placed")
		})
	}
}

func TestLatePutIsSplitToFitDynamoDBsExpressions(t *testing.T) {
	Virtual(t, Options{Pipeline: shipments}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"op":"put",`+strings.Join(Many(900, `"f%d":1`), ",")))
		b.Deliver(merge(`"c":1`))
		run(b, redrive.Redrive{})
		Equal(t, "the put's attributes", strings.Count(b.Items()[0], `"f`), 900)
	})
}

func TestDeleteThatWouldEraseCountersStaysALetterWhateverIsChosen(t *testing.T) {
	const routes = `routes:
- {when: {op: replace}, writes: [{if: exists, pick: [pk, sk]}]}
- {when: {op: add}, writes: [{write: update, pick: [pk, sk], add: {n: 1}}]}
- {when: {op: delete}, writes: [{write: delete}]}
- {writes: [{write: merge, pick: [pk, sk, op]}]}
`
	Virtual(t, Options{Pipeline: routes}, func(t *testing.T, b *Bed) {
		for _, op := range []string{"create", "replace", "add", "delete", "merge"} {
			b.Deliver(`{"pk":"a","sk":"s","op":"` + op + `"}`)
		}
		for _, choice := range []change.OnConflict{change.Keep, change.Overwrite} {
			Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{OnConflict: choice}))(t).StillFailing, 1)
		}
	})
}
