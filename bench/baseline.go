package main

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/retry"
)

// callsAtOnce is for every tuned baseline.
const callsAtOnce = 128

// strategy writes one batch. With an error, Lambda delivers the batch again.
type strategy func(context.Context, *dynamodb.Client, []events.KinesisEventRecord) error

// baseline is the usual handler around a strategy.
func baseline(write strategy, options ...func(*dynamodb.Options)) func(site) (emulator.Handler, error) {
	return func(s site) (emulator.Handler, error) {
		client := dynamodb.NewFromConfig(emulator.Untuned(s.cloud.Endpoint), options...)
		if s.cloud.Endpoint == "" { // A test under virtual time has no socket.
			client = s.DynamoDB
		}
		return func(ctx context.Context, payload []byte) (response events.KinesisEventResponse, err error) {
			var event events.KinesisEvent
			err = json.Unmarshal(payload, &event)
			if err == nil {
				err = write(ctx, client, event.Records)
			}
			return response, err
		}, nil
	}
}

// tuned keeps a connection for every call in flight, and leaves retries to persist.
func tuned(o *dynamodb.Options) {
	o.Retryer = aws.NopRetryer{}
	o.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 2*callsAtOnce, 2*callsAtOnce
	})
}

// persist repeats a call, with jittered backoff, for as long as it is throttled.
func persist(ctx context.Context, call func() error) error {
	const base, longest = 25 * time.Millisecond, time.Second
	for delay := base; ; delay = min(2*delay, longest) {
		if err := call(); err == nil || retry.Classify(err) != retry.Transient {
			return err
		}
		if err := retry.Sleep(ctx, rand.N(delay)); err != nil {
			return err
		}
	}
}

// inParallel reuses its goroutines, as a new one would grow its stack through the SDK for every call.
func inParallel[T any](work []T, do func(T) error) error {
	queue := make(chan T, len(work))
	for _, next := range work {
		queue <- next
	}
	close(queue)
	var workers errgroup.Group
	for range min(callsAtOnce, len(work)) {
		workers.Go(func() error {
			for next := range queue {
				if err := do(next); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// inKeyOrder starts each piece of work once the earlier ones that share a key with it are done. No goroutine waits for a
// particular piece, so a hot key holds up no other.
func inKeyOrder[T any](ctx context.Context, work []T, keys func(T) []string, do func(T) error) error {
	waitsFor, followers, latest := make([]atomic.Int32, len(work)), make([][]int, len(work)), map[string]int{}
	ready := make(chan int, len(work))
	for i, piece := range work {
		for _, key := range keys(piece) {
			if earlier, seen := latest[key]; seen {
				followers[earlier] = append(followers[earlier], i)
				waitsFor[i].Add(1)
			}
			latest[key] = i
		}
		if waitsFor[i].Load() == 0 {
			ready <- i
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	return inParallel(work, func(T) error {
		select {
		case <-ctx.Done():
		case i := <-ready:
			if err := do(work[i]); err != nil {
				fail(err)
				return err
			}
			for _, follower := range followers[i] {
				if waitsFor[follower].Add(-1) == 0 {
					ready <- follower
				}
			}
		}
		return context.Cause(ctx)
	})
}
