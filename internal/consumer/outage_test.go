package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

// weather is a dependency that is down for some stretches of time, and keeps the times of its calls.
type weather struct {
	stretches [][2]time.Duration

	mu           sync.Mutex
	start        time.Time
	failed, done []time.Duration
}

func (w *weather) down() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.start.IsZero() {
		w.start = time.Now()
	}
	now := time.Since(w.start)
	for _, stretch := range w.stretches {
		if stretch[0] <= now && now < stretch[1] {
			w.failed = append(w.failed, now)
			return true
		}
	}
	w.done = append(w.done, now)
	return false
}

func (w *weather) ServeHTTP(reply http.ResponseWriter, _ *http.Request) {
	time.Sleep(10 * time.Millisecond)
	if w.down() {
		reply.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (w *weather) strike(b *Bed, matches func(front.Call) bool, fault front.Fault) {
	b.Set(front.Conditions{Latency: 5 * time.Millisecond, Script: func(_ context.Context, call front.Call) front.Fault {
		if matches(call) && w.down() {
			return fault
		}
		return front.Fault{}
	}})
}

func downFor(length time.Duration) *weather {
	return &weather{stretches: [][2]time.Duration{{0, length}}}
}

// wantPatience wants a call a second at most after the first wave, and all the work done soon after the outage.
func (w *weather) wantPatience(t *testing.T, firstWave int) {
	t.Helper()
	length := w.stretches[0][1]
	if probes := len(w.failed) - firstWave; probes > int(length.Seconds()) {
		t.Errorf("%d calls after the first %d in an outage of %s", probes, firstWave, length)
	}
	if last := w.done[len(w.done)-1]; last > length+5*time.Second {
		t.Errorf("the work ended %s after the outage", last-length)
	}
}

const callsService = `service: {url: "http://127.0.0.1/{pk}"}` + "\n"

func TestOutageOfTheTableIsWaitedOut(t *testing.T) {
	for name, test := range map[string]struct {
		pipeline string
		fault    front.Fault
		length   time.Duration
	}{
		"500 to merges":           {"write: merge", serverError, 12 * time.Second},
		"500 for a minute":        {"", serverError, time.Minute},
		"500 in bulk":             {"guard: false", serverError, 12 * time.Second},
		"no answer":               {"", front.Fault{Hang: true}, 40 * time.Second},
		"throttled":               {"", front.Fault{Code: front.Throughput, Reason: front.TableCapacity}, 10 * time.Second},
		"throttled for no reason": {"", front.Fault{Code: front.Throughput}, 10 * time.Second},
		"every key throttled":     {"", front.Fault{Code: front.Throughput, Reason: front.HotKeyRange}, 10 * time.Second},
		"an index throttled":      {"", front.Fault{Code: front.Throttling, Reason: "IndexWriteKeyRangeThroughputExceeded"}, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: test.pipeline}, func(t *testing.T, b *Bed) {
				w := downFor(test.length)
				w.strike(b, b.Writes, test.fault)
				summaries := b.DeliverUntilSettled(Many(300, good)...)
				b.WantCounts("j", 300, 0)
				w.wantPatience(t, 128+12)
				var metrics strings.Builder
				Check(t, summaries[0].WriteMetrics(&metrics, "f"))
				Contains(t, b.Log.String()+metrics.String(), `"waiting for a dependency","dependency":"table `+b.Table, `"Outages":1`)
			})
		})
	}
}

func TestThrottlesAfterWritesWereAdmittedBecomeAnOutage(t *testing.T) {
	// Two seconds of pacing, and then the first probes, which come quickly.
	const known, length = 5 * time.Second, 30 * time.Second
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		w := &weather{stretches: [][2]time.Duration{{time.Millisecond, length}}}
		w.strike(b, b.Writes, front.Fault{Code: front.Throughput, Reason: front.TableCapacity})
		b.Deliver(Many(1000, good)...)
		b.WantCounts("j", 1000, 0)
		paced, _ := slices.BinarySearch(w.failed, known)
		if probes := len(w.failed) - paced; probes > int((length - known).Seconds()) {
			t.Errorf("%d calls in the last %s of an outage", probes, length-known)
		}
	})
}

