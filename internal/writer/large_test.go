package writer_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestOnlyManyLargeItemsLimitTheCallsInFlight(t *testing.T) {
	for large, want := range map[int]int{1: 101, 12: 10} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			var (
				mu   sync.Mutex
				most int
			)
			started := map[time.Time]int{}
			b.Set(front.Conditions{Latency: latency, Script: func(_ context.Context, call front.Call) front.Fault {
				mu.Lock()
				defer mu.Unlock()
				if now := time.Now(); b.Writes(call) {
					started[now]++
					most = max(most, started[now])
				}
				return front.Fault{}
			}})
			largeItem := `{"pk":"%d","sk":"large","text":"` + strings.Repeat("x", 400_000) + `"}`
			b.Deliver(append(Many(large, largeItem), Many(100, `{"pk":"%d","sk":"s"}`)...)...)
			Equal(t, "the most calls at once", most, want)
		})
	}
}
