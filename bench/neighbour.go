package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/retry"
)

// traffic is one key that sends three times what its partition takes, among quiet keys that send one reading each.
type traffic struct {
	partitionUnits, quietPerSecond int
	lasts, pollEvery               time.Duration
}

var neighbours = traffic{partitionUnits: 100, quietPerSecond: 50, lasts: 20 * time.Second, pollEvery: pollEvery}

const tick = 100 * time.Millisecond

// neighbourhood is one run of a mix.
type neighbourhood struct {
	traffic
	mix
	contestant    contestant
	hiddenReasons bool

	// sent is all the readings in order, and putAt has the time of each quiet key's.
	sent  []reading
	putAt map[string]time.Time
	// fed is the meter when the last reading was put.
	fed   meter
	fedAt time.Time
	meter
	deadLetters, wrong, innocentNamed int
	hotNamed                          bool
}

func noisyNeighbour(ctx context.Context) (table, error) {
	var runs []*neighbourhood
	for _, c := range chosen(tunedPuts, tunedBatches, unparked, guarded) {
		for _, hidden := range reasonsFor(c) {
			runs = append(runs, &neighbourhood{traffic: neighbours, mix: putsAlone, contestant: c, hiddenReasons: hidden})
		}
	}
	err := runSideBySide(ctx, runs)
	t := newTable("Handler | Seconds of lag for quiet keys, p99 | In the hot key's partition | Reasons | Catching up, of the limit | " +
		"Write units | Throttled | Dead letters | Wrong items | Quiet keys named hot")
	for _, n := range runs {
		t.add("%s | %.1f | %.1f | %s | %.0f%% | %.0f | %.1f%% | %d | %d | %d", n.contestant.name, n.quietLag(anyKey), n.quietLag(besideHotKey),
			reasons(n.contestant, n.hiddenReasons), n.drainRate(), n.units(), n.throttled(), n.deadLetters, n.wrong, n.innocentNamed)
	}
	return t, err
}

func everyKindOfWrite(ctx context.Context) (table, error) {
	var runs []*neighbourhood
	for _, m := range mixes {
		for _, hidden := range reasonsFor(guarded) {
			runs = append(runs, &neighbourhood{traffic: neighbours, mix: m, contestant: guarded, hiddenReasons: hidden})
		}
	}
	err := runSideBySide(ctx, runs)
	t := newTable("The hot key sends | Seconds of lag for quiet keys, p99 | In the hot key's partition | Reasons | " +
		"Dead letters | Wrong items | Quiet keys named hot")
	for _, n := range runs {
		t.add("%s | %.1f | %.1f | %s | %d | %d | %d",
			n.name, n.quietLag(anyKey), n.quietLag(besideHotKey), reasons(guarded, n.hiddenReasons), n.deadLetters, n.wrong, n.innocentNamed)
	}
	return t, err
}

// runSideBySide gives each run its own AWS. They spend most of their time waiting.
func runSideBySide(ctx context.Context, runs []*neighbourhood) error {
	const atOnce = 6
	collectAsWorkers(atOnce)
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(atOnce)
	for _, n := range runs {
		all.Go(func() error { return n.run(ctx, withSite) })
	}
	return all.Wait()
}

func (n *neighbourhood) run(ctx context.Context, with siteMaker) error {
	limits := conditions{
		PartitionUnits: n.partitionUnits, Partitions: sharedPartitions, HideReasons: n.hiddenReasons, Indexed: n.indexed, Live: true,
	}
	return with(ctx, limits, cmp.Or(n.contestant.pipeline, n.pipeline), func(s site) (err error) {
		if n.code != nil {
			s.Pipeline, err = s.Pipeline.WithCode(*n.code)
		}
		if err == nil {
			err = n.play(ctx, s)
		}
		if err != nil {
			return fmt.Errorf("%s, %s: %w", n.contestant.name, n.name, err)
		}
		return n.inspect(ctx, s)
	})
}

