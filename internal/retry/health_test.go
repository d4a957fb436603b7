package retry_test

import (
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

// steady has no jitter to speak of: each delay is 100 ms, plus up to 30%.
var steady = retry.Policy{
	Attempts: 3, Base: 100 * time.Millisecond, Multiplier: 1, Cap: time.Second, Jitter: retry.Proportional,
	Timeout: time.Second, Hold: time.Minute, Dependency: "the service",
}

// watched is one batch's calls under a watch.
type watched struct {
	ctx       context.Context
	watch     *retry.Watch
	announced atomic.Int64
	started   time.Time
}

func withWatch(t *testing.T, timeout time.Duration, test func(*testing.T, *watched)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), timeout)
		defer stop()
		w := &watched{started: time.Now()}
		w.ctx, w.watch = retry.WithWatch(ctx, 0, func(retry.Outage) { w.announced.Add(1) })
		test(t, w)
	})
}

// downFor is a call that fails until some time after the start.
func (w *watched) downFor(length time.Duration) func(context.Context) error {
	return func(context.Context) error {
		if time.Since(w.started) < length {
			return status(500)
		}
		return nil
	}
}

func (w *watched) wantTaken(t *testing.T, least, most time.Duration) {
	t.Helper()
	if taken := time.Since(w.started); taken < least || taken > most {
		t.Errorf("it took %s, and should take from %s to %s", taken, least, most)
	}
}

func succeed(context.Context) error { return nil }

func fail(context.Context) error { return status(500) }

func TestOutageIsAnnouncedOnceIfItLastsASecond(t *testing.T) {
	for length, announced := range map[time.Duration]int64{500 * time.Millisecond: 0, 30 * time.Second: 1} {
		withWatch(t, time.Hour, func(t *testing.T, w *watched) {
			Check(t, steady.Do(w.ctx, w.downFor(length)))
			Equal(t, "announcements", w.announced.Load(), announced)
			Equal(t, "outages afterwards", w.watch.Outages(), nil)
			w.wantTaken(t, length, length+3*time.Second)
		})
	}
}

func TestEachOutageIsAnnounced(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		for range 2 {
			w.started = time.Now()
			Check(t, steady.Do(w.ctx, w.downFor(10*time.Second)))
		}
		Equal(t, "announcements", w.announced.Load(), 2)
	})
}

func TestProbesSlowDownToOneEveryFewSeconds(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		var calls atomic.Int64
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				Check(t, steady.Do(w.ctx, func(ctx context.Context) error {
					err := w.downFor(50 * time.Second)(ctx)
					if err != nil && time.Since(w.started) > 0 {
						calls.Add(1)
					}
					return err
				}))
			})
		}
		all.Wait()
		if probes := calls.Load(); probes < 18 || probes > 30 {
			t.Errorf("%d probes in 50 s", probes)
		}
	})
}

func TestCallsStopOnlyAfterEightDifferentOnesFailInARow(t *testing.T) {
	for failing, outages := range map[int]int{7: 0, 8: 1} {
		withWatch(t, time.Hour, func(t *testing.T, w *watched) {
			Check(t, steady.Do(w.ctx, succeed))
			ctx, stop := context.WithCancel(w.ctx)
			var all sync.WaitGroup
			for range failing {
				all.Go(func() { Refused(t, steady.Do(ctx, fail), "out of time") })
			}
			synctest.Wait()
			Equal(t, "outages", len(w.watch.Outages()), outages)
			stop()
			all.Wait()
		})
	}
}

func TestLoneCallIsGivenUpOnWhenTheHoldEnds(t *testing.T) {
	for hold, most := range map[time.Duration]time.Duration{0: 300 * time.Millisecond, time.Minute: time.Minute + time.Second} {
		withWatch(t, time.Hour, func(t *testing.T, w *watched) {
			policy := steady
			policy.Hold = hold
			Refused(t, policy.Do(w.ctx, fail), "retries exhausted")
			w.wantTaken(t, hold, most)
		})
	}
}

func TestResumedOutageKeepsItsStartUntilTheBatchAdvances(t *testing.T) {
	for advanced, left := range map[bool]time.Duration{false: 10 * time.Second, true: time.Minute} {
		withWatch(t, time.Hour, func(t *testing.T, w *watched) {
			w.watch.Resume([]retry.Outage{{Dependency: "the service", Since: time.Now().Add(-50 * time.Second)}})
			Check(t, steady.Do(w.ctx, succeed))
			if advanced {
				w.watch.Advanced()
			}
			Refused(t, steady.Do(w.ctx, fail), "retries exhausted")
			w.wantTaken(t, left, left+2*time.Second)
		})
	}
}