func TestOutageOfTheStatusTableOrTheQueueIsWaitedOut(t *testing.T) {
	for _, operation := range []string{"GetItem", "TransactWriteItems", "SendMessageBatch"} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			w := downFor(30 * time.Second)
			w.strike(b, Operation(operation), serverError)
			b.Deliver(fmt.Sprintf(good, 1), fmt.Sprintf(bad, 2))
			w.wantPatience(t, 1)
		})
	}
}

func TestOutageOfTheServiceIsWaitedOut(t *testing.T) {
	for _, records := range []int{1, 6, 200} {
		w := downFor(12 * time.Second)
		Virtual(t, Options{Pipeline: callsService, Service: w}, func(t *testing.T, b *Bed) {
			var waited []string
			b.Worker.Waiting = func(outage retry.Outage) { waited = append(waited, outage.Dependency) }
			b.Deliver(Many(records, good)...)
			b.WantCounts("j", records, 0)
			w.wantPatience(t, min(records, 16))
			Equal(t, "what was waited for", waited, []string{"the service"})
		})
	}
}

func TestRetryAfterThatIsGivenInAnOutageEndsWithIt(t *testing.T) {
	for _, length := range []time.Duration{12 * time.Second, 45 * time.Second} {
		for _, seconds := range []string{"25", "120"} {
			w := downFor(length)
			inMaintenance := http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
				reply.Header().Set("Retry-After", seconds)
				w.ServeHTTP(reply, request)
			})
			Virtual(t, Options{Pipeline: callsService, Service: inMaintenance}, func(t *testing.T, b *Bed) {
				// The worker stays warm, and so remembers what each document was told.
				for records, deliveries := b.Records(Many(1000, good)...), 0; len(records) > 0 && deliveries < 2; deliveries++ {
					records = records[len(records)-b.Process(records).HandedBack:]
				}
				b.WantCounts("j", 1000, 0)
				if last := w.done[len(w.done)-1]; last > length+10*time.Second {
					t.Errorf("told to wait for %s s, the work ended %s after the outage", seconds, last-length)
				}
			})
		}
	}
}

// Which document probes first is random, so the test is repeated.
func TestRetryAfterEndsWithAnOutageThatAnEarlierDeliveryMet(t *testing.T) {
	for range 12 {
		w := downFor(100 * time.Millisecond)
		inMaintenance := http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
			reply.Header().Set("Retry-After", "120")
			w.ServeHTTP(reply, request)
		})
		Virtual(t, Options{Pipeline: callsService, Service: inMaintenance}, func(t *testing.T, b *Bed) {
			records := b.Records(Many(2, good)...)
			if summary := b.ProcessWithin(time.Second, records[:1]); summary.HandedBack != 1 {
				t.Fatalf("the outage was not waited for: %+v", summary)
			}
			b.Process(records)
			b.WantCounts("j", 2, 0)
		})
	}
}

// The last calls of a batch fail just after their neighbours succeeded, as a bad record's would.
func TestOutageThatBeginsAtAnyMomentCostsNoRecord(t *testing.T) {
	for begin := 5 * time.Millisecond; begin < 50*time.Millisecond; begin += 10 * time.Millisecond {
		w := &weather{stretches: [][2]time.Duration{{begin, begin + 8*time.Second}}}
		Virtual(t, Options{Pipeline: callsService, Service: w}, func(_ *testing.T, b *Bed) {
			b.Deliver(Many(4*16+1, good)...)
			b.WantCounts("j", 4*16+1, 0)
		})
	}
}

