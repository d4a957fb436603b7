package redrive_test

import (
	"bytes"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const addsToOne = `{write: update, set: {pk: "{to}", sk: s}, add: {sum: "{n}"}}`

// breakCounter makes an item that refuses every sum.
func breakCounter(b *Bed, name string) { b.Store(`{"pk":"` + name + `","sk":"s","sum":"text"}`) }

func TestLetterWithAddsKeepsItsIDWhenItFailsAgain(t *testing.T) {
	const pipeline = NoHold + `service: {url: "http://127.0.0.1/", method: POST}
dedupe: {by: id}
routes: [{writes: [` + addsToOne + `, {write: update, set: {pk: all, sk: s}, add: {sum: 1}}]}]`
	const event = `{"id":"e","jobId":"j","to":"broken","n":5}`
	var refusing atomic.Bool
	service := http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if refusing.Load() {
			reply.WriteHeader(http.StatusConflict)
		}
	})
	Virtual(t, Options{Pipeline: pipeline, Service: service}, func(t *testing.T, b *Bed) {
		breakCounter(b, "broken")
		b.Deliver(event)
		refusing.Store(true)
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		refusing.Store(false)
		b.Deliver(event)
		b.WantItems(`{"pk":"all","sk":"s","sum":1}`, `{"pk":"broken","sk":"s","sum":"text"}`)
	})
}

func TestLetterWithoutAddsFreesItsIDWhenItsCounterRefusesAgain(t *testing.T) {
	Virtual(t, Options{Pipeline: "dedupe: {by: id}\nroutes: [{writes: [" + addsToOne + "]}]"}, func(t *testing.T, b *Bed) {
		breakCounter(b, "broken")
		b.Deliver(`{"id":"e","to":"broken","n":5}`)
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		b.Deliver(`{"id":"e","to":"a","n":5}`)
		b.WantItems(`{"pk":"a","sk":"s","sum":5}`, `{"pk":"broken","sk":"s","sum":"text"}`)
	})
}

const twoPuts = NoHold + `dedupe: {by: id}
routes: [{writes: [{set: {pk: made, sk: s}, pick: [n]}, {set: {pk: refused, sk: s}, pick: [n]}]}]`

func TestLetterKeepsItsIDOnlyIfAnEarlierRedriveMadeOneOfItsWrites(t *testing.T) {
	for firstFails, want := range map[string][]string{
		`"refused"`: {`{"n":1,"pk":"made","sk":"s"}`},
		`"sk"`:      {`{"n":2,"pk":"made","sk":"s"}`, `{"n":2,"pk":"refused","sk":"s"}`},
	} {
		Virtual(t, Options{Pipeline: twoPuts}, func(t *testing.T, b *Bed) {
			exhaust(b, `{"id":"e","n":1}`)
			for _, fails := range []func(front.Call) bool{b.WritesWith(firstFails), b.Writes} {
				b.Fail(fails, front.Fault{Code: front.ServerError})
				Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
			}
			b.Calm()
			b.Deliver(`{"id":"e","n":2}`)
			b.WantItems(want...)
		})
	}
}

func TestLetterWithWritesKeepsItsIDWhenAForcedRedriveMakesNone(t *testing.T) {
	Virtual(t, Options{Pipeline: twoPuts}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith(`"refused"`), front.Fault{Code: front.ServerError})
		b.DeliverUntilSettled(`{"id":"e","n":1}`)
		b.Deploy(strings.ReplaceAll(twoPuts, "[n]", "[n, id]"))
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		Equal(t, "still failing", run(b, redrive.Redrive{Force: true}).StillFailing, 1)
		b.Calm()
		b.Deliver(`{"id":"e","n":2}`)
		b.WantItems(`{"n":1,"pk":"made","sk":"s"}`)
	})
}

func dropAll(b *Bed) redrive.Dropped {
	defer time.Sleep(time.Second)
	drop := redrive.Drop{Queue: b.Queue(), Ledgers: b.Ledgers(), Confirm: func(int) error { return nil }}
	return Must(drop.Run(b.T.Context()))(b.T)
}

// orders puts an order and adds its amount to a counter, or deletes it.
const orders = NoHold + `dedupe: {by: id}
routes:
- {when: {op: cancel}, writes: [{write: delete, set: {pk: order, sk: s}}]}
- {writes: [{set: {pk: order, sk: s}, pick: [n]}, ` + addsToOne + `]}`

const (
	order, corrected   = `{"jobId":"j","id":"e","to":"a","n":5}`, `{"jobId":"j","id":"e","to":"a","n":7}`
	cancellation       = `{"jobId":"j","id":"c","op":"cancel"}`
	sumOfOrder, sumOf7 = `{"pk":"a","sk":"s","sum":5}`, `{"pk":"a","sk":"s","sum":7}`
)

