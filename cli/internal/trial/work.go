package trial

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/retry"
)

// mostFruitless is how many invocations in a row may settle nothing before the run gives up. Invocations that wait
// for a dependency are not among them: the pipeline's retry.hold bounds those, as on AWS.
const mostFruitless = 4

// aggregatesPerBatch is about a second of a real shard. Here a whole file arrives at once, and all the
// workers share one process's memory.
const aggregatesPerBatch = 8

// work runs the sender and the workers side by side. observe is called for one batch at a time.
func work(
	ctx context.Context,
	d *deployment.Deployment,
	send func(context.Context) error,
	observe func(consumer.Summary),
	waiting func(retry.Outage),
) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var mu sync.Mutex
	newWorker := func() (*consumer.Consumer, error) {
		worker, err := d.Consumer(slog.New(slog.DiscardHandler))
		if err != nil {
			return nil, err
		}
		fruitless := 0
		worker.Waiting, worker.Observe = waiting, func(summary consumer.Summary) {
			mu.Lock()
			defer mu.Unlock()
			observe(summary)
			fruitless++
			if len(summary.Outcomes) > 0 || summary.Cause == nil || summary.Waited {
				fruitless = 0
			}
			if fruitless == mostFruitless {
				giveUp(fmt.Errorf("the worker keeps handing its records back, and on AWS they would wait on the stream: %w", summary.Cause))
			}
		}
		return worker, nil
	}
	drainer, err := newWorker()
	if err != nil {
		return err
	}
	newHandler := func() (emulator.Handler, error) {
		worker, err := newWorker()
		return worker.Handle, err
	}
	poller := emulator.Poller{
		Deployment: d,
		BatchSize:  aggregatesPerBatch,
		Attempts:   math.MaxInt,
		Parcels:    drainer.HandleParcels,
		NewHandler: newHandler,
	}
	running, working := errgroup.WithContext(ctx)
	sent := make(chan struct{})
	running.Go(func() error { return poller.Run(working, sent) })
	running.Go(func() error {
		defer close(sent)
		return send(working)
	})
	err = running.Wait()
	return cmp.Or(context.Cause(ctx), err)
}
