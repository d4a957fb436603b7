package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// One device sends three times what its partition takes, among quiet ones.
const (
	deviceUnits              = 100
	ticks, tick              = 200, 100 * time.Millisecond
	hotPerTick, quietPerTick = 30, 5
	quietDevices             = 50
)

// neighbourhood is one contestant's run.
type neighbourhood struct {
	readings map[item.Key]reading
	hotShard string
	quietAt  time.Time // when the last reading was put

	meter
	deadLetters int
}

type reading struct {
	shard        string
	put, written time.Time
}

// noisyNeighbour runs its contestants side by side, each on its own AWS: they spend their time waiting.
func noisyNeighbour(ctx context.Context) (table, error) {
	entered := chosen(tunedPuts, tunedBatches, unparked, guarded)
	runs := make([]neighbourhood, len(entered))
	all, ctx := errgroup.WithContext(ctx)
	collectAsWorkers(len(entered))
	for i, c := range entered {
		all.Go(func() error {
			limits := conditions{PartitionUnits: deviceUnits, Shards: 2}
			return withSite(ctx, limits, c.pipeline, func(s site) error { return runs[i].run(ctx, s, c) })
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	t := newTable("Handler | Seconds of lag for quiet keys, p99 | Drain rate, of the limit | " +
		"Write units | Throttled | Dead letters | Missing items")
	for i, n := range runs {
		t.add("%s | %.1f | %.0f%% | %.0f | %.1f%% | %d | %d",
			entered[i].name, n.quietLag().Seconds(), 100*n.drainRate()/deviceUnits, n.units(), n.throttled(), n.deadLetters, n.missing())
	}
	return t, nil
}

func (n *neighbourhood) run(ctx context.Context, s site, c contestant) error {
	poller := emulator.Poller{
		Deployment: s.Deployment, NewHandler: func() (emulator.Handler, error) { return c.start(s) }, Attempts: deliveries,
		GiveUp: func(context.Context, []record.Record) error { return fmt.Errorf("%s makes no progress", c.name) },
	}
	fed := make(chan struct{})
	both, running := errgroup.WithContext(ctx)
	both.Go(func() error { return poller.Run(running, fed) })
	both.Go(func() error {
		defer close(fed)
		return n.feed(running, s)
	})
	if err := both.Wait(); err != nil {
		return err
	}
	return n.inspect(ctx, s)
}

func (n *neighbourhood) feed(ctx context.Context, s site) error {
	client, started := kinesis.NewFromConfig(s.AWS), time.Now()
	n.readings = map[item.Key]reading{}
	for step := range ticks {
		if err := retry.Sleep(ctx, time.Until(started.Add(time.Duration(step)*tick))); err != nil {
			return err
		}
		var (
			keys    []item.Key
			entries []types.PutRecordsRequestEntry
		)
		for i := range hotPerTick + quietPerTick {
			number := len(n.readings) + i
			key := item.Key{Partition: hotKey, Sort: strconv.Itoa(number)}
			if i >= hotPerTick {
				key.Partition = "device-" + strconv.Itoa((step*quietPerTick+i)%quietDevices)
			}
			keys = append(keys, key)
			entries = append(entries, types.PutRecordsRequestEntry{PartitionKey: &key.Partition, Data: document(key, number, "bench", 0)})
		}
		n.quietAt = time.Now()
		out, err := client.PutRecords(ctx, &kinesis.PutRecordsInput{StreamName: &s.Stream, Records: entries})
		if err != nil {
			return err
		}
		if aws.ToInt32(out.FailedRecordCount) > 0 {
			return errors.New("the stream refused some readings")
		}
		n.hotShard = aws.ToString(out.Records[0].ShardId)
		for i, key := range keys {
			n.readings[key] = reading{shard: aws.ToString(out.Records[i].ShardId), put: n.quietAt}
		}
	}
	if took := time.Since(started); took > ticks*tick*11/10 {
		log.Printf("the machine is busy: sending the readings took %.0f s, so the lags are too low", took.Seconds())
	}
	return nil
}

func (n *neighbourhood) inspect(ctx context.Context, s site) error {
	writes, err := s.writes(ctx)
	if err != nil {
		return err
	}
	for _, w := range slices.Backward(writes) { // An item's first write is the one that counts.
		r := n.readings[w.Key]
		r.written = w.At
		n.readings[w.Key] = r
	}
	n.meter, err = s.meter(ctx)
	if err != nil {
		return err
	}
	n.deadLetters, err = s.deadLetters(ctx)
	return err
}

// quietLag is the 99th percentile, over the quiet readings that share the hot key's shard.
func (n *neighbourhood) quietLag() time.Duration {
	var lags []time.Duration
	for key, r := range n.readings {
		if key.Partition != hotKey && r.shard == n.hotShard {
			lags = append(lags, r.written.Sub(r.put).Abs()) // A reading that was never written gets the longest lag.
		}
	}
	slices.Sort(lags)
	return lags[len(lags)*99/100]
}

// drainRate is the hot key's new items a second, from when the stream went quiet.
func (n *neighbourhood) drainRate() float64 {
	drained, longest := 0, time.Duration(0)
	for key, r := range n.readings {
		if key.Partition == hotKey && r.written.After(n.quietAt) {
			drained, longest = drained+1, max(longest, r.written.Sub(n.quietAt))
		}
	}
	return float64(drained) / longest.Seconds()
}

func (n *neighbourhood) missing() (count int) {
	for _, r := range n.readings {
		if r.written.IsZero() {
			count++
		}
	}
	return count
}
