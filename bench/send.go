package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
)

func send(ctx context.Context) (table, error) {
	const shards, recordsPerShard = 4, 30_000
	t := newTable("Records | Records a second | Of the shards' byte limit | Out of order | Missing")
	for _, trial := range []struct {
		name             string
		keys, shardsUsed int
	}{{"10,000 keys, on 4 shards", 10_000, shards}, {"One key, on one shard", 1, 1}} {
		lines := make([]record.Line, trial.shardsUsed*recordsPerShard)
		for n := range lines {
			lines[n] = record.Line{Number: n + 1, Data: document(distinct()(n%trial.keys), n, "bench", 0)}
		}
		err := withSite(ctx, conditions{Shards: shards, FailedEntries: 0.2}, "", func(s site) error {
			sender := producer.Sender{
				Client:    kinesis.NewFromConfig(s.AWS),
				Stream:    s.Stream,
				Status:    s.Status(),
				Transform: s.Pipeline,
				Schema:    emulator.StringKeys,
				Job:       "bench",
			}
			started := time.Now()
			sent, err := sender.Send(ctx, record.LinesOf(lines))
			if err != nil {
				return err
			}
			seconds := time.Since(started).Seconds()
			read, disorder, err := readBack(ctx, s)
			t.add("%s | %.0f | %.0f%% | %d | %d", trial.name, float64(sent.Sent)/seconds,
				100*float64(sent.Bytes)/seconds/float64(trial.shardsUsed*front.ShardBytes), disorder, len(lines)-read)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// readBack counts the stream's documents, and those that come after a later one of their key.
func readBack(ctx context.Context, s site) (read, disorder int, _ error) {
	var mu sync.Mutex
	last := map[string]int{}
	handler := func(_ context.Context, event []byte) (events.KinesisEventResponse, error) {
		mu.Lock()
		defer mu.Unlock()
		records, err := record.ParseEvent(event)
		for _, r := range records {
			for _, d := range record.Split(r, nil).Documents {
				read++
				if d.Line <= last[d.PartitionKey] {
					disorder++
				}
				last[d.PartitionKey] = d.Line
			}
		}
		return events.KinesisEventResponse{}, err
	}
	done := make(chan struct{})
	close(done)
	poller := emulator.Poller{
		Deployment: s.Deployment, BatchSize: 20, NewHandler: func() (emulator.Handler, error) { return handler, nil },
		GiveUp: func(context.Context, []record.Record) error {
			return errors.New("the stream holds an unreadable batch")
		},
	}
	err := poller.Run(ctx, done)
	return read, disorder, err
}
