package consumer_test

import (
	"context"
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
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestAttemptsThatOutlastAnInvocationEndInIt(t *testing.T) {
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	for settings, misbehave := range map[string]http.HandlerFunc{
		"timeout: 10s": hang, "retry: {attempts: 6}": hang, "timeout: 5m": hang,
		"method: POST": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "86400")
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		var others atomic.Int64
		service := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Millisecond)
			if r.URL.Path == "/5" {
				misbehave(w, r)
			} else {
				others.Add(1)
			}
		})
		Virtual(t, Options{Pipeline: `service: {url: "http://127.0.0.1/{pk}", ` + settings + "}", Service: service}, func(t *testing.T, b *Bed) {
			b.Deliver(Many(40, good)...)
			b.WantCounts("j", 39, 1)
			b.WantLetters("exhausted")
			const mostWitnesses = 6 // One for each attempt, if it happens to have been called last.
			if calls := others.Load(); calls < 39 || calls > 39+mostWitnesses {
				t.Errorf("%d calls for its 39 neighbours with %s", calls, settings)
			}
		})
	}
}

func TestCodeThatNeverReturnsIsItsDocumentsDeadLetter(t *testing.T) {
	var end chan struct{}
	code := &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		if strings.Contains(string(d.Data), `"0"`) {
			<-end
		}
		return nil, nil
	}}
	for _, records := range []int{1, 3} {
		Virtual(t, Options{Code: code}, func(_ *testing.T, b *Bed) {
			end = make(chan struct{})
			defer close(end)
			b.Deliver(Many(records, good)...)
			b.WantLetters("the transform did not return")
		})
	}
}

// commitsFor delivers payloads, and returns how many transactions counted them.
func commitsFor(b *Bed, payloads ...string) int64 {
	commits := b.FailFirst(0, b.Commits, front.Fault{})
	b.Deliver(payloads...)
	return commits.Load()
}

func TestRefusedBytesCountTowardTheWindow(t *testing.T) {
	bomb := Gzip(strings.Repeat(" ", record.MaxInflatedBytes+1))
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		if commits := commitsFor(b, append(Many(1, good), slices.Repeat([]string{bomb}, 7)...)...); commits < 3 {
			t.Errorf("seven records that inflate past the limit were settled in %d steps", commits)
		}
	})
}

func TestWhatIsBuiltCountsTowardTheWindow(t *testing.T) {
	Virtual(t, Options{Pipeline: "each: all\nset: {pk: a, sk: s, copy: '<{big}>'}"}, func(t *testing.T, b *Bed) {
		payload := fmt.Sprintf(`{"big":%q,"all":[%s{}]}`, strings.Repeat("x", 120<<10), strings.Repeat("{},", 999))
		if commits := commitsFor(b, payload); commits < 3 {
			t.Errorf("120 MB of items were built in %d windows", commits)
		}
	})
}

func TestHandlerIsSafeForConcurrentInvocations(t *testing.T) {
	Virtual(t, Options{Pipeline: callsService + "each: all", Service: new(weather)}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: time.Millisecond, Table: b.Table, PartitionUnits: 20})
		var running sync.WaitGroup
		for shard := range 4 {
			records := b.Records(Many(20, fmt.Sprintf(`{"jobId":"j","all":[{"pk":"hot","sk":"%d %%d"}]}`, shard))...)
			for i := range records {
				records[i].Position.Shard = fmt.Sprint("shard-", shard)
			}
			event := Must(record.EncodeEvent(records))(t)
			running.Go(func() {
				response, err := b.Worker.Handle(t.Context(), event)
				Equal(t, "handed back, and the error", []any{len(response.BatchItemFailures), err}, []any{0, nil})
			})
		}
		running.Wait()
		b.WantCounts("j", 80, 0)
	})
}

func TestInvocationThatLosesTheMarkHandsItsBatchBack(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		records, rival := b.Records(Many(10, good)...), Must(b.Consumer(b.Log.Logger()))(t)
		var raced atomic.Bool
		b.Set(front.Conditions{Script: func(ctx context.Context, call front.Call) front.Fault {
			if b.Commits(call) && !raced.Swap(true) {
				rival.Process(ctx, records[:4])
			}
			return front.Fault{}
		}})
		Equal(t, "handed back", b.Process(records).HandedBack, 10)
		Equal(t, "handed back again", b.Process(records).HandedBack, 0)
		b.WantCounts("j", 10, 0)
	})
}

