package retry_test

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

// inOutage has the service serve one call that leaves a witness, and then fail so many that calls are stopped.
// It returns once those calls have been cancelled, with a count of the witness's calls.
func inOutage(t *testing.T, w *watched) (witnessed *atomic.Int64) {
	witnessed = new(atomic.Int64)
	Must(steady.Run(w.ctx, retry.Call{Try: succeed, Witness: func(ctx context.Context) error {
		witnessed.Add(1)
		return fail(ctx)
	}}))(t)
	ctx, stop := context.WithCancel(w.ctx)
	var failing sync.WaitGroup
	for range 50 {
		failing.Go(func() { Refused(t, steady.Do(ctx, fail), "out of time") })
	}
	synctest.Wait()
	stop()
	failing.Wait()
	return witnessed
}

func TestCallsThatHaveGoneAreNotChosenToProbe(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		inOutage(t, w)
		Check(t, steady.Do(w.ctx, succeed))
		w.wantTaken(t, 100*time.Millisecond, 300*time.Millisecond)
	})
}

func TestCallGoesOnProbingWhenAnotherIsCancelled(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		ctx, stop := context.WithTimeout(w.ctx, 5*time.Second)
		defer stop()
		var other sync.WaitGroup
		defer other.Wait()
		other.Go(func() { Refused(t, steady.Do(ctx, fail), "is down") })
		cancelled, cancel := context.WithCancel(w.ctx)
		time.AfterFunc(7*time.Second, cancel)
		other.Go(func() { Refused(t, steady.Do(cancelled, fail), "out of time") })
		Check(t, steady.Do(w.ctx, w.downFor(10*time.Second)))
		w.wantTaken(t, 10*time.Second, 13*time.Second)
	})
}

func TestWitnessProbesMoreOftenOnceEveryWaitingCallHasFailed(t *testing.T) {
	for waiting, want := range map[int]int64{100: 5, 1: 9} {
		withWatch(t, time.Hour, func(t *testing.T, w *watched) {
			witnessed := inOutage(t, w)
			ctx, stop := context.WithCancel(w.ctx)
			defer stop()
			var (
				probes atomic.Int64
				all    sync.WaitGroup
			)
			for range waiting {
				all.Go(func() {
					Refused(t, steady.Do(ctx, func(ctx context.Context) error {
						if probes.Add(1)+witnessed.Load() >= 20 {
							stop()
						}
						return fail(ctx)
					}), "out of time")
				})
			}
			all.Wait()
			Equal(t, "witnesses among 20 probes", witnessed.Load(), want)
		})
	}
}

func TestNoWitnessIsAskedWhileOtherCallsShowThatTheDependencyIsUp(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		served := retry.Call{Try: succeed, Witness: func(context.Context) error {
			t.Error("a witness was asked")
			return nil
		}}
		ctx, stop := context.WithCancel(w.ctx)
		var others sync.WaitGroup
		Must(steady.Run(w.ctx, served))(t)
		others.Go(func() {
			for retry.Sleep(ctx, 10*time.Millisecond) == nil {
				Must(steady.Run(w.ctx, served))(t)
			}
		})
		calls, err := steady.Run(w.ctx, retry.Call{Try: fail})
		stop()
		others.Wait()
		Refused(t, err, "retries exhausted")
		Equal(t, "calls", calls, steady.Attempts)
	})
}

func TestCallerCanCutADelayShort(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		shorten := func(time.Duration) time.Duration { return time.Millisecond }
		Must(steady.For("").Run(w.ctx, retry.Call{Try: w.downFor(time.Millisecond), Shorten: shorten}))(t)
		w.wantTaken(t, time.Millisecond, time.Millisecond)
	})
}

func TestProbeThatIsRefusedLetsTheOtherCallsGoAtOnce(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		var (
			mu    sync.Mutex
			ended []time.Time
			all   sync.WaitGroup
		)
		for range 20 {
			all.Go(func() {
				Refused(t, steady.Do(w.ctx, func(ctx context.Context) error { return cmp.Or(w.downFor(10*time.Second)(ctx), status(400)) }), "400")
				mu.Lock()
				defer mu.Unlock()
				ended = append(ended, time.Now())
			})
		}
		all.Wait()
		Equal(t, "all ended within one delay", ended[19].Sub(ended[0]) < 200*time.Millisecond, true)
	})
}

func TestCallThatMustNotBeMadeYetTakesNoProbesPlace(t *testing.T) {
	withWatch(t, 30*time.Second, func(t *testing.T, w *watched) {
		var deferred sync.WaitGroup
		defer deferred.Wait()
		for range 20 {
			deferred.Go(func() {
				Refused(t, steady.Do(w.ctx, func(context.Context) error {
					time.Sleep(time.Millisecond)
					return retry.Again(errors.New("come back later"), time.Hour)
				}), "is down")
			})
		}
		time.Sleep(2 * time.Millisecond)
		var probes int
		Refused(t, steady.Do(w.ctx, func(ctx context.Context) error {
			probes++
			return fail(ctx)
		}), "is down")
		Equal(t, "it made at least ten probes in 30 s", probes >= 10, true)
	})
}

func TestCallWaitsForAnOutageWithoutItsSlot(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		inOutage(t, w)
		slots := make(retry.Slots, 1)
		slot := &retry.Slot{Of: slots}
		Check(t, slot.Take(w.ctx))
		var waiting sync.WaitGroup
		waiting.Go(func() { Must(steady.Run(w.ctx, retry.Call{Slot: slot, Try: succeed}))(t) })
		synctest.Wait()
		Equal(t, "slots taken during the wait", len(slots), 0)
		waiting.Wait()
	})
}
