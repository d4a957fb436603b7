package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/replay"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/verify"
	"github.com/sluice/sluice/test/internal/model"
)

// TestUndo deploys a wrong pipeline for a while, and then the right one. Replays of any range and shards then run beside the worker
// and a producer, in bad weather, killed and two at once. The table must end as the model's, but for the items that a replay lists.
func TestUndo(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 1))
		oneIn := func(n int) bool { return random.IntN(n) == 0 }
		u := newUndo(t, random, newShop(random))
		// Mistakes of version need versions, and a pipeline with no mistake cannot be undone.
		for len(u.mistakes) == 0 || oneIn(2) {
			if m := pick(random, edits...).mistake; m != wrongVersion || u.versioned {
				u.mistakes = append(u.mistakes, m)
			}
		}
		u.tell("to repeat: go test ./test/simulation -run=Undo -seed=%d -seeds=1 -count=20", seed)
		u.tell("%+v, %q", u.shop, u.mistakes)
		u.run(testbed.Options{Shards: 2, Parking: true}, func() {
			u.setWorkersWeather(pick(random, 0, 0.02), pick(random, 0, 0, 8))
			if oneIn(2) {
				u.deploy()
				u.pass(time.Second)
			}
			u.deploy(u.mistakes...)
			from := time.Now()
			u.pass(time.Second)
			u.reshard()
			u.pass(time.Second)
			u.deploy()
			for range random.IntN(4) {
				u.stormyReplays(from)
			}
			u.setWorkersWeather(0, 0)
			// A wrong key can lead two shards to one item, whose guard then makes a dead letter of the later put.
			if slices.Contains(u.mistakes, wrongKeyField) {
				u.replayToTheEnd()
				testbed.Must(u.Redrive(redrive.Redrive{Force: true}))(t)
				time.Sleep(time.Second)
			}
			u.checkEnding(u.replayToTheEnd())
		})
	})
}

// TestABadDeployIsFoundAndUndoneWhileAProducerSends is the story of docs/operations.md.
func TestABadDeployIsFoundAndUndoneWhileAProducerSends(t *testing.T) {
	u := newUndo(t, rand.New(rand.NewPCG(1, 1)), shop{})
	u.mistakes, u.orders = []mistake{wrongPrefix, putsCard, mergesCard, wrongAmount}, 400
	u.run(testbed.Options{Shards: 2, Parking: true}, func() {
		u.Set(front.Conditions{ReadLimits: true, EmptyPages: 2, Latency: time.Millisecond})
		u.deploy(u.mistakes...)
		u.pass(4 * time.Second)
		u.Split("shardId-000000000000")
		u.pass(4 * time.Second)

		damage := u.verify()
		isTotal := func(f verify.Finding) bool { return f.Key[1] == "TOTAL" && f.Attributes[0].Attribute == "revenue" }
		if findings := testbed.Collect(u.T, damage.Findings.All()); damage.Missing < 50 || !slices.ContainsFunc(findings, isTotal) {
			u.T.Errorf("verify has found %d missing orders, and of the totals: %+v", damage.Missing, damage.Reasons)
		}

		u.deploy()
		u.pass(time.Second)
		var writes atomic.Int64
		_, err := u.replay(replay.Replay{}, func(call front.Call) front.Fault {
			if u.Writes(call) && writes.Add(1) > 40 || writes.Load() > 40 {
				return front.Fault{Code: front.Denied}
			}
			return front.Fault{}
		})
		testbed.Refused(u.T, err, "AccessDenied")
		left := u.replayToTheEnd()
		testbed.Equal(u.T, "the items that are not exact", left, nil)
		u.checkEnding(left)
	})
}

// undo is one run of the shop.
type undo struct {
	*simulation
	shop
	random   *rand.Rand
	mistakes []mistake
	orders   int
	t        *testing.T

	stopWorker, stopProducer func()
	// model has all that the producer has sent, once that has stopped.
	model *model.Tables
}

func newUndo(t *testing.T, random *rand.Rand, s shop) *undo {
	u := &undo{simulation: &simulation{}, t: t, random: random, shop: s, orders: 12, model: model.New(), stopWorker: func() {}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(&u.story)
		}
	})
	return u
}

