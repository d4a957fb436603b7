package main

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"
)

func batchSizes(ctx context.Context, out *table) error {
	out.row("records in a batch\tms a batch\tµs a record")
	for _, size := range []int{1000, 2500, 5000, 10_000} {
		const records = 10_000
		r, err := workload{shards: 1, records: records, batch: size, keys: distinct}.median(ctx)
		if err != nil {
			return err
		}
		out.row("%d\t%.0f\t%.0f", size, 1e3*r.seconds*float64(size)/records, 1e6*r.seconds/records)
	}
	return nil
}

func manyJobs(ctx context.Context, out *table) error {
	out.row("jobs in a batch of 1,000\tms\tstatus calls\tstatus units")
	for _, jobs := range []int{1, 1000} {
		r, err := workload{shards: 1, records: 1000, keys: distinct, job: func(n int) string { return strconv.Itoa(n % jobs) }}.median(ctx)
		if err != nil {
			return err
		}
		out.row("%d\t%.0f\t%d\t%d", jobs, 1e3*r.seconds, r.status.Calls, r.status.Units)
	}
	return nil
}

// coldKeys times the same 200 cold writes a batch alone, and among 800 for a key that is at its limit.
func coldKeys(ctx context.Context, out *table) error {
	const batches = 12
	out.row("200 cold keys\tcall, median ms\tcall, p99 ms\tfrom the batch's start, median ms\tp99 ms")
	for _, w := range []workload{
		{name: "alone", shards: 1, records: batches * 200, batch: 200, keys: distinct},
		{name: "beside a hot key", shards: 1, records: batches * 1000, keys: mostlyHot},
	} {
		shards, _, err := w.events()
		if err != nil {
			return err
		}
		var timer coldTimer
		if err := withSite(ctx, conditions{}, func(s site) error { return timer.run(ctx, s, shards[0]) }); err != nil {
			return err
		}
		out.row("%s\t%.1f\t%.1f\t%.1f\t%.1f", w.name, quantile(timer.calls, 0.5), quantile(timer.calls, 0.99), quantile(timer.waits, 0.5), quantile(timer.waits, 0.99))
	}
	return nil
}

type coldTimer struct {
	batchStart   time.Time
	mu           sync.Mutex
	calls, waits []time.Duration
}

func (t *coldTimer) run(ctx context.Context, s site, events [][]byte) error {
	const warmUp = 2
	guarded.collectAsDeployed()
	s.AWS.APIOptions = append(s.AWS.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("timer", t.time), middleware.Before)
	})
	handler, err := startSluice(s, new(atomic.Int64))
	for i := 0; i < len(events) && err == nil; i++ {
		if i == warmUp {
			t.calls, t.waits = nil, nil
		}
		t.batchStart = time.Now()
		err = invokeAll(ctx, handler, events[i:i+1])
	}
	return err
}

func (t *coldTimer) time(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	if put, ok := in.Parameters.(*dynamodb.PutItemInput); ok && keyOf(put.Item).Partition != hotKey {
		defer func(started time.Time) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.calls, t.waits = append(t.calls, time.Since(started)), append(t.waits, time.Since(t.batchStart))
		}(time.Now())
	}
	return next.HandleInitialize(ctx, in)
}

// quantile is in milliseconds.
func quantile(times []time.Duration, share float64) float64 {
	slices.Sort(times)
	return 1e3 * times[int(share*float64(len(times)-1))].Seconds()
}
