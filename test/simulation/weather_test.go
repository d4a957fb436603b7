package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/retry"
)

type outage int

const (
	noOutage outage = iota
	queueDown
	queueDropsEntries
	bucketDown
	statusDown
	tableDenied
	hotKeyDead
	// These are waited out.
	tableDown
	tableHangs
	tableThrottled
	othersDown
	callsHang
	callsInMaintenance
	callsDown
)

// weather is what goes wrong during one invocation or redrive. Its zero value only refuses what is always refused.
type weather struct {
	s *simulation
	// chance is the share of calls that get a fault of their own.
	chance float64
	outage outage
	// The outage ends at endsAt.
	endsAt time.Time
	// killAt is the call at which the process dies, or zero.
	killAt int
	seed   uint64
	// limited says that the table has a low limit, and hideReasons leaves the reason out of throttles.
	limited, hideReasons bool

	mu       sync.Mutex
	calls    int
	seen     map[string]uint64
	failures map[string]int // by write
	// downCalls counts the calls that met the outage, and pacedCalls those of them that came before it was known as one.
	downCalls, pacedCalls int
	throttledAt           time.Time
}

func (s *simulation) calm() *weather {
	w := &weather{s: s, seen: map[string]uint64{}, failures: map[string]int{}}
	s.weather.Store(w)
	s.Set(front.Conditions{Script: w.script})
	return w
}

func (s *simulation) stormy() *weather {
	w, random := s.calm(), s.Rand
	w.chance, w.seed = pick(random, 0, 0, 0.05, 0.2, 0.5), random.Uint64()
	if random.IntN(5) < 2 {
		anyLength := time.Duration(2000+random.IntN(50_000)) * time.Millisecond
		w.outage, w.endsAt = outage(1+random.IntN(int(callsDown))), time.Now().Add(pick(random, 2*time.Second, anyLength, anyLength, time.Hour))
	}
	if random.IntN(4) == 0 {
		w.killAt = 1 + random.IntN(pick(random, 8, 16, 48))
	}
	conditions := front.Conditions{
		Script: w.script, Latency: time.Duration(1+random.IntN(20)) * time.Millisecond, Table: s.Table, OtherTables: []string{s.copies, s.totals},
		PartitionUnits: pick(random, 0, 0, 0, 2, 10), TableUnits: pick(random, 0, 0, 0, 0, 5), HideReasons: random.IntN(3) == 0,
	}
	if s.parking && random.IntN(2) == 0 {
		conditions.PartitionUnits = 4
	}
	w.limited, w.hideReasons = conditions.PartitionUnits+conditions.TableUnits > 0, conditions.HideReasons
	s.throttled = s.throttled || w.limited
	s.Set(conditions)
	return w
}

func (w *weather) killed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dead()
}

func (w *weather) dead() bool { return w.killAt > 0 && w.calls >= w.killAt }

var faults = []front.Fault{
	{Code: front.ServerError}, {Code: front.ServerError, Applied: true}, {Hang: true}, {Hang: true, Applied: true},
	{Code: front.Throughput, Reason: front.HotKeyRange}, {Code: front.Throughput, Reason: front.TableCapacity}, {Code: front.Throughput},
	{Code: front.Throttling, Reason: "IndexWriteKeyRangeThroughputExceeded"}, {Code: front.RequestLimit, Reason: "TableWriteAccountLimitExceeded"},
	{Code: "TransactionConflictException"},
	{Entry: func(index int) bool { return index%2 == 0 }}, {Entry: func(index int) bool { return index == 1 }},
}

func (w *weather) script(_ context.Context, call front.Call) front.Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, write := call.Operation, w.s.Writes(call)
	if len(call.Actions) > 0 {
		last := call.Actions[len(call.Actions)-1]
		name += map[string]string{w.s.Table: "main" + last.Sort, w.s.copies: "copy" + last.Sort, w.s.totals: last.Partition}[last.Table]
	}
	random, poisoned := w.randomFor(name), write && bytes.Contains(call.Body, []byte(poisonText))
	// Nothing that a dead process says reaches AWS, except perhaps the call that it died in.
	if w.calls++; w.dead() {
		return front.Fault{Code: front.Denied, Applied: w.calls == w.killAt && random.IntN(2) == 0 && !poisoned}
	}
	// Unguarded, a commit that comes late can end a replay that has taken an item back.
	if (w.writesTo(call, w.s.totals) || w.s.Commits(call) || notesForGood(call)) && random.IntN(4) == 0 && w.s.mode != unguarded {
		w.s.delay(call)
	}
	fault, down := w.outageFault(call)
	if down {
		w.countDownCall()
	} else if random.Float64() < w.chance {
		fault = pick(random, faults...)
	}
	if poisoned {
		if fault.Applied = false; fault.Code == "" && !fault.Hang {
			return front.Fault{Code: front.Validation}
		}
	}
	if write && (fault.Hang || fault.Code == front.ServerError) {
		for _, name := range writesOf(call) {
			w.failures[name]++
		}
	}
	return fault
}

func notesForGood(call front.Call) bool {
	return call.Operation == "UpdateItem" && bytes.Contains(call.Body, []byte(", revision = :proposed"))
}

// pacedFor is how long a key or a table that has been admitting writes takes throttles for its rate.
const pacedFor = 2 * time.Second

