package apply_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestCodeThatPanicsOrEndsItsGoroutineFailsOnlyItsDocument(t *testing.T) {
	withCode(t, 3, func(n int) ([]change.Write, error) {
		switch n {
		case 0:
			panic("boom")
		case 1:
			runtime.Goexit()
		}
		return []change.Write{write(change.Put, "s")}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		applier.Apply(b.T.Context(), tasks, apply.Round{})
		Refused(b.T, tasks[0].Err, "panic: boom")
		Refused(b.T, tasks[1].Err, "exited without returning")
		Equal(b.T, "outcomes", outcomes(tasks), []change.Outcome{change.Invalid, change.Invalid, change.Written})
	})
}

func TestDeploymentsFaultInACallStopsTheOthersAndFailsNoDocument(t *testing.T) {
	var calls atomic.Int64
	withCode(t, 100, func(n int) ([]change.Write, error) {
		calls.Add(1)
		time.Sleep(time.Duration(1+n) * time.Millisecond)
		if n == 1 {
			return nil, retry.Fault(errors.New("the key is wrong"), "renew it")
		}
		return nil, errors.New("the same fault may have caused this")
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		Refused(b.T, applier.Apply(b.T.Context(), tasks, apply.Round{}).Stop, "the key is wrong")
		Equal(b.T, "outcomes", outcomes(tasks), make([]change.Outcome, 100))
		Equal(b.T, "calls", calls.Load(), 5)
	})
}

func TestRoundMakesNoMoreCallsThanItsMemoryAllows(t *testing.T) {
	text := item.String(strings.Repeat("x", 350_000))
	withCode(t, 60, func(n int) ([]change.Write, error) {
		time.Sleep(time.Millisecond)
		w := write(change.Put, strconv.Itoa(n))
		w.Fields["text"] = text
		return []change.Write{w}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		Check(b.T, applier.Apply(b.T.Context(), tasks, apply.Round{}).Stop)
		if written := b.Usage(b.Table).Writes; written < 18 || written > 22 {
			b.T.Errorf("a round of 24 MiB wrote %d items that take 1.4 MB each", written)
		}
	})
}

func TestWritesThatWaitCountTowardTheNextRoundsMemory(t *testing.T) {
	var calls atomic.Int64
	text := item.String(strings.Repeat("x", 350_000))
	withCode(t, 200, func(n int) ([]change.Write, error) {
		calls.Add(1)
		w := write(change.Put, strconv.Itoa(n))
		w.Fields["text"] = text
		return []change.Write{w}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		b.Fail(b.Writes, front.Fault{Code: front.Denied})
		for range 12 {
			applier.Apply(b.T.Context(), tasks, apply.Round{})
		}
		if calls.Load() > 90 {
			b.T.Errorf("%d items of 350 KB wait in memory", calls.Load())
		}
	})
}

