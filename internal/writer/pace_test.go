package writer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/writer"
)

const latency = 5 * time.Millisecond

// paced names what the log says was paced: the hottest key, with its index if it has one, and the table.
func paced(b *Bed) (key string, table bool) {
	var line struct {
		HottestKeys []writer.HotKey
		TablePace   int
	}
	Check(b.T, json.NewDecoder(strings.NewReader(b.Log.String())).Decode(&line))
	for _, hot := range line.HottestKeys {
		if hot.Pace > 0 && hot.Throttles > 1 && key == "" {
			key = strings.TrimSpace(hot.Index + " " + hot.Key)
		}
	}
	return key, line.TablePace > 0
}

func TestThrottleSlowsWhatCausedIt(t *testing.T) {
	const hot, spread = `{"pk":"hot","sk":"%d"}`, `{"pk":"%d","sk":"s"}`
	for _, pipeline := range []string{"", "guard: false"} {
		for _, hidden := range []bool{false, true} {
			for document, limits := range map[string]front.Conditions{hot: {PartitionUnits: 200}, spread: {TableUnits: 200}} {
				Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
					limits.Table, limits.Latency, limits.HideReasons = b.Table, latency, hidden
					b.Set(limits)
					Equal(t, "written", b.Deliver(Many(500, document)...).Outcomes[change.Written], 500)
					key, table := paced(b)
					Equal(t, fmt.Sprint("the key and the table are paced, for ", document),
						[]bool{key == "hot", table}, []bool{document == hot, document == spread})
				})
			}
		}
	}
}

var byOwner = item.Schema{Indexed: []item.KeyAttribute{{Name: "owner", Type: "S"}}}

func indexThrottle(b *Bed) front.Fault {
	index := "arn:aws:dynamodb:us-east-1:0:table/" + b.Table + "/index/by-owner"
	return front.Fault{Code: front.Throttling, Reason: "IndexWriteKeyRangeThroughputExceeded", Resource: index}
}

// owned gives every tenth of a thousand documents the same owner.
func owned() (documents []string) {
	for n := range 1000 {
		owner := fmt.Sprint(n)
		if n%10 == 0 {
			owner = "hot"
		}
		documents = append(documents, fmt.Sprintf(`{"owner":%q,"pk":"%d","sk":"s"}`, owner, n))
	}
	return documents
}

func TestHotIndexKeyIsPacedAlone(t *testing.T) {
	Virtual(t, Options{Schema: byOwner}, func(t *testing.T, b *Bed) {
		limit := rate.NewLimiter(20, 5)
		b.Set(front.Conditions{Latency: latency, Script: func(_ context.Context, call front.Call) front.Fault {
			if b.WritesWith("hot")(call) && !limit.Allow() {
				return indexThrottle(b)
			}
			return front.Fault{}
		}})
		Equal(t, "written", b.Deliver(owned()...).Outcomes[change.Written], 1000)
		key, table := paced(b)
		Equal(t, "what is paced", []any{key, table}, []any{"owner hot", false})
	})
}

func TestDeadIndexKeyCostsOnlyItsOwnRecords(t *testing.T) {
	for _, schema := range []item.Schema{byOwner, {}} {
		Virtual(t, Options{Schema: schema}, func(t *testing.T, b *Bed) {
			b.Fail(b.WritesWith("hot"), indexThrottle(b))
			Equal(t, "outcomes", b.Deliver(owned()...).Outcomes, map[change.Outcome]int{change.Written: 900, change.Exhausted: 100})
		})
	}
}

func TestThrottlesThatIgnoreTheRateStarveNothing(t *testing.T) {
	for _, share := range []float64{0.05, 0.3, 0.5} {
		for document, fault := range map[string]front.Fault{
			`{"pk":"hot","sk":"%d"}`: hotKeyRange,
			`{"pk":"%d","sk":"s"}`:   {Code: front.RequestLimit, Reason: front.TableCapacity},
		} {
			Virtual(t, Options{}, func(t *testing.T, b *Bed) {
				var calls atomic.Uint64
				b.Set(front.Conditions{Latency: latency, Script: func(_ context.Context, call front.Call) front.Fault {
					if b.Writes(call) && rand.New(rand.NewPCG(1, calls.Add(1))).Float64() < share {
						return fault
					}
					return front.Fault{}
				}})
				Equal(t, "written", b.Deliver(Many(500, document)...).Outcomes[change.Written], 500)
			})
		}
	}
}