func TestAggregatesThatComeOutOfOrderAreAllCounted(t *testing.T) {
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		put := func(ordinal int64) string {
			return Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: ordinal}, fmt.Sprintf(good, ordinal))
		}
		parent, child := b.Records(put(1), put(2), put(3)), b.Records(put(3), put(4))
		for i := range child {
			child[i].Position.Shard = "child"
		}
		b.Process(child)
		b.Process(parent)
		b.WantCounts("j", 4, 0)
	})
}

func TestBisectedRedeliveryBringsNoDeletedItemBack(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold + "delete_when: {op: delete}"}, func(t *testing.T, b *Bed) {
		records := b.Records(`{"pk":"a","sk":"s"}`, `{"pk":"a","sk":"s","op":"delete"}`)
		b.Fail(b.Commits, serverError)
		Equal(t, "handed back", b.Process(records).HandedBack, 2)
		b.Calm()
		b.Restart()
		Equal(t, "superseded", b.Process(records[:1]).Outcomes[change.Superseded], 1)
		b.WantItems()

		transactions := b.FailFirst(0, b.WritesInTransaction, front.Fault{})
		b.Process(append(records[1:], b.Records(`{"pk":"a","sk":"s"}`)...))
		Equal(t, "transactions for a later put", transactions.Load(), 0)
	})
}

func TestRedeliveryBringsBackNoItemThatItsOwnRecordDeleted(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold + "delete_when: {op: delete}"}, func(t *testing.T, b *Bed) {
		records := b.Records(`[{"pk":"a","sk":"s"},{"pk":"a","sk":"s","op":"delete"}]`)
		b.Fail(b.Commits, serverError)
		Equal(t, "handed back", b.Process(records).HandedBack, 1)
		b.Calm()
		b.Worker.WindowDocuments = 1
		Equal(t, "superseded", b.Process(records).Outcomes[change.Superseded], 1)
	})
}

func TestServiceGetsTheDocumentsOfOneItemInOrder(t *testing.T) {
	var called []string
	service := http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/first" {
			time.Sleep(time.Second)
		}
		called = append(called, request.URL.Path)
	})
	Virtual(t, Options{Pipeline: "service: {url: 'http://127.0.0.1/{name}'}", Service: service}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"pk":"a","sk":"s","name":"first"}`, `{"pk":"a","sk":"s","name":"second"}`)
		Equal(t, "the calls that were answered", called, []string{"/first", "/second"})
	})
}

func TestEachTableHasItsOwnKeyAndHealth(t *testing.T) {
	other := Name()
	options := Options{
		Pipeline: fmt.Sprintf("routes: [{writes: [{}, {table: %s, pick: [id]}]}]", other),
		Others:   map[string]item.Schema{other: {Key: []item.KeyAttribute{{Name: "id", Type: "N"}}}},
	}
	Virtual(t, options, func(t *testing.T, b *Bed) {
		downFor(20*time.Second).strike(b, func(call front.Call) bool { return call.Operation == "PutItem" && !b.Writes(call) }, serverError)
		b.Deliver(append(Many(20, `{"id":%[1]d,"pk":"%[1]d","sk":"s"}`), `{"pk":"no id","sk":"s"}`)...)
		Equal(t, "writes to each table", []int{b.Usage(b.Table).Writes, b.Usage(other).Writes}, []int{20, 20})
		b.WantLetters("in table " + other + ", field id is missing")
	})
}

func TestDocumentThatIsStuckIsGivenUpOnEarlyOnlyIfNothingElseIsSettled(t *testing.T) {
	for _, window := range []int{0, 1} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			b.Worker.WindowDocuments = window
			b.Fail(b.WritesWith("stuck"), front.Fault{Hang: true})
			records := b.Records(fmt.Sprintf(good, 1), `{"jobId":"j","pk":"stuck","sk":"s"}`, fmt.Sprintf(good, 2))
			Equal(t, "handed back", b.ProcessWithin(15*time.Second, records).HandedBack, 2)
			b.WantLetters()

			b.Worker.WindowDocuments = 0
			b.ProcessWithin(15*time.Second, records[1:])
			b.WantLetters("an invocation has no time for more attempts")
		})
	}
}

func TestWindowIsSmallerIfItsDocumentsNeedCalls(t *testing.T) {
	for pipeline, commits := range map[string]int64{"": 1, callsService: 2} {
		Virtual(t, Options{Pipeline: pipeline, Service: new(weather)}, func(t *testing.T, b *Bed) {
			Equal(t, "commits", commitsFor(b, Many(1001, good)...), commits)
		})
	}
}
