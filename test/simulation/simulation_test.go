// Package simulation drives the real worker and redrive through seeded faults under virtual time,
// and compares what they leave with a sequential model.
package simulation

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/testbed"
)

var (
	seeds     = flag.Uint64("seeds", 24, "how many seeds to run")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

func TestPromises(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := &simulation{workload: newWorkload(rand.New(rand.NewPCG(seed, 0))), highest: map[key]int{}, present: map[key]bool{}}
			options := testbed.Options{Pipeline: s.pipeline(), Others: s.others(), Service: s, Parking: s.parking}
			if s.form == coded {
				options.Code = &pipeline.Code{Writes: s.code(s.call), Concurrency: 3}
			}
			testbed.Virtual(t, options, func(t *testing.T, bed *testbed.Bed) {
				t.Logf("%v, child first %t; to repeat: go test ./test/simulation -seed=%d -seeds=1 -count=20", s.design, s.childFirst, seed)
				s.Bed = bed
				s.run()
			})
		})
	}
}

type simulation struct {
	*testbed.Bed
	*workload
	weather atomic.Pointer[weather]
	// callsMended ends the failures of the documents that break their call.
	callsMended atomic.Bool
	// askedToWaitUntil is the end of the latest Retry-After of a maintenance, in epoch milliseconds.
	askedToWaitUntil atomic.Int64
	// queued is the ids of letters that were seen in the queue since the last redrive.
	queued map[string]bool
	// highest is the lowest rank that each item may still show, and present says whether it showed one last.
	highest map[key]int
	present map[key]bool
	parcels []*parcel
	// throttled says that some table has had a low limit.
	throttled bool
	// redriveCutShort says that one has ended with an error.
	redriveCutShort bool

	mu sync.Mutex
	// delayed are requests that will reach DynamoDB a second time.
	delayed []front.Call
}

func (s *simulation) run() {
	const stormySteps = 24
	// Unguarded, a redrive overwrites newer data by design.
	redrives := s.mode != unguarded
	s.setBrokenCounter(item.String("not a number"))
	for step := 0; step < stormySteps && len(s.ready()) > 0; step++ {
		switch roll := s.IntN(30); {
		case roll < 4 && redrives:
			s.stormyRedrive()
		case roll < 7 && redrives:
			s.abandon(pick(s.Rand, s.ready()...))
		case roll < 15 && len(s.parcels) > 0:
			s.drain(pick(s.Rand, s.parcels...), s.stormy(), pick(s.Rand, time.Second, time.Minute), pick(s.Rand, 1, 1, 2))
		default:
			s.invoke(pick(s.Rand, s.ready()...), s.stormy(), pick(s.Rand, time.Second, 3*time.Second, time.Minute, time.Minute))
		}
		s.Calm()
		s.deliverDelayed()
		s.collectParcels()
		s.checkNothingLost()
		s.checkCountersLeadCounts()
	}
	for deliveries := 0; len(s.ready()) > 0; deliveries++ {
		if s.invoke(s.ready()[0], s.calm(), time.Minute); deliveries > 300 {
			s.T.Fatalf("ending: the stream is never read to its end\n%s", s.Log)
		}
		if s.collectParcels(); deliveries%4 == 3 {
			s.drainAll()
		}
	}
	s.drainAll()
	if redrives {
		s.repair()
	}
	s.Calm()
	s.queued = s.readQueue()
	for _, d := range s.documents {
		d.copies = 0
	}
	s.checkNothingLost()
	s.checkTables()
	s.checkCounters(s.checkCounts())
}

// repair does what an operator would: redrive, mend what is broken, and settle the differences that are shown.
func (s *simulation) repair() {
	// The first pass replays abandoned batches, and so counts the failures that the next meets.
	s.calmRedrive(redrive.Redrive{})
	if s.counters {
		s.checkCounters(s.openFailures())
		s.setBrokenCounter(item.Number("0"))
	}
	s.callsMended.Store(true)
	for _, d := range s.documents {
		if d.kind == breaking {
			d.kind = write
		}
	}
	result := s.calmRedrive(redrive.Redrive{})
	if s.mode == merges || s.mode == mixed {
		s.queued = s.readQueue()
		for _, d := range s.documents {
			d.kept = d.in(s.queued) && (d.kind == deletion || d.kind == write && !d.merge)
		}
		// Every write sets the shared field, so where that differs the stored value is the newer.
		result = s.calmRedrive(redrive.Redrive{OnConflict: change.Keep})
	}
	if result.Unseen+result.Batches.Left > 0 {
		s.T.Fatalf("ending: a redrive with nothing going wrong gave %+v", result)
	}
}

