package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// slowService takes so long for each document, and answers 503 to those that it is told to.
func slowService(each time.Duration, fails func(document int) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(each)
		if document, _ := strconv.Atoi(r.URL.Path[1:]); fails != nil && fails(document) {
			time.Sleep(time.Millisecond) // A batch whose first answer is an error takes it for an outage.
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

func serviceWith(settings string) string {
	return `service: {url: "http://127.0.0.1/{pk}", ` + settings + "}\n"
}

func statusOfJob(b *Bed) jobstatus.Status {
	status, err := b.Status().Status(b.T.Context(), "j")
	if !errors.Is(err, jobstatus.ErrNoJob) {
		Check(b.T, err)
	}
	return status
}

// watchJob polls the job, which has so many documents, while work runs. It returns the longest time for which it stood still.
func watchJob(b *Bed, documents int64, work func()) (longestGap time.Duration) {
	var working sync.WaitGroup
	var ended atomic.Bool
	working.Go(func() {
		defer ended.Store(true)
		work()
	})
	defer working.Wait()
	shown, movedAt := int64(0), time.Now()
	time.Sleep(time.Millisecond) // So no poll falls at the very moment of a note.
	for ; !ended.Load(); time.Sleep(50 * time.Millisecond) {
		status := statusOfJob(b)
		if status.Processed < shown || status.Processed >= documents && status.Succeeded+status.Failed != documents {
			b.T.Errorf("after %d of %d were shown: %+v", shown, documents, status)
		}
		if status.Processed > shown {
			shown, movedAt = status.Processed, time.Now()
		}
		longestGap = max(longestGap, time.Since(movedAt))
	}
	return longestGap
}

func TestProgressMovesWhileDocumentsAreFinishing(t *testing.T) {
	first := func(document int) bool { return document == 0 }
	for name, c := range map[string]struct {
		Options
		shards, documents, failed int
	}{
		"slow calls":          {Options{Pipeline: serviceWith("concurrency: 2"), Service: slowService(200*time.Millisecond, nil)}, 1, 100, 0},
		"very slow calls":     {Options{Pipeline: serviceWith("concurrency: 1"), Service: slowService(1700*time.Millisecond, nil)}, 1, 8, 0},
		"a retried first one": {Options{Pipeline: serviceWith("concurrency: 2"), Service: slowService(200*time.Millisecond, first)}, 1, 100, 1},
		"several shards":      {Options{Pipeline: serviceWith("concurrency: 2"), Service: slowService(400*time.Millisecond, first)}, 3, 120, 1},
		"slow writes":         {Options{Pipeline: "rate: 10"}, 1, 100, 0},
		"slow calls, then slow writes": {
			Options{Pipeline: serviceWith("concurrency: 1") + "rate: 10", Service: slowService(200*time.Millisecond, nil)}, 1, 100, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, c.Options, func(t *testing.T, b *Bed) {
				shards := make([][]record.Record, c.shards)
				for i, r := range b.Records(Many(c.documents, good)...) {
					r.Position.Shard = fmt.Sprint("shard-", i%c.shards)
					shards[i%c.shards] = append(shards[i%c.shards], r)
				}
				gap := watchJob(b, int64(c.documents), func() {
					var running sync.WaitGroup
					for _, records := range shards {
						running.Go(func() { b.Process(records) })
					}
					running.Wait()
				})
				if gap > 2*time.Second {
					t.Errorf("it stood still for %s", gap)
				}
				b.WantCounts("j", c.documents-c.failed, c.failed)
				Equal(t, "processed", statusOfJob(b).Processed, int64(c.documents))
			})
		})
	}
}

func readsCounts(call front.Call) bool {
	return call.Operation == "GetItem" && strings.Contains(string(call.Body), `"job#`)
}

func notesProgress(call front.Call) bool {
	return call.Operation == "UpdateItem" && strings.Contains(string(call.Body), `"reached"`)
}

func TestProgressCostsNothingInAQuickBatchOrWhileNothingMoves(t *testing.T) {
	for slowest, want := range map[time.Duration]int64{990 * time.Millisecond: 0, 4500 * time.Millisecond: 2} {
		service := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/0" {
				time.Sleep(slowest)
			}
		})
		Virtual(t, Options{Pipeline: serviceWith("timeout: 5s"), Service: service}, func(t *testing.T, b *Bed) {
			calls := b.FailFirst(0, func(call front.Call) bool { return readsCounts(call) || notesProgress(call) }, front.Fault{})
			b.Deliver(Many(20, good)...)
			Equal(t, fmt.Sprint("calls for progress in a batch of ", slowest), calls.Load(), want)
		})
	}
}

