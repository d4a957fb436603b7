package top_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/top"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

// The mark passes a counter's record before the counter is changed, so the stream alone would say that nothing waits.
func TestAShardThatHasCountersLeftToChangeIsNotIdle(t *testing.T) {
	for name, c := range map[string]struct {
		fault   front.Fault
		lasts   time.Duration
		state   top.State
		outages int
	}{
		"a missing permission":      {front.Fault{Code: front.Denied}, 3 * time.Minute, top.Stuck, 0},
		"an outage":                 {front.Fault{Code: front.ServerError}, 3 * time.Minute, top.Waiting, 1},
		"an outage beyond the hold": {front.Fault{Code: front.ServerError}, 15 * time.Minute, top.Waiting, 1},
	} {
		Virtual(t, Options{Pipeline: "{write: update, set: {pk: total, sk: s}, add: {n: 1}}"}, func(t *testing.T, b *Bed) {
			read := func() []any {
				s := Must(top.NewMonitor(t.Context(), b.Deployment))(t).Read(t.Context())
				return []any{s.Shards[0].State, int(*s.Shards[0].Lag), len(s.Outages)}
			}
			b.Fail(b.Writes, c.fault)
			batch, began := b.Put("key", `{}`, `{}`), time.Now()
			for ; time.Since(began) < c.lasts; time.Sleep(10 * time.Second) {
				Equal(t, "records handed back", b.Process(batch).HandedBack, len(batch))
			}
			lag := int(time.Since(began).Seconds())
			Equal(t, "state, lag and outages in "+name, read(), []any{c.state, lag, c.outages})

			Check(t, emulator.Abandon(t.Context(), b.Deployment, batch))
			Equal(t, "once the batch is in the bucket, after "+name, read(), []any{top.Idle, 0, 0})
		})
	}
}

func TestACountersKeyIsNamedWhileItsFirstHotBatchIsWritten(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: "{write: update, pick: [pk, sk], add: {n: 1}}"}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, PartitionUnits: 10})
		monitor := Must(top.NewMonitor(t.Context(), b.Deployment))(t)
		batch := b.Put("key", append(Many(300, `{"pk":"centre","sk":"%d"}`), `{"pk":"annex","sk":"s"}`)...)
		var worker sync.WaitGroup
		worker.Go(func() { b.Process(batch) })
		time.Sleep(2 * time.Second)
		Equal(t, "at first", monitor.Read(t.Context()).Shards[0].SlowCounters, nil)
		time.Sleep(8 * time.Second)
		slow := monitor.Read(t.Context())
		Equal(t, "after 10 s", slow.Shards[0].SlowCounters, &top.SlowCounters{KeyName: top.KeyName{Table: b.Table, Key: "centre"}, Items: 300})
		var screen strings.Builder
		slow.Print(&terminal.Page{Out: &screen})
		Contains(t, screen.String(), "changing one batch's counters for 10s. The key with the most is "+b.Table+" centre, with 300 items.")
		worker.Wait()
		Equal(t, "afterwards", monitor.Read(t.Context()).Shards[0].SlowCounters, nil)
	})
}

func TestUnitsOfParkedCounters(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: "{write: update, set: {pk: hot, sk: '{sk}'}, add: {n: 1}}"}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, PartitionUnits: 60})
		Check(t, b.Process(b.Put("key", Many(300, `{"sk":"%d"}`)...)).Cause) // Counters are parked only once their key is known to be hot.
		monitor := parkBacklog(b, Many(2000, `{"sk":"%d"}`))
		var drain sync.WaitGroup
		defer drain.Wait()
		drain.Go(func() { b.DrainParcels(b.TakeParcels()...) })
		time.Sleep(18 * time.Second)
		if units := *monitor.Read(t.Context()).HotKeys[0].Units; units < 54 || units > 66 {
			t.Errorf("%d units a second for a key that takes 60", units)
		}
	})
}