func (s *simulation) setBrokenCounter(value item.Value) {
	if s.counters {
		testbed.Must(s.DynamoDB.UpdateItem(s.T.Context(), &dynamodb.UpdateItemInput{
			TableName: &s.totals, Key: item.Item{"pk": item.String(brokenCounter), "sk": item.String("total")},
			UpdateExpression: new("SET #sum = :value"), ExpressionAttributeNames: map[string]string{"#sum": "sum"}, ExpressionAttributeValues: item.Item{":value": value},
		}))(s.T)
	}
}

func (s *simulation) delay(call front.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delayed = append(s.delayed, call)
}

func (s *simulation) deliverDelayed() {
	s.delayed = slices.DeleteFunc(s.delayed, func(call front.Call) bool {
		if rand.IntN(2) == 0 {
			return false
		}
		request := httptest.NewRequestWithContext(s.T.Context(), http.MethodPost, "/", bytes.NewReader(call.Body))
		request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+call.Operation)
		s.Cloud.ServeHTTP(httptest.NewRecorder(), request)
		return true
	})
}

// take returns a shard's next batch.
func (s *simulation) take(from *shard) (taken []*kinesisRecord, batch []record.Record) {
	taken = from.waiting[:min(cmp.Or(from.limit, 1+s.IntN(12)), len(from.waiting))]
	for _, r := range taken {
		batch = append(batch, r.Record)
		for _, d := range r.documents {
			d.delivered = true
		}
	}
	return taken, batch
}

// invoke makes one invocation.
func (s *simulation) invoke(from *shard, w *weather, timeout time.Duration) {
	taken, batch := s.take(from)
	for _, r := range taken {
		r.firstDelivery = cmp.Or(r.firstDelivery, time.Now())
	}
	var summary consumer.Summary
	s.Worker.Observe = func(observed consumer.Summary) { summary = observed }
	started := time.Now()
	settled := emulator.Invoke(s.T.Context(), func(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
		response, err := s.Worker.Handle(ctx, event)
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) && !w.killed() {
			s.T.Fatalf("deadline: the worker used all of its %s, so Lambda would throw its checkpoint away", timeout)
		}
		return response, err
	}, batch, timeout)
	s.T.Logf("%s: %d of %d from %s in %s of %s; outage %d, chance %.2f, limited %t, killed %t; %v, %v",
		from.name, settled, len(batch), batch[0].Position.Sequence, time.Since(started), timeout, w.outage, w.chance, w.limited, w.killed(), summary.Outcomes, summary.Cause)
	if from.limit = 0; w.killed() {
		settled, from.limit = 0, len(batch)/2
		s.Restart()
	} else {
		s.checkDelivery(delivery{taken, w, summary, timeout, time.Since(started)})
	}
	for _, r := range taken[:settled] {
		for _, d := range r.documents {
			d.copies--
		}
	}
	from.waiting = from.waiting[settled:]
}

// abandon gives up on a batch, as Lambda does. One that the worker has seen may be partly counted, and
// only a pipeline with counters keeps the record that tells which part.
func (s *simulation) abandon(from *shard) {
	if !from.waiting[0].firstDelivery.IsZero() && (!s.counters || s.form == coded) {
		return
	}
	_, batch := s.take(from)
	s.T.Logf("%s: abandoned %d from %s", from.name, len(batch), batch[0].Position.Sequence)
	testbed.Check(s.T, emulator.Abandon(s.T.Context(), s.Deployment, batch))
	from.waiting = from.waiting[len(batch):]
}

// stormyRedrive is a plain one, one from an export, or two at once. What it leaves is checked, whatever it says.
func (s *simulation) stormyRedrive() {
	passes := []redrive.Redrive{{}}
	switch s.IntN(3) {
	case 0:
		passes = append(passes, redrive.Redrive{})
	case 1:
		var export []string
		for _, letter := range s.Letters() {
			export = append(export, string(testbed.Must(letter.Editable())(s.T)))
		}
		passes[0].Mended = testbed.Lines(export...)
	}
	w := s.stormy()
	var running sync.WaitGroup
	for _, pass := range passes {
		running.Go(func() {
			result, err := s.Redrive(pass)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.redriveCutShort = s.redriveCutShort || err != nil
			s.T.Logf("redrive: outage %d, chance %.2f, killed %t; %+v, %v", w.outage, w.chance, w.killed(), result, err)
		})
	}
	running.Wait()
	s.queued = nil
	time.Sleep(dlq.HiddenFor + time.Second) // What a killed redrive held shows again.
}

func (s *simulation) calmRedrive(pass redrive.Redrive) redrive.Result {
	s.calm()
	pass.Failing = func(f jobstatus.Failure) { s.T.Logf("  still fails: %s: %s", f.ID, f.Error) }
	result, err := s.Redrive(pass)
	if s.T.Logf("calm redrive: %+v", result); err != nil {
		s.T.Fatalf("ending: a redrive with nothing going wrong gave %v", err)
	}
	s.queued = nil
	time.Sleep(time.Second)
	return result
}
