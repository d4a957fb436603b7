package writer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/writer"
)

// reportOn makes one round, and returns what the writer says of it.
func reportOn(b *Bed, round apply.Round, documents ...string) (writer.Report, []apply.Task) {
	applier := b.Worker.Appliers.Take()
	defer b.Worker.Appliers.Give(applier)
	tasks := b.Tasks(applier, b.Records(documents...))
	return applier.Apply(b.T.Context(), tasks, round).Tables[0], tasks
}

// items gives a partition key so many items.
func items(key string, count int) []string { return Many(count, `{"pk":"`+key+`","sk":"%d"}`) }

// throttle fails the first calls of some partition keys.
func throttle(b *Bed, fault front.Fault, times map[string]int) {
	var mu sync.Mutex
	b.Set(front.Conditions{Latency: latency, Script: func(_ context.Context, call front.Call) front.Fault {
		mu.Lock()
		defer mu.Unlock()
		if !b.Writes(call) || times[call.Actions[0].Partition] == 0 {
			return front.Fault{}
		}
		times[call.Actions[0].Partition]--
		return fault
	}})
}

func keysOf(paces []writer.PacedKey) (keys []string) {
	for _, hot := range paces {
		keys = append(keys, hot.Key)
	}
	return keys
}

func TestReportNamesTheBusiestHotKeysAndNoQuietOne(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: latency, Table: b.Table, PartitionUnits: 8})
		documents := items("quiet", 10)
		for i, key := range []string{"a", "b", "c", "d", "e", "f"} {
			documents = append(documents, items(key, 50+i)...)
		}
		report, _ := reportOn(b, apply.Round{}, documents...)
		var named []string
		for _, hot := range report.HotKeys {
			named = append(named, fmt.Sprint(hot.Key, " ", hot.Items))
		}
		Equal(t, "keys, with their items", named, []string{"f 55", "e 54", "d 53", "c 52", "b 51"})
		Equal(t, "paces", keysOf(report.Paces), []string{"f", "e", "d", "c", "b"})
	})
}

func TestTablesPaceIsReportedAndKeptForTheNextBatch(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		throttle(b, front.Fault{Code: front.RequestLimit, Reason: front.TableCapacity}, map[string]int{"a": 1})
		for range 2 {
			report, _ := reportOn(b, apply.Round{}, items("a", 3)...)
			Equal(t, "paces", keysOf(report.Paces), []string{""})
		}
	})
}

func TestIndexKeyThatNoWriteNamesIsPacedAsOneKey(t *testing.T) {
	for _, schema := range []item.Schema{byOwner, {}} {
		Virtual(t, Options{Schema: schema}, func(t *testing.T, b *Bed) {
			limit := rate.NewLimiter(100, 10)
			calls := b.Fail(func(call front.Call) bool { return b.Writes(call) && !limit.Allow() }, indexThrottle(b))
			report, tasks := reportOn(b, apply.Round{}, Many(200, `{"pk":"%d","sk":"s"}`)...)
			Equal(t, "paces", keysOf(report.Paces), []string{"?"})
			Equal(t, "all are written", slices.ContainsFunc(tasks, func(t apply.Task) bool { return t.Outcome != change.Written }), false)
			Equal(t, "a write is throttled about once", calls.Load() < 260, true)
		})
	}
}

func TestTableIsPacedOnlyIfMostOfItsPartitionsThrottle(t *testing.T) {
	for name, test := range map[string]struct {
		// full is how many of four partitions throttle, and share is how often each of those does.
		full  int
		share float64
		paced bool
	}{
		"one partition is full":         {1, 0.8, false},
		"one is a little too busy":      {1, 0.3, false},
		"all are full":                  {4, 0.5, true},
		"all are a little too busy":     {4, 0.2, true},
		"all throttle, but very seldom": {4, 0.02, false},
	} {
		for _, reason := range []string{front.HotKeyRange, ""} {
			Virtual(t, Options{}, func(t *testing.T, b *Bed) {
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(1, 2))
				b.Set(front.Conditions{Latency: latency, Script: func(_ context.Context, call front.Call) front.Fault {
					// Calls that end at the same instant would be answered in the scheduler's order, which favours throttles.
					time.Sleep(rand.N(latency))
					mu.Lock()
					defer mu.Unlock()
					if b.Writes(call) && Must(strconv.Atoi(call.Actions[0].Partition))(t)%4 < test.full && random.Float64() < test.share {
						return front.Fault{Code: front.Throughput, Reason: reason}
					}
					return front.Fault{}
				}})
				report, _ := reportOn(b, apply.Round{}, Many(1500, `{"pk":"%d","sk":"s"}`)...)
				Equal(t, name+": the table is paced, and keys are named",
					[]bool{report.TablePace > 0, len(report.HotKeys) > 0}, []bool{test.paced, false})
			})
		}
	}
}

func TestThrottleWithNoReasonOnAPacedTableSlowsOnlyABusyKey(t *testing.T) {
	for count, want := range map[int][]string{1: {""}, 200: {"", "a"}} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			recall(b, change.HotKey{Pace: 1000})
			throttle(b, front.Fault{Code: front.Throughput}, map[string]int{"a": 1})
			report, _ := reportOn(b, apply.Round{}, items("a", count)...)
			Equal(t, "paces", keysOf(report.Paces), want)
		})
	}
}

func TestKeyIsParkedOnlyIfItIsBusyAndSlowOrIsShutOut(t *testing.T) {
	for name, test := range map[string]struct {
		pace, items, throttles int
		parks                  bool
	}{
		"many items at a slow pace":  {pace: 2, items: 11, parks: true},
		"few items at a slow pace":   {pace: 2, items: 10},
		"many items at a fast pace":  {pace: 1000, items: 200},
		"many items, one throttle":   {pace: 1000, items: 200, throttles: 1},
		"many items, many throttles": {pace: 1000, items: 200, throttles: 500, parks: true},
		"it is shut out":             {items: 20, throttles: 1000, parks: true},
	} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			recall(b, change.HotKey{Key: "a", Pace: test.pace})
			throttle(b, hotKeyRange, map[string]int{"a": test.throttles})
			_, tasks := reportOn(b, apply.Round{ParkAfter: 50 * time.Millisecond}, items("a", test.items)...)
			Equal(t, name, slices.ContainsFunc(tasks, func(t apply.Task) bool { return t.Outcome == change.Parked }), test.parks)
		})
	}
}

func TestOneKeyHasOnlySoManyWritesUnderWay(t *testing.T) {
	for pace, want := range map[int]int64{0: 32, 100: 7} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			recall(b, change.HotKey{Key: "a", Pace: pace})
			var started atomic.Int64
			b.Set(front.Conditions{Latency: time.Second, Script: func(_ context.Context, call front.Call) front.Fault {
				if b.Writes(call) {
					started.Add(1)
				}
				return front.Fault{}
			}})
			var round sync.WaitGroup
			round.Go(func() { reportOn(b, apply.Round{}, items("a", 100)...) })
			time.Sleep(900 * time.Millisecond)
			Equal(t, "writes before the first answer", started.Swap(0), want)
			time.Sleep(time.Second)
			if next := started.Load(); next < want || next > min(2*want, 32) {
				t.Errorf("%d writes followed the first %d", next, want)
			}
			round.Wait()
		})
	}
}
