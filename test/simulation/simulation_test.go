// Package simulation drives the real worker and redrive through seeded faults under virtual time, and compares what they
// leave with the reference model.
//
// A seed chooses a design and a workload. The simulation then plays everything around Sluice: Lambda, the operator, the
// clock and the weather, which is what goes wrong. The check files say what must be true after each step. The oracle says
// what must be true at the end, and allowances_test.go lists every way in which that may differ from the model.
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/testbed"
)

var (
	seeds     = flag.Uint64("seeds", 24, "how many seeds to run")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

// TestPromises runs the seeds. With -v, it ends by saying how often the oracle needed each allowance.
func TestPromises(t *testing.T) {
	usage := new(usage)
	t.Cleanup(func() { t.Log(usage) })
	eachSeed(t, func(t *testing.T, seed uint64) { simulate(t, seed, usage) })
}

func eachSeed(t *testing.T, run func(*testing.T, uint64)) {
	// The heap is small and the garbage plentiful, so the default would spend much of the time collecting.
	before := debug.SetGCPercent(400)
	t.Cleanup(func() { debug.SetGCPercent(before) })
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			run(t, seed)
		})
	}
}

type simulation struct {
	*testbed.Bed
	*workload
	usage *usage
	// step grows with each thing that happens, and now is the era that the clock is in.
	step, now int
	// revision is the one that is deployed, and deployedAt the step at which the second was, or zero.
	revision   revision
	deployedAt int

	weather atomic.Pointer[weather]
	// callsMended ends the failures of the documents that break their call.
	callsMended atomic.Bool
	// failedCalls has the text of each document for which a call of Go code has failed.
	failedCalls sync.Map
	// askedToWaitUntil is the end of the latest Retry-After of a maintenance, in epoch milliseconds.
	askedToWaitUntil atomic.Int64
	// onWrite, if set, is told of each write to the main table that the weather lets through.
	onWrite func(front.Call)
	// throttled says that some table has had a low limit.
	throttled bool

	// queued is the ids of the dead letters, as the queue was last read. A redrive empties it.
	queued  map[string]bool
	parcels []*parcel
	// shown is what each item has shown so far.
	shown map[key]*shown
	// processed is the progress that each job has shown so far.
	processed map[string]int64

	mu sync.Mutex // guards the rest
	// delayed are requests that will reach DynamoDB a second time.
	delayed []front.Call
	// warned is the items of the main table that a redrive has warned of.
	warned map[key]bool
	// redrivesCutShort is the steps at which a redrive ended with an error.
	redrivesCutShort []int
	story            strings.Builder
}

func simulate(t *testing.T, seed uint64, usage *usage) {
	s := &simulation{workload: newWorkload(rand.New(rand.NewPCG(seed, 0))), usage: usage, shown: map[key]*shown{}}
	s.revision, s.warned, s.processed = s.first, map[key]bool{}, map[string]int64{}
	s.tell("%v, cross shard %t, child first %t", s.design, s.crossShard, s.childFirst)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to repeat: go test ./test/simulation -run=Promises -seed=%d -seeds=1 -count=20\n%s", seed, &s.story)
		}
	})
	options := testbed.Options{Pipeline: s.pipelineFile(s.first), Code: s.code(s.first), Service: s, Parking: s.parking}
	if s.form != flat {
		options.Others = map[string]item.Schema{s.copiesTable: emulator.StringKeys, s.totalsTable: emulator.StringKeys}
	}
	testbed.Virtual(t, options, func(_ *testing.T, bed *testbed.Bed) {
		s.start(bed)
		s.setBrokenTotal(item.String("not a number"))
		s.awaitRecords()
		s.storm()
		s.readToEnd()
		s.repair()
		s.checkEnding()
	})
}

func (s *simulation) start(bed *testbed.Bed) {
	s.Bed = bed
	// The emulator checks no signature, and signing takes a tenth of a seed's time.
	s.DynamoDB = dynamodb.New(s.DynamoDB.Options(), func(o *dynamodb.Options) { o.Credentials = aws.AnonymousCredentials{} })
	s.restart()
}

// tell adds a line to the story, which is logged if the seed fails.
func (s *simulation) tell(format string, arguments ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(&s.story, "%d: %s\n", s.step, fmt.Sprintf(format, arguments...))
}

// storm takes steps at random, in bad weather.
func (s *simulation) storm() {
	const steps = 24
	for range steps {
		s.step++
		ready, jumps := s.ready(), s.now+1 < len(s.eras)
		switch roll := s.IntN(30); {
		case jumps && (len(ready) == 0 || roll == 29):
			s.jump()
		case len(ready) == 0:
			return
		// Unguarded, a redrive overwrites newer data by design.
		case roll < 4 && s.revision.guard:
			s.stormyRedrive()
		case roll < 7 && s.alwaysGuarded():
			s.abandon(pick(s.Rand, ready...))
		case roll < 15 && len(s.parcels) > 0:
			s.drain(pick(s.Rand, s.parcels...), s.stormy(), pick(s.Rand, time.Second, time.Minute), pick(s.Rand, 1, 1, 2))
		default:
			s.invoke(pick(s.Rand, ready...), s.stormy(), pick(s.Rand, time.Second, 3*time.Second, time.Minute, time.Minute))
		}
		s.Calm()
		s.deliverDelayed(func() bool { return rand.IntN(2) == 0 })
		s.collectParcels()
		s.checkStep()
		// A new pipeline is hardest on an open parcel, so it comes sooner if there is one.
		if s.oneIn(8) || s.hasParcels() && s.oneIn(3) {
			s.deploySecond()
		}
	}
}

// readToEnd delivers the rest of the stream and drains the parcels, with nothing going wrong.
func (s *simulation) readToEnd() {
	s.deploySecond()
	for deliveries := 0; len(s.ready()) > 0 || s.now+1 < len(s.eras); deliveries++ {
		s.step++
		switch {
		case deliveries > 300:
			s.T.Fatalf("ending: the stream is never read to its end\n%s", s.Log)
		case len(s.ready()) == 0:
			s.jump()
		default:
			s.invoke(s.ready()[0], s.calm(), time.Minute)
		}
		s.collectParcels()
		if deliveries%4 == 3 {
			s.drainAll()
		}
	}
	s.drainAll()
	s.checkStep()
}

func (s *simulation) checkEnding() {
	s.Calm()
	s.readLetters()
	tables, open := s.readTables(), s.openFailures()
	s.checkNothingGoesBackwards(tables)
	s.checkCounts(open)
	s.checkAddsAreMadeOnce(tables)
	for _, history := range s.histories() {
		s.checkHistory(history, tables, open)
	}
	s.checkTotals(tables)
	s.checkSkips(tables, open)
}