// A call may still be hanging when another is served, and an invocation may end before each call is made again.
func TestOutageThatEndsAtAnyMomentCostsNoRecord(t *testing.T) {
	for name, test := range map[string]struct {
		records, servedFirst int
		timeout              string
		hangs                bool
	}{
		"few calls hang": {2, 0, "5s", true}, "many calls hang": {40, 0, "5s", true}, "many calls fail": {40, 0, "5s", false},
		"the last calls hang": {10, 8, "5s", true}, "the last calls hang for long": {10, 8, "12s", true},
	} {
		for length := 15 * time.Second; length < 36*time.Second; length += 700 * time.Millisecond {
			t.Run(fmt.Sprint(name, " for ", length), func(t *testing.T) {
				w := downFor(length)
				var calls atomic.Int64
				slowService := http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
					switch {
					case calls.Add(1) <= int64(test.servedFirst) || !w.down():
						time.Sleep(time.Second)
					case test.hangs:
						<-request.Context().Done()
					default:
						reply.WriteHeader(http.StatusServiceUnavailable)
					}
				})
				pipeline := `service: {url: "http://127.0.0.1/{pk}", timeout: ` + test.timeout + "}"
				Virtual(t, Options{Pipeline: pipeline, Service: slowService}, func(_ *testing.T, b *Bed) {
					b.DeliverUntilSettled(Many(test.records, good)...)
					b.WantCounts("j", test.records, 0)
				})
			})
		}
	}
}

// Calls that go out together reach the service in any order, so those that got through prove nothing against the rest.
func TestCallsBesideTheFirstToMeetAnOutageDoNotBlameIt(t *testing.T) {
	for _, settings := range []string{"timeout: 12s", "timeout: 16s", "timeout: 20s", "retry: {attempts: 1}", "retry: {attempts: 2}"} {
		t.Run(settings, func(t *testing.T) {
			var began time.Time
			overtaken := http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				if since := time.Since(began); since < 40*time.Second && (since > time.Second || request.URL.Path == "/1") {
					<-request.Context().Done()
				}
				time.Sleep(100 * time.Millisecond)
			})
			pipeline := `service: {url: "http://127.0.0.1/{pk}", concurrency: 2, ` + settings + "}"
			Virtual(t, Options{Pipeline: pipeline, Service: overtaken}, func(_ *testing.T, b *Bed) {
				began = time.Now()
				b.DeliverUntilSettled(Many(5, good)...)
				b.WantCounts("j", 5, 0)
			})
		})
	}
}

// The second document succeeds in every delivery. The third is for the same item, so the second cannot serve as a witness.
func TestCallThatSucceedsAgainInEachDeliveryDoesNotRestartTheHold(t *testing.T) {
	service := http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/defers":
			time.Sleep(time.Second)
			reply.Header().Set("Retry-After", "86400")
			reply.WriteHeader(http.StatusTooManyRequests)
		case "/hangs":
			<-request.Context().Done()
		}
	})
	const pipeline = "service: {url: 'http://127.0.0.1/{does}'}\nretry: {hold: 3m}"
	Virtual(t, Options{Pipeline: pipeline, Service: service}, func(_ *testing.T, b *Bed) {
		const document = `{"jobId":"j","pk":"%s","sk":"s","does":"%s"}`
		records := b.Records(fmt.Sprintf(document, "a", "defers"), fmt.Sprintf(document, "b", "well"), fmt.Sprintf(document, "b", "hangs"))
		for began := time.Now(); len(records) > 0 && time.Since(began) < 10*time.Minute; {
			records = records[len(records)-b.Process(records).HandedBack:]
		}
		b.WantCounts("j", 1, 2)
	})
}

func TestProbesAreJittered(t *testing.T) {
	w := downFor(45 * time.Second)
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		w.strike(b, b.Writes, serverError)
		b.Deliver(Many(20, good)...)
		gaps := map[time.Duration]bool{}
		for i := len(w.failed) - 10; i < len(w.failed); i++ {
			gaps[w.failed[i]-w.failed[i-1]] = true
		}
		Equal(t, "different gaps among the last ten", len(gaps), 10)
	})
}

func TestHoldRunsFromTheFirstMeetingAndSurvivesColdStarts(t *testing.T) {
	for pipeline, hold := range map[string]time.Duration{"": 10 * time.Minute, "retry: {hold: 90s}": 90 * time.Second, NoHold: 0} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			b.Fail(b.Writes, serverError)
			for batch := range 2 {
				started := time.Now()
				b.DeliverUntilSettled(Many(5, good)...)
				if took := time.Since(started); took < hold || took > hold+15*time.Second {
					t.Errorf("batch %d was given up on after %s, with a hold of %s", batch, took, hold)
				}
			}
			for _, letter := range b.Letters() {
				Equal(t, "exhausted, with attempts of its own", []any{letter.Reason, letter.Attempts >= 8}, []any{"exhausted", true})
			}
			b.WantCounts("j", 0, 10)
		})
	}
}

