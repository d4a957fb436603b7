package redrive_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestTwoAtOnceStrandNoMerge(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		var documents, want []string
		for n := range 300 {
			documents = append(documents, fmt.Sprintf(`{"jobId":"j","n":%d,"pk":"%02d","sk":"s"}`, n, n%30))
		}
		want = documents[270:]
		exhaust(b, documents...)
		b.Set(front.Conditions{Latency: 5 * time.Millisecond})
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				result, err := b.Redrive(redrive.Redrive{})
				Equal(t, "remains, and the error", []any{result.Remains(), err}, []any{false, nil})
			})
		}
		both.Wait()
		b.WantItems(want...)
		b.WantCounts("j", 300, 0)
	})
}

func TestTwoAtOnceFreeNoIDThatOneHasCounted(t *testing.T) {
	const pipeline = NoHold + `service: {url: "http://127.0.0.1/", method: POST}
write: update
set: {pk: a, sk: s}
add: {sum: "{n}"}
dedupe: {by: id}`
	const event = `{"id":"e","jobId":"j","n":5}`
	var calls atomic.Int64
	var redriving atomic.Bool
	refusesASecondCall := http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		second := calls.Add(1) == 2 && redriving.Load()
		time.Sleep(time.Second)
		if second {
			time.Sleep(time.Second)
			reply.WriteHeader(http.StatusConflict)
		}
	})
	Virtual(t, Options{Pipeline: pipeline, Service: refusesASecondCall}, func(t *testing.T, b *Bed) {
		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(event)))
		redriving.Store(true)
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() { run(b, redrive.Redrive{}) })
		}
		both.Wait()
		redriving.Store(false)
		b.Deliver(event)
		b.WantItems(`{"pk":"a","sk":"s","sum":5}`)
	})
}

func TestRedriveThatLosesItsLeaseStops(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		exhaust(b, Many(100, many)...)
		var slow sync.WaitGroup
		slow.Go(func() {
			_, err := b.Redrive(redrive.Redrive{Rate: 1})
			Refused(t, err, "another redrive has taken over")
		})
		time.Sleep(time.Second)
		b.Fail(func(call front.Call) bool { return call.Operation == "PutItem" && !b.Writes(call) }, front.Fault{Code: front.ServerError})
		time.Sleep(20 * time.Second)
		b.Calm()
		Check(t, b.Ledgers().WithLease(t.Context(), func() {}, func(context.Context) error {
			slow.Wait()
			return nil
		}))
		run(b, redrive.Redrive{})
		b.WantCounts("j", 100, 0)
	})
}

func TestOnlyAPipelineThatMergesOrDedupesWaitsForAnotherRedrive(t *testing.T) {
	for pipeline, want := range map[string][]string{"": nil, "write: merge": {"another redrive"}, "dedupe: {by: id}": {"another redrive"}} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			var other sync.WaitGroup
			other.Go(func() {
				Check(t, b.Ledgers().WithLease(t.Context(), func() {}, func(ctx context.Context) error { return retry.Sleep(ctx, time.Minute) }))
			})
			time.Sleep(time.Second)
			var told []string
			run(b, redrive.Redrive{Waiting: func(what string) { told = append(told, what) }})
			Equal(t, "what it waited for", told, want)
			other.Wait()
		})
	}
}
