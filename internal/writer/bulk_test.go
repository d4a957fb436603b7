package writer_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestLargeUnguardedWritesGoInSmallerBatches(t *testing.T) {
	Virtual(t, Options{Pipeline: "guard: false"}, func(t *testing.T, b *Bed) {
		calls := b.FailFirst(0, b.Writes, front.Fault{})
		b.Deliver(Many(12, `{"pk":"%d","sk":"s","text":"`+strings.Repeat("x", 50_000)+`"}`)...)
		Equal(t, "calls and writes", []int{int(calls.Load()), b.Usage(b.Table).Writes}, []int{4, 12})
	})
}

func TestBulkCallsAtOnceAreBoundedByNumberAndByBytes(t *testing.T) {
	for name, c := range map[string]struct{ items, bytes, callsAtOnce int }{
		"small items": {items: 1_100, bytes: 10, callsAtOnce: 40},
		"large items": {items: 12, bytes: 200_000, callsAtOnce: 10},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: "guard: false"}, func(t *testing.T, b *Bed) {
				var answered atomic.Bool
				var callsAtOnce atomic.Int64
				b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
					if b.Writes(call) && !answered.Load() {
						callsAtOnce.Add(1)
						time.Sleep(10 * time.Millisecond) // The clock is virtual, so every call that can start does so meanwhile.
						answered.Store(true)
					}
					return front.Fault{}
				}})
				b.Deliver(Many(c.items, `{"pk":"%d","sk":"s","text":"`+strings.Repeat("x", c.bytes)+`"}`)...)
				Equal(t, "calls at once and writes", []int{int(callsAtOnce.Load()), b.Usage(b.Table).Writes}, []int{c.callsAtOnce, c.items})
			})
		})
	}
}