func TestProgressOutlastsAKillWithoutEndingTheJob(t *testing.T) {
	options := Options{Pipeline: serviceWith("concurrency: 1"), Service: slowService(100*time.Millisecond, nil)}
	Virtual(t, options, func(t *testing.T, b *Bed) {
		records := b.Records(Many(60, good)...)
		Check(t, b.Status().Declare(t.Context(), "j", 60))
		ctx, kill := context.WithCancel(t.Context())
		time.AfterFunc(5500*time.Millisecond, kill)
		b.Worker.Process(ctx, records)
		killed := statusOfJob(b)
		if killed.State != jobstatus.Running || killed.Succeeded != 0 || killed.Processed < 30 || killed.UnderWay != killed.Processed {
			t.Fatalf("after the kill: %+v", killed)
		}

		b.Restart()
		watchJob(b, 60, func() {
			b.Process(records[:10])
			b.Process(records)
		})
		ended := statusOfJob(b)
		Equal(t, "the end", []any{ended.State, ended.Processed, ended.Succeeded, ended.UnderWay},
			[]any{jobstatus.Completed, int64(60), int64(60), int64(0)})
	})
}

func TestProgressLeavesOutAJobsLastDocumentUntilItIsCounted(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.FailFirst(1, b.WritesWith("slow"), front.Fault{Hang: true})
		var meanwhile jobstatus.Status
		var reading sync.WaitGroup
		reading.Go(func() {
			time.Sleep(2500 * time.Millisecond)
			meanwhile = statusOfJob(b)
		})
		b.Deliver(append([]string{`{"jobId":"other","pk":"slow","sk":"s"}`}, Many(3, good)...)...)
		reading.Wait()
		Equal(t, "processed and succeeded behind the slow write", []int64{meanwhile.Processed, meanwhile.Succeeded}, []int64{2, 0})
		b.WantCounts("j", 3, 0)
	})
}

func TestProgressDoesNotShowWhatARivalHasCounted(t *testing.T) {
	var quick atomic.Bool
	service := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if !quick.Load() {
			time.Sleep(300 * time.Millisecond)
		}
	})
	Virtual(t, Options{Pipeline: serviceWith("concurrency: 1"), Service: service}, func(t *testing.T, b *Bed) {
		records, rival := b.Records(Many(20, good)...), Must(b.Consumer(b.Log.Logger()))(t)
		b.Set(front.Conditions{Script: func(ctx context.Context, call front.Call) front.Fault {
			if readsCounts(call) && !quick.Swap(true) {
				rival.Process(ctx, records)
			}
			return front.Fault{}
		}})
		b.Process(records)
		Equal(t, "the rival ran", quick.Load(), true)
		Equal(t, "processed", statusOfJob(b).Processed, 20)
	})
}

func TestProgressThatCannotBeStoredHoldsNoBatchUp(t *testing.T) {
	for _, fault := range []front.Fault{serverError, {Hang: true}, {Code: front.Denied}, {Code: front.Throughput}} {
		options := Options{Pipeline: serviceWith("concurrency: 1"), Service: slowService(250*time.Millisecond, nil)}
		Virtual(t, options, func(t *testing.T, b *Bed) {
			notes, started := b.Fail(notesProgress, fault), time.Now()
			summary := b.Deliver(Many(22, good)...)
			if took := time.Since(started); notes.Load() == 0 || took > 6500*time.Millisecond || summary.Waited {
				t.Errorf("with %+v: %d notes, %s, %+v", fault, notes.Load(), took, summary)
			}
			b.WantCounts("j", 22, 0)
		})
	}
}

func TestProgressMovesWhileAHotKeyDrains(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: 5 * time.Millisecond, Table: b.Table, PartitionUnits: 20})
		b.Deliver(Many(300, `{"jobId":"j","pk":"hot","sk":"%d"}`)...)
		if counted := b.Counts("j").Succeeded; counted > 150 {
			t.Fatalf("%d were not parked, so this test shows nothing", counted)
		}
		read := make(chan struct{})
		close(read)
		gap := watchJob(b, 300, func() { Check(t, emulator.Poller{Deployment: b.Deployment}.Drain(t.Context(), read)) })
		if gap > 2*time.Second {
			t.Errorf("it stood still for %s", gap)
		}
		b.WantCounts("j", 300, 0)
	})
}
