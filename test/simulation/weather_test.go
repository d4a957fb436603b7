package simulation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
)

// outage is a dependency's failure for a while. The empty one is none.
type outage string

const (
	queueDown          outage = "queue down"
	queueDropsEntries  outage = "queue drops entries"
	bucketDown         outage = "bucket down"
	statusDown         outage = "status table down"
	tableDenied        outage = "table denied"
	hotKeyDead         outage = "hot key dead"
	tableDown          outage = "table down"
	tableHangs         outage = "table hangs"
	tableThrottled     outage = "table throttled"
	othersDown         outage = "other tables down"
	callsHang          outage = "calls hang"
	callsInMaintenance outage = "calls in maintenance"
	callsDown          outage = "calls down"
)

var (
	ofCalls = []outage{callsHang, callsInMaintenance, callsDown}
	// waitedOut are the outages that must make no dead letter within the hold.
	waitedOut = append([]outage{tableDown, tableHangs, tableThrottled, othersDown}, ofCalls...)
	outages   = append([]outage{queueDown, queueDropsEntries, bucketDown, statusDown, tableDenied, hotKeyDead}, waitedOut...)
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
	// limited says that the tables have a low limit.
	limited bool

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
		w.outage = pick(random, outages...)
		w.endsAt = time.Now().Add(pick(random, 2*time.Second, anyLength, anyLength, time.Hour))
	}
	if random.IntN(4) == 0 {
		w.killAt = 1 + random.IntN(pick(random, 8, 16, 48))
	}
	conditions := front.Conditions{
		Script: w.script, Latency: time.Duration(1+random.IntN(20)) * time.Millisecond,
		Table: s.Table, OtherTables: []string{s.copiesTable, s.totalsTable},
		PartitionUnits: pick(random, 0, 0, 0, 2, 10), TableUnits: pick(random, 0, 0, 0, 0, 5), HideReasons: random.IntN(3) == 0,
		Partitions: pick(random, 0, 1, 2, 4),
	}
	if s.parking && random.IntN(3) > 0 {
		conditions.PartitionUnits = 4
	}
	w.limited = conditions.PartitionUnits+conditions.TableUnits > 0
	s.throttled = s.throttled || w.limited
	s.Set(conditions)
	return w
}

func (w *weather) String() string {
	var parts lines
	parts.add(w.outage != "", "%s", w.outage)
	parts.add(w.chance > 0, "chance %.2f", w.chance)
	parts.add(w.limited, "limited")
	parts.add(w.killed(), "killed")
	return cmp.Or(parts.inline(), "calm")
}

func (w *weather) killed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dead()
}

func (w *weather) dead() bool { return w.killAt > 0 && w.calls >= w.killAt }

var faults = []front.Fault{
	{Code: front.ServerError}, {Code: front.ServerError, Applied: true}, {Hang: true}, {Hang: true, Applied: true},
	{Code: front.Throughput, Reason: front.HotKeyRange}, {Code: front.Throughput, Reason: front.TableCapacity},
	{Code: front.Throughput}, {Code: front.Throttling, Reason: "IndexWriteKeyRangeThroughputExceeded"},
	{Code: front.RequestLimit, Reason: "TableWriteAccountLimitExceeded"},
	{Code: "TransactionConflictException"},
	{Entry: func(index int) bool { return index%2 == 0 }}, {Entry: func(index int) bool { return index == 1 }},
}

func (w *weather) script(_ context.Context, call front.Call) front.Fault {
	if isApplication(call.Body) {
		return front.Fault{}
	}
	fault := w.faultFor(call)
	if w.s.onWrite != nil && w.s.Writes(call) && (fault.Applied || fault.Code == "" && !fault.Hang) {
		w.s.onWrite(call)
	}
	return fault
}

func (w *weather) faultFor(call front.Call) front.Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, write := call.Operation, w.s.Writes(call)
	if len(call.Actions) > 0 {
		last := call.Actions[len(call.Actions)-1]
		name += map[string]string{
			w.s.Table: mainTable + last.Sort, w.s.copiesTable: copiesTable + last.Sort, w.s.totalsTable: last.Partition,
		}[last.Table]
	}
	random, poisoned := w.randomFor(name), write && bytes.Contains(call.Body, []byte(poisonText))
	// Nothing that a dead process says reaches AWS, except perhaps the call that it died in.
	w.calls++
	if w.dead() {
		return front.Fault{Code: front.Denied, Applied: w.calls == w.killAt && random.IntN(2) == 0 && !poisoned}
	}
	// Unguarded, a commit that comes late can end a redelivery that has taken an item back.
	if w.mayComeAgain(call) && random.IntN(4) == 0 && w.s.alwaysGuarded() {
		w.s.delay(call)
	}
	fault, down := w.outageFault(call)
	if down {
		w.countDownCall()
	} else if random.Float64() < w.chance {
		fault = pick(random, faults...)
	}
	if poisoned {
		fault.Applied = false
		if fault.Code == "" && !fault.Hang {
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

// mayComeAgain reports whether a request must do no harm if it reaches DynamoDB a second time, steps later.
// Those are the sums, the commits, and the notes on a mark that a later request must not erase.
func (w *weather) mayComeAgain(call front.Call) bool {
	sum := w.writesTo(call, w.s.totalsTable) || w.s.Writes(call) && bytes.Contains(call.Body, []byte(`"_sluiceSum`))
	note := call.Operation == "UpdateItem" && bytes.Contains(call.Body, []byte(", revision = :proposed"))
	// A commit that carries writes begins with its mark, or with the failure that a redrive closes.
	withWrites := call.Operation == "TransactWriteItems" && commitsFirst.MatchString(call.Actions[0].Partition)
	return sum || note || w.s.Commits(call) || withWrites
}

func (s *simulation) delay(call front.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delayed = append(s.delayed, call)
}

// deliverDelayed sends each delayed request for which now says so.
func (s *simulation) deliverDelayed(now func() bool) {
	s.delayed = slices.DeleteFunc(s.delayed, func(call front.Call) bool {
		if !now() {
			return false
		}
		s.Repeat(call)
		return true
	})
}

// pacedFor is how long a key or a table that has been admitting writes takes throttles for its rate.
const pacedFor = 2 * time.Second

func (w *weather) countDownCall() {
	if w.outage == tableThrottled && w.throttledAt.IsZero() {
		w.throttledAt = time.Now()
	}
	w.downCalls++
	if time.Since(w.throttledAt) < pacedFor {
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
		toOthers := w.writesTo(call, w.s.copiesTable) || w.writesTo(call, w.s.totalsTable)
		return only(toOthers, front.Fault{Code: front.ServerError, Applied: w.calls%2 == 0})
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

var (
	commitsFirst = regexp.MustCompile(`^(mark|failures)#`)
	guardedSince = regexp.MustCompile(`":S":\{"S":"\w+"`)
	ownField     = regexp.MustCompile(`^f\d+$`)
)

// writesOf names each write of a call, alike on every attempt. Unguarded deletes cannot be told apart.
func writesOf(call front.Call) (names []string) {
	since := guardedSince.Find(call.Body)
	for _, action := range call.Actions {
		attributes := slices.Collect(maps.Keys(action.Item))
		if field := slices.IndexFunc(attributes, ownField.MatchString); field >= 0 {
			names = append(names, fmt.Sprint(action.Name, " ", attributes[field], " ", string(since)))
		} else if since != nil && action.Name != "ConditionCheckItem" {
			names = append(names, fmt.Sprint(action.Name, " ", len(action.Item), " ", string(since)))
		}
	}
	return names
}