func (u *undo) run(options testbed.Options, story func()) {
	testbed.Virtual(u.t, options, func(_ *testing.T, bed *testbed.Bed) {
		u.Bed = bed
		u.AWS.Credentials = aws.AnonymousCredentials{} // The emulator checks no signature, and signing is slow.
		u.Deployment = deployment.New(u.AWS, u.Settings, u.Pipeline)
		u.startProducer()
		defer func() {
			u.stopProducer()
			u.stopWorker()
		}()
		story()
	})
}

func (u *undo) startProducer() {
	ctx, stop := context.WithCancel(u.T.Context())
	random := rand.New(rand.NewPCG(u.random.Uint64(), 0))
	var sending sync.WaitGroup
	sending.Go(func() {
		for number := 1; ctx.Err() == nil; number++ {
			e := u.event(random, number, u.orders)
			for range pick(random, 1, 1, 1, 1, 2) { // A producer repeats itself.
				u.Put(e.order, e.text)
				u.model.Apply(e.Document)
			}
			if random.IntN(30) == 0 {
				u.Put(e.order, "{")
			}
			// A slower producer later keeps a long replay cheap, and leaves it items that no later put mends.
			pause := time.Duration(5+random.IntN(40)) * time.Millisecond
			if number > 8*u.orders {
				pause *= 20
			}
			time.Sleep(pause)
		}
	})
	u.stopProducer = func() {
		stop()
		sending.Wait()
	}
}

func (u *undo) pass(atLeast time.Duration) {
	time.Sleep(atLeast + time.Duration(u.random.IntN(300))*time.Millisecond)
}

// deploy ends the invocations that are under way, wherever they are.
func (u *undo) deploy(made ...mistake) {
	u.stopWorker()
	u.tell("%s: deploy %q", time.Now().Format(time.StampMilli), made)
	u.Pipeline = testbed.Pipeline(u.T, u.pipeline(made...))
	u.stopWorker = u.Poll(pick[int32](u.random, 3, 1000))
}

func (u *undo) reshard() {
	switch u.random.IntN(3) {
	case 0:
		u.Split("shardId-000000000001")
	case 1:
		u.Merge("shardId-000000000000", "shardId-000000000001")
	}
}

// setWorkersWeather gives DynamoDB's calls faults by chance, and each key a limit unless that is zero.
func (u *undo) setWorkersWeather(chance float64, units int) {
	script := func(_ context.Context, call front.Call) front.Fault {
		if call.Service == "dynamodb" && rand.Float64() < chance {
			return front.Fault{Code: front.ServerError, Applied: rand.IntN(2) == 0}
		}
		return front.Fault{}
	}
	u.Set(front.Conditions{Latency: 5 * time.Millisecond, Table: u.Table, PartitionUnits: units, Script: script})
}

// operator is the deployment as a command reaches it, with the right pipeline and with faults of its own.
func (u *undo) operator(faultFor func(front.Call) front.Fault) (*deployment.Deployment, *stream.Stream, error) {
	cloud := emulator.New(u.Cloud)
	cloud.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault { return faultFor(call) }})
	config := cloud.Config()
	config.Credentials = aws.AnonymousCredentials{}
	records, err := stream.Open(u.T.Context(), kinesis.NewFromConfig(config), u.Stream, stream.DefaultShare)
	return deployment.New(config, u.Settings, testbed.Pipeline(u.T, u.pipeline())), records, err
}

func noFault(front.Call) front.Fault { return front.Fault{} }

func (u *undo) replay(r replay.Replay, faultFor func(front.Call) front.Fault) (_ *replay.Result, err error) {
	r.Deployment, r.Stream, err = u.operator(faultFor)
	if err != nil {
		return nil, err
	}
	r.Old = history.NewLocal(testbed.Pipeline(u.T, u.pipeline(u.mistakes...)))
	result, err := r.Run(u.T.Context())
	u.T.Cleanup(result.Close)
	u.tell("%s: replay of %v %v: %+v, +%d ~%d -%d, left %+v; %v", time.Now().Format(time.StampMilli), r.Period, r.Shards, result.Documents,
		result.Created, result.Changed, result.Deleted, testbed.Collect(u.T, result.Left.All()), err)
	return result, err
}

// stormyReplays runs one replay, or two at once. from is when the wrong pipeline was deployed.
func (u *undo) stormyReplays(from time.Time) {
	var running sync.WaitGroup
	for range pick(u.random, 1, 2) {
		var r replay.Replay
		if u.random.IntN(2) == 0 {
			since := from.Add(time.Duration(u.random.IntN(2000)) * time.Millisecond)
			r.Period = record.Period{Since: since, Until: since.Add(time.Duration(1+u.random.IntN(2000)) * time.Millisecond)}
		}
		if u.random.IntN(3) == 0 {
			r.Shards = []string{pick(u.random, "shardId-000000000000", "shardId-000000000001")}
		}
		faultFor := u.stormyFaults()
		running.Go(func() { _, _ = u.replay(r, faultFor) }) // It may be killed, or its shard may never have run the wrong pipeline.
	}
	running.Wait()
}

