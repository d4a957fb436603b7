package grace_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/grace"
)

func TestWaitOutlastsBookkeepingAndNothingElse(t *testing.T) {
	const limit, quiet = 30 * time.Second, 2 * time.Second
	for takes, want := range map[time.Duration]time.Duration{0: quiet, 7 * time.Second: 10 * time.Second, time.Hour: 34 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, period := grace.With(t.Context())
			ctx, interrupt := context.WithCancel(ctx)
			interrupt()
			if takes > 0 {
				go func() {
					time.Sleep(quiet / 4)
					closing, done := grace.Extend(ctx, limit)
					defer done()
					select {
					case <-time.After(takes):
					case <-closing.Done():
					}
				}()
			}
			started := time.Now()
			period.Wait(quiet)
			if time.Since(started) != want {
				t.Errorf("waited %s for bookkeeping that takes %s, want %s", time.Since(started), takes, want)
			}
		})
	}
}
