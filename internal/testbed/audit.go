package testbed

import (
	"context"
	"errors"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/stream"
)

// This file serves the tests of the commands that read the stream.

// Flow puts payloads on the stream under one partition key, has the worker settle them as one batch, and lets a second pass.
func (b *Bed) Flow(payloads ...string) []record.Record {
	b.T.Helper()
	records := b.Put("key", payloads...)
	if summary := b.Process(records); summary.HandedBack > 0 {
		b.T.Fatalf("%d records were handed back: %v", summary.HandedBack, summary.Cause)
	}
	time.Sleep(time.Second)
	return records
}

// OpenStream opens the stream as a command does by default.
func (b *Bed) OpenStream() *stream.Stream {
	b.T.Helper()
	return Must(stream.Open(b.T.Context(), kinesis.NewFromConfig(b.AWS), b.Stream, stream.DefaultShare))(b.T)
}

// Poll runs today's pipeline as Lambda would. stop ends that in the middle of any invocation.
func (b *Bed) Poll(batchSize int32) (stop func()) {
	ctx, cancel := context.WithCancel(b.T.Context())
	deployed := *b.Deployment
	poller := emulator.Poller{
		Deployment: &deployed, BatchSize: batchSize, StartAt: b.StartAt, Attempts: 1000,
		GiveUp: func(context.Context, []record.Record) error { return errors.New("a batch makes no progress") },
		NewHandler: func() (emulator.Handler, error) {
			worker, err := deployed.Consumer(b.Log.Logger())
			return worker.Handle, err
		},
	}
	var polling sync.WaitGroup
	polling.Go(func() {
		if err := poller.Run(ctx, nil); ctx.Err() == nil {
			b.T.Errorf("the poller has stopped: %v", err)
		}
	})
	return func() {
		cancel()
		polling.Wait()
	}
}

// Collect gathers a list whose error ends the test.
func Collect[Entry any](t testing.TB, list iter.Seq2[Entry, error]) (entries []Entry) {
	t.Helper()
	for entry, err := range list {
		Check(t, err)
		entries = append(entries, entry)
	}
	return entries
}