var hotKeyRange = front.Fault{Code: front.Throughput, Reason: front.HotKeyRange}

func TestPaceOutlastsAnInvocationAndThrottlesSpendNoAttempts(t *testing.T) {
	Virtual(t, Options{Pipeline: "retry: {attempts: 2}"}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: latency, Table: b.Table, PartitionUnits: 100})
		cold := b.Deliver(Many(300, `{"pk":"hot","sk":"a%d"}`)...)
		warm := b.Deliver(Many(300, `{"pk":"hot","sk":"b%d"}`)...)
		if warm.Throttles > 30 || warm.Throttles >= cold.Throttles {
			t.Errorf("%d throttles when cold, and %d when warm", cold.Throttles, warm.Throttles)
		}
		b.WantCounts("_unassigned", 600, 0)
		Contains(t, b.Log.String(), `"hottestKeys":[{"key":"hot","items":300`)
	})
}

func TestColdKeysDoNotWaitForAHotOne(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var lastCold atomic.Int64
		started := time.Now()
		noteCold := func(_ context.Context, call front.Call) front.Fault {
			if b.WritesWith("cold")(call) {
				lastCold.Store(int64(time.Since(started)))
			}
			return front.Fault{}
		}
		b.Set(front.Conditions{Latency: latency, Table: b.Table, PartitionUnits: 50, Script: noteCold})
		b.Deliver(append(Many(500, `{"pk":"hot","sk":"%d"}`), Many(90, `{"pk":"cold%d","sk":"s"}`)...)...)
		// First the shard's mark is read, its pipeline is noted, and the table is described.
		Equal(t, "the last cold write's start", time.Duration(lastCold.Load()), 3*latency)
	})
}

func TestDeadKeyIsGivenUpOnAsAWhole(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		const records = 5000
		calls := b.Fail(b.WritesWith(`"dead"`), hotKeyRange)
		summary := b.Deliver(append(Many(records, `{"pk":"dead","sk":"%d"}`), `{"pk":"live","sk":"s"}`)...)
		Equal(t, "outcomes", summary.Outcomes, map[change.Outcome]int{change.Exhausted: records, change.Written: 1})
		const windows, writesAtOnce, attempts = 2, 32, 8
		if calls.Load() > windows*(writesAtOnce+1)*attempts {
			t.Errorf("%d calls for a dead key", calls.Load())
		}
	})
}

func TestErrorsAfterAThrottleSpendAttempts(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold}, func(t *testing.T, b *Bed) {
		recall(b, change.HotKey{Key: "a", Pace: 100})
		var calls atomic.Int64
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			switch {
			case !b.Writes(call):
				return front.Fault{}
			case calls.Add(1) <= 3:
				return hotKeyRange
			default:
				return front.Fault{Code: front.ServerError}
			}
		}})
		b.Deliver(doc(`"a":1`))
		Equal(t, "calls: three throttles and eight attempts", b.WantLetters("InternalServerError")[0].Attempts, 11)
	})
}

func TestOneRoundWritesAllOfAHotKeysItemsWhileItsPaceChanges(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		recall(b, change.HotKey{Key: "hot", Pace: 19})
		b.Set(front.Conditions{Latency: latency, Table: b.Table, PartitionUnits: 200})
		Equal(t, "outcomes", slices.Compact(firstRound(b, Many(600, `{"pk":"hot","sk":"%d"}`)...)), []change.Outcome{change.Written})
	})
}

func TestOneRoundWritesMoreItemsThanCanWaitAtOnce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		recall(b, change.HotKey{Pace: 200})
		calls := b.Fail(b.Writes, front.Fault{})
		Equal(t, "outcomes", slices.Compact(firstRound(b, Many(1500, `{"pk":"%d","sk":"s"}`)...)), []change.Outcome{change.Written})
		Equal(t, "calls", calls.Load(), 1500)
	})
}