func (w *weather) countDownCall() {
	if w.outage == tableThrottled && w.throttledAt.IsZero() {
		w.throttledAt = time.Now()
	}
	if w.downCalls++; time.Since(w.throttledAt) < pacedFor {
		w.pacedCalls++
	}
}

func (w *weather) writesTo(call front.Call, table string) bool {
	count := len(call.Actions)
	return count > 0 && call.Actions[count-1].Table == table && call.Actions[count-1].Units > 0
}

// randomFor depends on what a call is for and not on when it comes, so that a seed mostly repeats itself.
func (w *weather) randomFor(name string) *rand.Rand {
	w.seen[name]++
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, name, w.seen[name])
	return rand.New(rand.NewPCG(w.seed, hash.Sum64()))
}

func (w *weather) outageFault(call front.Call) (front.Fault, bool) {
	write, serverError := w.s.Writes(call), front.Fault{Code: front.ServerError}
	if !time.Now().Before(w.endsAt) {
		return front.Fault{}, false
	}
	switch w.outage {
	case queueDown:
		return only(call.Service == "sqs", serverError)
	case queueDropsEntries:
		return only(call.Service == "sqs", front.Fault{Entry: func(index int) bool { return index == 0 }})
	case bucketDown:
		return only(call.Service == "s3", serverError)
	case statusDown:
		return only(w.writesTo(call, w.s.StatusTable), serverError)
	case tableDown:
		return only(write, serverError)
	case tableHangs:
		return only(write, front.Fault{Hang: true})
	case tableThrottled:
		return only(write, front.Fault{Code: front.Throughput, Reason: front.TableCapacity, Action: len(call.Actions) - 1})
	case othersDown:
		return only(w.writesTo(call, w.s.copies) || w.writesTo(call, w.s.totals), front.Fault{Code: front.ServerError, Applied: w.calls%2 == 0})
	case tableDenied:
		return only(write, front.Fault{Code: front.Denied})
	case hotKeyDead:
		hot := func(index int) bool { return call.Actions[index].Partition == "hot" }
		if call.Operation == "BatchWriteItem" {
			return front.Fault{Entry: hot}, true
		}
		return only(write && hot(len(call.Actions)-1), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
	default:
		return front.Fault{}, false
	}
}

func only(hit bool, fault front.Fault) (front.Fault, bool) {
	if !hit {
		return front.Fault{}, false
	}
	return fault, true
}

var guardedSince = regexp.MustCompile(`":S":\{"S":"\w+"`)

// writesOf names each write of a call, alike on every attempt. Unguarded deletes cannot be told apart.
func writesOf(call front.Call) (names []string) {
	since := guardedSince.Find(call.Body)
	for _, action := range call.Actions {
		if rank := action.Item["rank"].N; rank != nil {
			names = append(names, action.Name+" "+*rank)
		} else if since != nil && action.Name != "ConditionCheckItem" {
			names = append(names, fmt.Sprint(action.Name, " ", len(action.Item), " ", string(since)))
		}
	}
	return names
}

// answer is what the service, or the dependency of Go code, does with a document.
type answer int

const (
	fine answer = iota
	fails
	hangs
	defers // for a day
	inMaintenance
	refuses
)

// maintenanceWait is the Retry-After that every call gets during maintenance.
const maintenanceWait = 40 * time.Second

func (w *weather) answerTo(document []byte) answer {
	w.mu.Lock()
	defer w.mu.Unlock()
	for how, a := range map[string]answer{" fails": fails, " hangs": hangs, " defers": defers} {
		if bytes.Contains(document, []byte(breakingText+how)) && !w.s.callsMended.Load() {
			return a
		}
	}
	random := w.randomFor(string(document))
	switch {
	case w.outage >= callsHang && time.Now().Before(w.endsAt):
		if w.downCalls++; w.outage == callsInMaintenance {
			w.s.askedToWaitUntil.Store(time.Now().Add(maintenanceWait).UnixMilli())
		}
		return map[outage]answer{callsHang: hangs, callsInMaintenance: inMaintenance, callsDown: fails}[w.outage]
	case random.Float64() < w.chance:
		return pick(random, fails, fails, hangs, refuses)
	}
	return fine
}

// call is the dependency of Go code.
func (s *simulation) call(ctx context.Context, document []byte) error {
	switch s.weather.Load().answerTo(document) {
	case fails:
		return retry.Again(errors.New("the API is busy"), 0)
	case defers:
		return retry.Again(errors.New("the API is busy"), 24*time.Hour)
	case inMaintenance:
		return retry.Again(errors.New("the API is in maintenance"), maintenanceWait)
	case hangs:
		<-ctx.Done()
		return ctx.Err()
	case refuses:
		panic("the API said no")
	default:
		return retry.Sleep(ctx, time.Duration(document[len(document)/2]%7)*time.Millisecond)
	}
}

// ServeHTTP is the pipeline's service.
func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	document, _ := io.ReadAll(r.Body)
	switch s.weather.Load().answerTo(document) {
	case defers:
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusTooManyRequests)
	case inMaintenance:
		w.Header().Set("Retry-After", fmt.Sprint(maintenanceWait.Seconds()))
		w.WriteHeader(http.StatusServiceUnavailable)
	case fails:
		w.WriteHeader(http.StatusServiceUnavailable)
	case hangs:
		<-r.Context().Done()
	case refuses:
		w.WriteHeader(http.StatusConflict)
	case fine:
	}
}
