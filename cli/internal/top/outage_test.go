package top_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/top"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// breakdown is a dependency that serves so many calls, and then none.
type breakdown struct {
	serves atomic.Int64
	hangs  bool
	// since is when the first call that failed began.
	since atomic.Pointer[time.Time]
}

func (d *breakdown) fails() bool {
	if d.serves.Add(-1) >= 0 {
		return false
	}
	d.since.CompareAndSwap(nil, new(time.Now()))
	return true
}

func (d *breakdown) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !d.fails():
	case d.hangs:
		<-r.Context().Done()
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// keepDelivering is Lambda with a steady producer: it sends a batch until it is finished, and then the next.
func keepDelivering(b *Bed, size int) (stop func()) {
	ctx, cancel := context.WithCancel(b.T.Context())
	var lambda sync.WaitGroup
	lambda.Go(func() {
		var batch []record.Record
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			if len(batch) == 0 {
				batch = b.Put("key", Many(size, `{"pk":"%d","sk":"s"}`)...)
			}
			invocation, end := context.WithTimeout(ctx, time.Minute)
			batch = batch[len(batch)-b.Worker.Process(invocation, batch).HandedBack:]
			end()
		}
	})
	return func() {
		cancel()
		lambda.Wait()
	}
}

func TestAnOutageIsTimedFromItsFirstFailedCall(t *testing.T) {
	const service = "service: {url: 'http://service.test/{pk}'}"
	for name, pipeline := range map[string]string{
		"table":                    "",
		"table with a short hold":  "retry: {hold: 20s}",
		"service":                  service,
		"service and a short hold": "service: {url: 'http://service.test/{pk}', retry: {hold: 20s}}",
	} {
		for _, hangs := range []bool{false, true} {
			// The dependency fails at a batch's start, or with only two of its calls left.
			for _, serves := range []int64{10, 18} {
				t.Run(fmt.Sprint(name, " hangs=", hangs, " serves=", serves), func(t *testing.T) {
					d := &breakdown{hangs: hangs}
					d.serves.Store(serves)
					Virtual(t, Options{Pipeline: pipeline, Service: d}, func(t *testing.T, b *Bed) {
						if name[0] == 't' {
							fault := map[bool]front.Fault{false: {Code: front.ServerError}, true: {Hang: true}}[hangs]
							b.Fail(func(call front.Call) bool { return b.Writes(call) && d.fails() }, fault)
						}
						defer keepDelivering(b, 10)()
						checkOutage(t, b, d)
					})
				})
			}
		}
	}
}

func checkOutage(t *testing.T, b *Bed, d *breakdown) {
	monitor, shown := Must(top.NewMonitor(t.Context(), b.Deployment))(t), 0
	for range 40 {
		time.Sleep(5 * time.Second)
		s := monitor.Read(t.Context())
		if len(s.Outages) == 0 {
			continue
		}
		shown++
		if got, want := s.At.Sub(s.Outages[0].Since), s.At.Sub(*d.since.Load()); (got - want).Abs() > time.Second {
			t.Fatalf("down for %s, after %s", got, want)
		}
	}
	if shown < 30 {
		t.Errorf("only %d of 40 readings show the outage", shown)
	}
}

func TestTheScreenNamesEachDependencyPlainly(t *testing.T) {
	want := func(t *testing.T, b *Bed, stored, shown string) {
		s := Must(top.NewMonitor(t.Context(), b.Deployment))(t).Read(t.Context())
		Equal(t, "the name in JSON", s.Outages[0].Dependency, stored)
		var screen strings.Builder
		s.Print(&terminal.Page{Out: &screen})
		Contains(t, screen.String(), "with 1 shard waiting: "+shown+"\n")
	}
	Virtual(t, Options{Pipeline: "dedupe: {by: sk}"}, func(t *testing.T, b *Bed) {
		b.Fail(func(call front.Call) bool { return strings.Contains(string(call.Body), "claim#") }, front.Fault{Code: front.ServerError})
		b.Process(b.Put("key", `{"pk":"a","sk":"s"}`))
		want(t, b, "claims in the status table", "dedupe ids in the status table")
	})
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		documents := Many(400, `{"pk":"hot","sk":"%d"}`)
		parkBacklog(b, documents)
		b.Deploy("{write: merge, park_after: off}")
		b.Process(b.Put("key", documents[len(documents)-1]))
		want(t, b, "the drain of parked writes", "the writing of parked documents")
	})
}