// play feeds two shards while they are read, and ends when nothing is left parked.
func (n *neighbourhood) play(ctx context.Context, s site) error {
	drainer, err := s.worker()
	if err != nil {
		return err
	}
	shards, fed, read := [2]*liveShard{{number: 0}, {number: 1}}, make(chan struct{}), make(chan struct{})
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error {
		return emulator.Poller{Deployment: s.Deployment, Parcels: drainer.HandleParcels}.Drain(ctx, read)
	})
	all.Go(func() error {
		defer close(fed)
		return n.feed(ctx, s, shards)
	})
	var readers errgroup.Group
	for _, shard := range shards {
		readers.Go(func() error {
			handler, err := n.contestant.start(s)
			if err != nil {
				return err
			}
			return shard.read(ctx, handler, n.pollEvery, fed)
		})
	}
	all.Go(func() error {
		defer close(read)
		return readers.Wait()
	})
	return all.Wait()
}

func (n *neighbourhood) feed(ctx context.Context, s site, shards [2]*liveShard) (err error) {
	const ticksInSecond = int(time.Second / tick)
	started, hotPerTick := time.Now(), 3*n.partitionUnits/ticksInSecond
	n.putAt = map[string]time.Time{}
	put := func(r reading) {
		r.N = len(n.sent)
		data, _ := json.Marshal(r) // It holds only plain values.
		n.sent = append(n.sent, r)
		shards[r.shard].put(data)
	}
	for step := range int(n.lasts / tick) {
		if err := retry.Sleep(ctx, time.Until(started.Add(time.Duration(step)*tick))); err != nil {
			return err
		}
		for i := range hotPerTick {
			put(n.hot(step*hotPerTick+i, hotPerTick*ticksInSecond))
		}
		for range n.quietPerSecond / ticksInSecond {
			number := len(n.putAt)
			key := "device-" + strconv.Itoa(number)
			n.putAt[key] = time.Now()
			put(reading{Op: n.quiet[number/2%len(n.quiet)], PK: key, SK: "0", Owner: key, shard: number % 2})
		}
	}
	if took := time.Since(started); took > n.lasts*11/10 {
		log.Printf("the machine is busy: sending the readings took %.0f s, so the lags are too low", took.Seconds())
	}
	n.fedAt = time.Now()
	n.fed, err = s.meter(ctx)
	return err
}

func (n *neighbourhood) inspect(ctx context.Context, s site) (err error) {
	n.innocentNamed, n.hotNamed = s.named.innocent(), s.named.keys[hotKey]
	n.meter, err = s.meter(ctx)
	if err == nil {
		n.deadLetters, err = s.deadLetters(ctx)
	}
	if err == nil {
		n.wrong, err = oneByOne(n.sent).wrongIn(ctx, s)
	}
	return err
}

func anyKey(string) bool { return true }

func besideHotKey(key string) bool {
	shared := front.Conditions{Partitions: sharedPartitions}
	return shared.PartitionOf(key) == shared.PartitionOf(hotKey)
}

// quietLag is in seconds: the 99th percentile of the time from a quiet key's reading to the last of its writes.
func (n *neighbourhood) quietLag(among func(key string) bool) float64 {
	var lags []time.Duration
	for key, at := range n.putAt {
		if among(key) {
			lags = append(lags, n.WrittenAt[key].Sub(at).Abs()) // A key that was never written gets the longest lag.
		}
	}
	if len(lags) == 0 {
		return math.NaN()
	}
	slices.Sort(lags)
	return lags[len(lags)*99/100].Seconds()
}

// drainRate is the write units a second from when the stream went quiet, as a percentage of one partition's.
func (n *neighbourhood) drainRate() float64 {
	return 100 * float64(n.Table.Units-n.fed.Table.Units) / n.WrittenAt[hotKey].Sub(n.fedAt).Seconds() / float64(n.partitionUnits)
}
