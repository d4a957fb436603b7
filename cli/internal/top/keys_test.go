package top_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/top"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestKeyThatIsShutOutIsNotCalledHot(t *testing.T) {
	for _, items := range []int{1, 11} {
		Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
			b.Fail(b.WritesWith(`"innocent"`), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
			b.Deliver(append(Many(100, `{"pk":"k%d","sk":"s"}`), Many(items, `{"pk":"innocent","sk":"%d"}`)...)...)
			seen := Must(top.NewMonitor(t.Context(), b.Deployment))(t).Read(t.Context())
			Equal(t, "hot keys, and the one that is shut out", []any{len(seen.HotKeys), seen.ShutOut[0].Key, seen.ShutOut[0].Parked},
				[]any{0, "innocent", items})
		})
	}
}

func TestHotIndexKeyHasOneRow(t *testing.T) {
	Virtual(t, Options{Parking: true, Schema: item.Schema{Indexed: []item.KeyAttribute{{Name: "status"}}}}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, PartitionUnits: 20, Partitions: 100})
		b.Deliver(Many(300, `{"pk":"%d","sk":"s","status":"open"}`)...)
		hot := Must(top.NewMonitor(t.Context(), b.Deployment))(t).Read(t.Context()).HotKeys
		Equal(t, "rows, and the first", []any{len(hot), hot[0].Index, hot[0].Pace > 0, hot[0].Parked > 0}, []any{1, "status", true, true})
	})
}

// parkBacklog parks most of some documents of one key, and returns a top that has not been read yet.
func parkBacklog(b *Bed, documents []string) *top.Monitor {
	b.Set(front.Conditions{Table: b.Table, PartitionUnits: 60})
	Check(b.T, b.Process(b.Put("key", documents...)).Cause)
	time.Sleep(time.Minute)
	return Must(top.NewMonitor(b.T.Context(), b.Deployment))(b.T)
}

func TestUnitsOfAParkedKeyAllowForSizeAndTombstones(t *testing.T) {
	const deletes = "routes: [{when: {gone: true}, writes: [{write: delete}]}, {writes: [{}]}]"
	for name, documents := range map[string][]string{
		"3 KB":    Many(600, `{"pk":"hot","sk":"%d","text":"`+strings.Repeat("x", 2500)+`"}`),
		"deletes": Many(900, `{"pk":"hot","sk":"%d","gone":true}`),
	} {
		Virtual(t, Options{Parking: true, Pipeline: deletes}, func(t *testing.T, b *Bed) {
			monitor := parkBacklog(b, documents)
			Equal(t, "units before the first is written", monitor.Read(t.Context()).HotKeys[0].Units, nil)
			var drain sync.WaitGroup
			defer drain.Wait()
			drain.Go(func() { b.DrainParcels(b.TakeParcels()...) })
			time.Sleep(18 * time.Second)
			if units := *monitor.Read(t.Context()).HotKeys[0].Units; units < 54 || units > 66 {
				t.Errorf("%s: %d units a second for a key that takes 60", name, units)
			}
		})
	}
}

func TestAnOutageThatOnlyParkedDocumentsMeetIsShown(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		monitor := parkBacklog(b, Many(400, `{"pk":"hot","sk":"%d"}`))
		parcels, began := b.TakeParcels(), time.Now()
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		emulator.InvokeWithParcel(t.Context(), b.Worker.HandleParcels, parcels[0], time.Minute)
		s := monitor.Read(t.Context())
		Equal(t, "the outage", s.Outages, []top.Outage{{Dependency: "table " + b.Table, Since: began, Parked: s.HotKeys[0].Parked}})
		Equal(t, "units", s.HotKeys[0].Units, new(0))

		b.Calm()
		Check(t, b.Process(b.Put("key", `{"pk":"other","sk":"s"}`)).Cause)
		Equal(t, "outages once a shard has gone on", monitor.Read(t.Context()).Outages, []top.Outage{})
	})
}

func TestParkedDocumentsOutlastTheirShard(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		monitor := parkBacklog(b, Many(400, `{"pk":"hot","sk":"%d"}`))
		parked := monitor.Read(t.Context()).HotKeys[0].Parked
		b.Split("shardId-000000000000")
		time.Sleep(25 * time.Hour)
		s := monitor.Read(t.Context())
		Equal(t, "shards, and parked documents", []int{len(s.Shards), s.HotKeys[0].Parked}, []int{2, parked})
	})
}

func TestAParcelThatGoesWellCostsNoWriteForTop(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		monitor := parkBacklog(b, Many(400, `{"pk":"hot","sk":"%d"}`))
		time.Sleep(10 * time.Minute) // The worker forgets the key's pace.
		notes := b.Fail(func(call front.Call) bool { return strings.Contains(string(call.Body), "drained#") }, front.Fault{})
		b.DrainParcels(b.TakeParcels()...)
		Equal(t, "notes, and hot keys", []int{int(notes.Load()), len(monitor.Read(t.Context()).HotKeys)}, []int{0, 0})
	})
}