func TestRecordThatFailsAmongHealthyOnesGoesStraightToTheQueue(t *testing.T) {
	for _, pipeline := range []string{"", "guard: false"} {
		for _, place := range []int{0, 100, 299} {
			Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
				b.Fail(b.WritesWith(fmt.Sprintf(`"%d"`, place)), serverError)
				started := time.Now()
				summary := b.Deliver(Many(300, good)...)
				Equal(t, "exhausted, waited, and in time",
					[]any{summary.Outcomes[change.Exhausted], summary.Waited, time.Since(started) < 8*time.Second}, []any{1, false, true})
				Equal(t, "attempts", b.WantLetters("exhausted")[0].Attempts, 8)
			})
		}
	}
}

func TestDisabledKeyIsTheDeploymentsFault(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Fail(b.Writes, front.Fault{Code: front.Validation, Message: "KMS key disabled error: the key is disabled"})
		summary := b.Process(b.Records(Many(3, good)...))
		_, waiting := errors.AsType[*retry.Outage](summary.Cause)
		Equal(t, "handed back, as an outage", []any{summary.HandedBack, waiting}, []any{3, false})
		Contains(t, b.Log.String(), "the deployment is at fault", "enable the KMS key")
	})
}

func TestLongRunOfFailingRecordsIsNoOutage(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		// With a latency, the good ones are under way before the first failure can stop calls.
		b.Set(front.Conditions{Latency: 5 * time.Millisecond, Script: func(_ context.Context, call front.Call) front.Fault {
			if b.WritesWith(`"bad-`)(call) {
				return serverError
			}
			return front.Fault{}
		}})
		summary := b.Deliver(append(Many(10, good), Many(200, `{"pk":"bad-%d","sk":"s"}`)...)...)
		Equal(t, "outcomes", summary.Outcomes, map[change.Outcome]int{change.Written: 10, change.Exhausted: 200})
	})
}

// The second window's only witnesses are calls of the first, whose round has ended.
func TestOutageThatBeginsBetweenWindowsIsWaitedOut(t *testing.T) {
	var calls atomic.Int64
	var endsAt time.Time
	code := &pipeline.Code{Writes: func(context.Context, record.Document) ([]change.Write, error) {
		if calls.Add(1) <= 10 || time.Now().After(endsAt) {
			return nil, nil
		}
		time.Sleep(150 * time.Millisecond)
		return nil, retry.Again(errors.New("unavailable"), 0)
	}}
	Virtual(t, Options{Code: code}, func(t *testing.T, b *Bed) {
		b.Worker.WindowDocuments, endsAt = 10, time.Now().Add(20*time.Second)
		Equal(t, "it waited", b.Deliver(Many(20, good)...).Waited, true)
		b.WantCounts("j", 20, 0)
	})
}

func TestWitnessOfTheTableChangesNothing(t *testing.T) {
	for _, pipeline := range []string{"", "guard: false", "delete_when: {op: delete}\nversion: n"} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			b.Worker.WindowDocuments = 2
			b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
				if b.WritesWith("doomed")(call) {
					return serverError
				}
				return front.Fault{}
			}})
			const newest = `{"n":3,"pk":"a","sk":"s"}`
			summary := b.Deliver(`{"n":1,"pk":"a","sk":"s"}`, `{"n":2,"pk":"a","sk":"s"}`, newest, `{"n":4,"pk":"doomed","sk":"s"}`)
			Equal(t, "it waited", summary.Waited, false)
			b.WantLetters("exhausted")
			b.WantItems(newest)
		})
	}
}

func TestDeletesWaitOutAnOutageOfTheirTombstones(t *testing.T) {
	Virtual(t, Options{Pipeline: "delete_when: {op: delete}"}, func(_ *testing.T, b *Bed) {
		downFor(20*time.Second).strike(b, b.WritesInTransaction, serverError)
		b.Deliver(append(Many(20, good), `{"jobId":"j","pk":"x","sk":"s","op":"delete"}`)...)
		b.WantCounts("j", 21, 0)
	})
}