func TestCallThatRunsOutOfTimeSaysWhoseFailureThatIs(t *testing.T) {
	hang := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	blame := func(b retry.Blame) func(error) retry.Blame { return func(error) retry.Blame { return b } }
	slow := steady
	slow.Attempts, slow.Timeout = 1000, time.Hour
	for name, test := range map[string]struct {
		call         retry.Call
		othersServed bool
		want         string
	}{
		"it fails alone":              {retry.Call{Try: fail}, false, "outage"},
		"it hangs alone":              {retry.Call{Try: hang}, false, "outage"},
		"it fails beside successes":   {retry.Call{Try: fail}, true, "stuck"},
		"it hangs beside successes":   {retry.Call{Try: hang}, true, "stuck"},
		"its record is to blame":      {retry.Call{Try: fail, Blame: blame(retry.Record)}, false, "stuck"},
		"it is crowded out by others": {retry.Call{Try: fail, Blame: blame(retry.Crowding)}, true, "crowded"},
	} {
		withWatch(t, 5*time.Second, func(t *testing.T, w *watched) {
			var others sync.WaitGroup
			defer others.Wait()
			if test.othersServed {
				served := retry.Call{Try: succeed, Witness: succeed}
				Must(slow.Run(w.ctx, served))(t)
				others.Go(func() {
					for retry.Sleep(w.ctx, 10*time.Millisecond) == nil {
						Must(slow.Run(w.ctx, served))(t)
					}
				})
			}
			_, err := slow.Run(w.ctx, test.call)
			Equal(t, name, kindOf(err), test.want)
		})
	}
}

func kindOf(err error) string {
	if _, down := errors.AsType[*retry.Outage](err); down {
		return "outage"
	}
	switch stuck, isStuck := errors.AsType[*retry.StuckError](err); {
	case !isStuck:
		return err.Error()
	case stuck.Crowded:
		return "crowded"
	default:
		return "stuck"
	}
}

func TestCallWhoseHoldEndsTooLateKeepsItsAttemptsForTheNextInvocation(t *testing.T) {
	withWatch(t, time.Minute+500*time.Millisecond, func(t *testing.T, w *watched) {
		policy := steady
		policy.Attempts = 1000
		Equal(t, "the failure", kindOf(policy.Do(w.ctx, fail)), "outage")
	})
}

func TestCallThatIsCancelledIsNeitherStuckNorAnOutage(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		ctx, stop := context.WithCancel(w.ctx)
		time.AfterFunc(5*time.Second, stop)
		Equal(t, "the failure", kindOf(steady.Do(ctx, fail)), "out of time")
	})
}

func TestEachDependencyHasAHealthOfItsOwn(t *testing.T) {
	withWatch(t, 5*time.Second, func(t *testing.T, w *watched) {
		var all sync.WaitGroup
		for _, name := range []string{"c", "a", "b"} {
			all.Go(func() {
				Refused(t, steady.For(name).Do(w.ctx, fail), "waiting for "+name+", which is down", "unlisted")
			})
		}
		Check(t, steady.For("up").Do(w.ctx, succeed))
		all.Wait()
		var names []string
		for _, outage := range w.watch.Outages() {
			names = append(names, outage.Dependency)
		}
		Equal(t, "outages", names, []string{"a", "b", "c"})
	})
}

func TestEndlessPolicyWaitsOnlyWhereThereIsADeadline(t *testing.T) {
	withWatch(t, 3*time.Minute, func(t *testing.T, w *watched) {
		Check(t, steady.Endless("the status table").Do(w.ctx, w.downFor(2*time.Minute)))
		Refused(t, steady.Endless("the status table").Do(context.WithoutCancel(w.ctx), fail), "retries exhausted")
		impatient := steady
		impatient.Hold = 0
		Refused(t, impatient.Endless("the queue").Do(w.ctx, fail), "retries exhausted")
	})
}

func TestCrowdingSpendsNoAttemptAndIsCounted(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		ctx, meter := retry.WithMeter(w.ctx)
		throttles := 0
		calls, err := steady.Run(ctx, retry.Call{
			Blame: func(error) retry.Blame { return retry.Crowding },
			Try: func(context.Context) error {
				if throttles == 20 {
					return nil
				}
				throttles++
				return status(429)
			},
		})
		Check(t, err)
		Equal(t, "calls, retries and throttles", []int64{int64(calls), meter.Retries.Load(), meter.Throttles.Load()}, []int64{21, 20, 20})
	})
}

func TestCallGivesUpItsSlotWhileItWaits(t *testing.T) {
	withWatch(t, time.Hour, func(t *testing.T, w *watched) {
		slots := make(retry.Slots, 1)
		var waiting sync.WaitGroup
		waiting.Go(func() {
			Must(steady.Run(w.ctx, retry.Call{Slot: &retry.Slot{Of: slots}, Try: w.downFor(time.Second)}))(t)
		})
		synctest.Wait()
		Equal(t, "slots taken during the wait", len(slots), 0)
		waiting.Wait()
		Equal(t, "slots taken afterwards", len(slots), 0)
	})
}