func TestLetterIsKnownForARepeatForAsLongAsItLasts(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		exhaust(b, order)
		b.Deliver(corrected)
		b.Wait(13 * 24 * time.Hour)
		b.Deliver(`{"jobId":"j","id":"e","to":"a","n":0}`) // After dedupe's day, this is no repeat.
		Equal(t, "redriven", run(b, redrive.Redrive{}).Redriven, 1)
		Equal(t, "the counter", b.Items()[0], sumOf7)
		Equal(t, "duplicates", Must(b.Status().Status(t.Context(), "j"))(t).Skipped.Duplicates, 1)
	})
}

func TestAbandonedBatchIsKnownForARepeatDaysLater(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(order)))
		b.Deliver(order)
		b.Wait(3 * 24 * time.Hour)
		run(b, redrive.Redrive{})
		Equal(t, "the counter", b.Items()[0], sumOfOrder)
	})
}

func TestLetterWhoseBatchIsInTheBucketTooKeepsItsID(t *testing.T) {
	Virtual(t, Options{Pipeline: "dedupe: {by: id}\nroutes: [{writes: [" + addsToOne + "]}]"}, func(t *testing.T, b *Bed) {
		breakCounter(b, "a")
		records := b.Records(order)
		b.Process(records)
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		b.Store(`{"pk":"a","sk":"s","sum":0}`)
		run(b, redrive.Redrive{})
		b.Deliver(order, corrected)
		b.WantItems(sumOfOrder)
	})
}

func TestCopyOfACancelledOrderDoesNotBringItBack(t *testing.T) {
	for name, test := range map[string]struct {
		fail   func(*Bed)
		copied string
	}{
		"a repeat, after its counter refused":     {func(b *Bed) { breakCounter(b, "a"); b.Deliver(order) }, order},
		"a correction, after its counter refused": {func(b *Bed) { breakCounter(b, "a"); b.Deliver(order) }, corrected},
		"a repeat, after its put failed":          {func(b *Bed) { exhaust(b, order) }, order},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: orders}, func(_ *testing.T, b *Bed) {
				test.fail(b)
				b.Deliver(cancellation, test.copied)
				b.Store(`{"pk":"a","sk":"s","sum":0}`)
				run(b, redrive.Redrive{})
				b.WantItems(sumOfOrder)
			})
		})
	}
}

func TestRepeatTakesThePlaceOfADroppedLetter(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		exhaust(b, order)
		Equal(t, "dropped", dropAll(b).Dropped, 1)
		b.Deliver(order, order)
		b.WantItems(sumOfOrder, `{"n":5,"pk":"order","sk":"s"}`)
	})
}

func TestLetterFromAnAggregateFreesItsIDWhenItFailsAgain(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		exhaust(b, Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: 1}, order))
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		b.Calm()
		dropAll(b)
		b.Deliver(order)
		b.WantItems(sumOfOrder, `{"n":5,"pk":"order","sk":"s"}`)
	})
}

// interruptRedrive stops a redrive after it has claimed its dedupe ids, and before it makes a write.
func interruptRedrive(b *Bed) {
	b.T.Helper()
	b.Fail(b.Writes, front.Fault{Code: front.Denied})
	_, err := b.Redrive(redrive.Redrive{})
	Refused(b.T, err, "AccessDenied")
	time.Sleep(time.Second)
}

func TestLetterWithOneWriteFreesItsIDAfterAnInterruptedRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold + "dedupe: {by: id}\npick: [pk, sk, n]"}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"id":"e","n":1`))
		interruptRedrive(b)
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		b.Calm()
		b.Deliver(doc(`"id":"e","n":2`))
		b.WantItems(`{"n":2,"pk":"a","sk":"s"}`)
	})
}

func TestDropThatWasKilledStillLetsARepeatTakeTheID(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		exhaust(b, order)
		b.Fail(func(call front.Call) bool { return bytes.Contains(call.Body, []byte("claim#")) }, front.Fault{Code: front.Denied})
		_, err := redrive.Drop{Queue: b.Queue(), Ledgers: b.Ledgers(), Confirm: func(int) error { return nil }}.Run(t.Context())
		Refused(t, err, "AccessDenied")
		b.Calm()
		time.Sleep(time.Second)
		dropAll(b)
		b.Deliver(order)
		b.WantItems(sumOfOrder, `{"n":5,"pk":"order","sk":"s"}`)
	})
}

func TestLetterWhoseWritesAreAllRefusedFreesItsIDAfterAnInterruptedRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: twoPuts}, func(t *testing.T, b *Bed) {
		exhaust(b, `{"id":"e","n":1}`)
		interruptRedrive(b)
		b.Fail(b.Writes, front.Fault{Code: front.Validation})
		Equal(t, "still failing", run(b, redrive.Redrive{}).StillFailing, 1)
		b.Calm()
		b.Deliver(`{"id":"e","n":2}`)
		b.WantItems(`{"n":2,"pk":"made","sk":"s"}`, `{"n":2,"pk":"refused","sk":"s"}`)
	})
}
