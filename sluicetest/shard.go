package sluicetest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// batchSize and timeout are the defaults of the SAM template.
	batchSize = 1000
	timeout   = time.Minute

	longestHold = 2 * time.Second
	// A run is given up when this many invocations in a row hand all their records back.
	mostFruitless = 3
)

// mishap is what goes wrong with one invocation.
type mishap int

const (
	none mishap = iota
	// crash kills the worker at one of its calls, which may or may not take effect.
	crash
	// lostCheckpoint lets the worker finish, and then delivers its records again.
	lostCheckpoint
)

// shard delivers records as Lambda does.
type shard struct {
	deployment *deployment.Deployment
	log        *slog.Logger
	worker     *consumer.Consumer // nil until it is needed, and after a crash
	random     *rand.Rand         // nil for no faults
}

func newShard(d *deployment.Deployment, log *slog.Logger, seed uint64, number int) *shard {
	s := &shard{deployment: d, log: log}
	if seed != 0 {
		s.random = rand.New(rand.NewPCG(seed, uint64(number))) //nolint:gosec // A shard's number is not negative.
	}
	return s
}

func (s *shard) deliver(ctx context.Context, records []record.Record) (err error) {
	for invocation, fruitless := 0, 0; len(records) > 0; invocation++ {
		if s.worker == nil {
			s.worker, err = s.deployment.Consumer(s.log)
			if err != nil {
				return err
			}
			s.worker.LongestHold = longestHold
		}
		size, trouble := s.choose(invocation, min(len(records), batchSize))
		summary := s.invoke(ctx, records[:size], trouble)
		switch done := size - summary.HandedBack; {
		case ctx.Err() != nil:
			return ctx.Err()
		case trouble == crash:
			s.worker = nil
		case trouble == lostCheckpoint:
		case done > 0:
			records, fruitless = records[done:], 0
		default:
			fruitless++
			if fruitless == mostFruitless {
				return fmt.Errorf("the worker keeps handing its records back: %s", retry.Message(summary.Cause))
			}
		}
	}
	return nil
}

// choose picks the next batch's size and mishap. Every run with faults starts with one of each.
func (s *shard) choose(invocation, waiting int) (size int, _ mishap) {
	if s.random == nil {
		return waiting, none
	}
	mishaps := []mishap{crash, lostCheckpoint, none, none}
	if invocation >= 2 {
		invocation = s.random.IntN(len(mishaps))
	}
	return 1 + s.random.IntN(waiting), mishaps[invocation]
}

func (s *shard) invoke(ctx context.Context, batch []record.Record, trouble mishap) consumer.Summary {
	ctx, kill := context.WithTimeout(ctx, timeout)
	defer kill()
	if s.random != nil {
		const bookkeepingCalls = 8
		w := &faultScript{statusTable: s.deployment.StatusTable, random: rand.New(rand.NewPCG(s.random.Uint64(), 0)), kill: kill}
		if trouble == crash {
			w.crashAt = 1 + s.random.IntN(len(batch)+bookkeepingCalls)
		}
		ctx = context.WithValue(ctx, scriptKey{}, w)
	}
	return s.worker.Process(ctx, batch)
}

// scriptKey finds an invocation's faultScript in the context of its calls, so that each shard has faults of its own.
type scriptKey struct{}

func scriptedFault(ctx context.Context, call front.Call) front.Fault {
	if script, ok := ctx.Value(scriptKey{}).(*faultScript); ok {
		return script.fault(call)
	}
	return front.Fault{}
}

// faultScript decides which of one invocation's calls fail.
type faultScript struct {
	statusTable string
	crashAt     int // 0 for never
	kill        context.CancelFunc

	mu               sync.Mutex
	random           *rand.Rand
	calls, throttles int
}

func (w *faultScript) fault(call front.Call) front.Fault {
	// More throttles could use up a write's attempts, and its dead letter would make the result depend on the seed.
	const mostThrottles = 3
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls++
	switch {
	case w.crashAt > 0 && w.calls >= w.crashAt:
		w.kill()
		return front.Fault{Code: front.Denied, Applied: w.calls == w.crashAt && w.random.IntN(2) == 0}
	case slices.ContainsFunc(call.Actions, w.writesItem) && w.throttles < mostThrottles && w.random.IntN(5) == 0:
		w.throttles++
		return front.Fault{Code: front.Throughput, Reason: front.HotKeyRange}
	}
	return front.Fault{}
}

func (w *faultScript) writesItem(action front.Action) bool {
	return action.Units > 0 && action.Table != w.statusTable
}