// stormyFaults gives the faults of one command. Its calls may fail by chance, and it may be killed at one of its first writes.
func (u *undo) stormyFaults() func(front.Call) front.Fault {
	var writes atomic.Int64
	chance, killAt := pick(u.random, 0, 0.1), pick(u.random, 1<<30, 1+u.random.Int64N(12))
	return func(call front.Call) front.Fault {
		isWrite := slices.ContainsFunc(call.Actions, func(a front.Action) bool { return a.Units > 0 })
		switch {
		case isWrite && writes.Add(1) == killAt:
			return front.Fault{Code: front.Denied, Applied: rand.IntN(2) == 0}
		case writes.Load() >= killAt:
			return front.Fault{Code: front.Denied}
		case rand.Float64() < chance:
			return front.Fault{Code: front.ServerError, Applied: rand.IntN(2) == 0}
		default:
			return front.Fault{}
		}
	}
}

// replayToTheEnd replays everything until nothing is left for later. It returns the items that the last replay lists as not exact.
func (u *undo) replayToTheEnd() (inexact map[model.Key]string) {
	for range 10 {
		result := testbed.Must(u.replay(replay.Replay{}, noFault))(u.T)
		inexact = map[model.Key]string{}
		waits := result.Documents.Unfinished+len(result.Unsettled) > 0
		for _, left := range testbed.Collect(u.T, result.Left.All()) {
			if !left.Exact {
				inexact[model.Key{Partition: left.Key[0], Sort: left.Key[1]}] = left.Why
				waits = waits || left.Why == history.Parked.Reason()
			}
		}
		if !waits {
			return inexact
		}
		time.Sleep(5 * time.Second)
	}
	u.T.Fatal("progress: some documents are never replayed")
	return nil
}

func (u *undo) verify() *verify.Result {
	d, records, err := u.operator(noFault)
	testbed.Check(u.T, err)
	result := testbed.Must(verify.Verify{Deployment: d, Stream: records}.Run(u.T.Context()))(u.T)
	u.T.Cleanup(result.Close)
	return result
}

// tableAtRest stops the producer, and reads the table once the worker has processed every record.
func (u *undo) tableAtRest() map[model.Key]model.Item {
	u.stopProducer()
	u.stopWorker()
	u.Drain(u.NewHandler)
	table := map[model.Key]model.Item{}
	for _, stored := range u.scan(u.Table) {
		table[keyOf(stored).in("")] = u.modelled(stored)
	}
	return table
}

func (u *undo) checkEnding(inexact map[model.Key]string) {
	isListed := func(f verify.Finding) bool { return inexact[model.Key{Partition: f.Key[0], Sort: f.Key[1]}] != "" }
	whileSending := slices.DeleteFunc(testbed.Collect(u.T, u.verify().Findings.All()), isListed)
	table := u.tableAtRest()
	atRest, want := u.verify(), maps.Clone(u.model.Items)
	findings := testbed.Collect(u.T, atRest.Findings.All())
	for k, why := range inexact {
		// Only a put or a delete of the wrong pipeline can have lost what an item had.
		if !slices.Contains(u.mistakes, deletesShipped) && !slices.Contains(u.mistakes, wrongKeyField) && !u.conditional {
			u.T.Errorf("exactness: %v is listed, because %s", k, why)
		}
		isOfItem := func(f verify.Finding) bool { return f.Key[0] == k.Partition }
		if differs := !cmp.Equal(table[k], want[k]); !differs && slices.ContainsFunc(findings, isOfItem) {
			u.T.Errorf("verify: %v is as in the model, and yet is named", k)
		}
		delete(table, k)
		delete(want, k)
	}
	testbed.Equal(u.T, "the table", table, want)
	testbed.Equal(u.T, "what verify finds while the producer sends", whileSending, nil)
	testbed.Equal(u.T, "what verify finds at rest", slices.DeleteFunc(findings, isListed), nil)
	if atRest.Right == 0 {
		u.T.Errorf("verify has found nothing right: %+v", atRest.Reasons)
	}
}