func TestServicesReplyCannotChangeTheKey(t *testing.T) {
	otherKey := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`"other"`)) })
	Virtual(t, Options{Pipeline: `service: {url: "http://127.0.0.1/", into: sk}`, Service: otherKey}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"pk":"a","sk":"s"}`)
		b.WantItems()
		b.WantLetters("would change the table's key")
	})
}

func TestRetryAfterThatIsMeantForOneDocumentOutlastsItsInvocation(t *testing.T) {
	var asked atomic.Int64
	service := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/later" && asked.Add(1) == 1 {
			w.Header().Set("Retry-After", "10")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		_, _ = w.Write([]byte("{}"))
	})
	Virtual(t, Options{Pipeline: `service: {url: "http://127.0.0.1/{pk}", concurrency: 1}`, Service: service}, func(t *testing.T, b *Bed) {
		records := b.Records(`{"pk":"first","sk":"s"}`, `{"pk":"later","sk":"s"}`, `{"pk":"last","sk":"s"}`)
		started := time.Now()
		Equal(t, "handed back", b.ProcessWithin(3*time.Second, records).HandedBack, 2)
		// In this delivery another call succeeds first, which would end a wait that had been given for an outage.
		applier := b.Worker.Appliers.Take()
		applier.Apply(t.Context(), b.Tasks(applier, append(b.Records(`{"pk":"other","sk":"s"}`), records[1])), apply.Round{})
		Equal(t, "calls for it, and it has waited", []any{asked.Load(), time.Since(started) >= 10*time.Second}, []any{int64(2), true})
	})
}

func TestDeniedClaimStopsTheBatchAndWritesNothing(t *testing.T) {
	Virtual(t, Options{Pipeline: `dedupe: {by: "{pk}"}`}, func(t *testing.T, b *Bed) {
		claims := b.Fail(func(call front.Call) bool { return strings.Contains(string(call.Body), "claim#") }, front.Fault{Code: front.Denied})
		summary := b.Process(b.Records(Many(1000, `{"pk":"%d","sk":"s"}`)...))
		Equal(t, "handed back, and why", []any{summary.HandedBack, retry.Classify(summary.Cause)}, []any{1000, retry.Deployment})
		if claims.Load() > 500 {
			t.Errorf("%d claims were tried", claims.Load())
		}
		b.WantItems()
	})
}

func TestWritesThatAreMadeLeaveTheNextRoundItsMemory(t *testing.T) {
	text := item.String(strings.Repeat("x", 350_000))
	withCode(t, 100, func(n int) ([]change.Write, error) {
		time.Sleep(time.Millisecond)
		w := write(change.Put, "s")
		w.Fields["text"], w.Fields["n"] = text, item.Number(strconv.Itoa(n))
		return []change.Write{w}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		for range 6 {
			Check(b.T, applier.Apply(b.T.Context(), tasks, apply.Round{}).Stop)
		}
		Equal(b.T, "the last task after six rounds", tasks[99].Outcome, change.Written)
	})
}

func TestServiceGetsNoDocumentOfAnItemAfterOneThatRanOutOfTime(t *testing.T) {
	var called []string
	service := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		called = append(called, r.URL.Path)
		if r.URL.Path == "/second" {
			w.Header().Set("Retry-After", "10")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	Virtual(t, Options{Pipeline: `service: {url: "http://127.0.0.1/{name}"}`, Service: service}, func(t *testing.T, b *Bed) {
		const document = `{"pk":"a","sk":"s","name":%q}`
		records := b.Records(fmt.Sprintf(document, "first"), fmt.Sprintf(document, "second"), fmt.Sprintf(document, "third"))
		Equal(t, "handed back", b.ProcessWithin(5*time.Second, records).HandedBack, 2)
		Equal(t, "the third was called", slices.Contains(called, "/third"), false)
	})
}

func TestRefusedWriteOfGoCodeGivesItsDocumentItsKey(t *testing.T) {
	withCode(t, 1, func(int) ([]change.Write, error) {
		versioned := write(change.Merge, "refused")
		versioned.Version = "p1"
		return []change.Write{write(change.Put, "first"), versioned}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		applier.Apply(b.T.Context(), tasks, apply.Round{})
		Equal(b.T, "the key", tasks[0].Key, item.Key{Partition: "a", Sort: "refused"})
	})
}

func TestCallThatIsStuckIsGivenUpOnEarlyOnlyIfTheDeliveryMustAdvance(t *testing.T) {
	for mustAdvance, want := range map[bool]change.Outcome{true: change.Exhausted, false: change.Pending} {
		withCode(t, 2, func(n int) ([]change.Write, error) {
			time.Sleep(time.Duration(1+n) * time.Millisecond)
			if n == 0 {
				return nil, retry.Again(errors.New("come back later"), 10*time.Second)
			}
			return nil, nil
		}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
			invocation, stop := context.WithTimeout(b.T.Context(), 6*time.Second)
			defer stop()
			watched, _ := retry.WithWatch(invocation, 0, func(retry.Outage) {})
			report := applier.Apply(watched, tasks, apply.Round{MustAdvance: mustAdvance})
			Equal(b.T, "the outcome", tasks[0].Outcome, want)
			if mustAdvance {
				Check(b.T, report.Stop)
			} else {
				Refused(b.T, report.Stop, "come back later")
			}
		})
	}
}

func TestServicesRateHoldsUpToTheEndOfAnInvocation(t *testing.T) {
	var calls atomic.Int64
	service := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	Virtual(t, Options{Pipeline: `service: {url: "http://127.0.0.1/", rate: 2}`, Service: service}, func(t *testing.T, b *Bed) {
		b.ProcessWithin(10*time.Second, b.Records(Many(100, `{"pk":"%d","sk":"s"}`)...))
		if made := calls.Load(); made < 10 || made > 20 {
			t.Errorf("%d calls in an invocation of 10 s, at 2 a second", made)
		}
	})
}

func TestServiceNeverGetsAnItemsOlderDocumentAgainAsAWitness(t *testing.T) {
	var called []string
	service := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		called = append(called, r.URL.Path)
		if r.URL.Path == "/newer" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	Virtual(t, Options{Pipeline: `service: {url: "http://127.0.0.1/{name}"}`, Service: service}, func(t *testing.T, b *Bed) {
		b.Process(b.Records(`{"pk":"a","sk":"s","name":"older"}`, `{"pk":"a","sk":"s","name":"newer"}`))
		Equal(t, "the documents that it got", slices.Compact(called), []string{"/older", "/newer"})
	})
}
