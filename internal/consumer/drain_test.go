package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestUnfinishedParcelComesBackAtOnceUnlessItMetAnError(t *testing.T) {
	for _, test := range []struct {
		fault       front.Fault
		after, says string
	}{
		{front.Fault{Hang: true}, `"VisibilityTimeout":0`, "handed back: a dependency is failing"},
		{front.Fault{Code: front.Denied}, `"VisibilityTimeout":30`, "handed back: the deployment is at fault"},
	} {
		Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
			parkSome(b)
			parcel, returned := b.TakeParcels()[0], ""
			b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
				if call.Operation == "ChangeMessageVisibility" {
					returned = string(call.Body)
				}
				if b.Writes(call) {
					return test.fault
				}
				return front.Fault{}
			}})
			Equal(t, "done with", emulator.InvokeWithParcel(t.Context(), b.Worker.HandleParcels, parcel, 20*time.Second), false)
			Contains(t, returned, test.after)
			Contains(t, b.Log.String(), test.says)
		})
	}
}

func TestParcelWithNoCommitIsHandedBackWithinSecondsAndDroppedAfterAnHour(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, PartitionUnits: 20, Script: func(_ context.Context, call front.Call) front.Fault {
			if b.Commits(call) {
				return front.Fault{Code: front.Denied}
			}
			return front.Fault{}
		}})
		b.Process(b.Records(Many(300, reading)...))
		b.Calm()
		orphan, written, started := *b.TakeParcels()[0].Body, itemCount(b), time.Now()
		Refused(t, b.Worker.Drain(t.Context(), orphan).Cause, "does not list the parcel yet")
		Equal(t, "it waited for less than 3 s", time.Since(started) < 3*time.Second, true)
		time.Sleep(time.Hour)
		Check(t, b.Worker.Drain(t.Context(), orphan).Cause)
		Equal(t, "items", itemCount(b), written)
	})
}

func TestParkedDocumentThatFailsInItsDrainFreesItsID(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: "dedupe: {by: sk}"}, func(t *testing.T, b *Bed) {
		parked := parkSome(b)
		b.Fail(b.Writes, front.Fault{Code: front.Validation})
		b.DrainParcels(b.TakeParcels()...)
		b.Calm()
		Contains(t, b.Log.String(), fmt.Sprintf(`"msg":"more dead letters","count":%d`, parked-20))
		Equal(t, "a correction", b.Deliver(`{"pk":"cold","sk":"0299"}`).Outcomes, map[change.Outcome]int{change.Written: 1})
	})
}

func TestParkedDocumentIsCountedAsMissedOnlyIfAnotherOfItsWritesMissed(t *testing.T) {
	const pipeline = `routes:
- {when: {miss: true}, writes: [{write: merge, if: exists, set: {pk: absent, sk: s}}, {}]}
- {writes: [{}]}`
	Virtual(t, Options{Parking: true, Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		parkSome(b, `{"jobId":"j","pk":"hot","sk":"z","miss":true}`)
		Equal(t, "skips before the drain", skips(b), jobstatus.Skips{})
		b.DrainParcels(b.TakeParcels()...)
		Equal(t, "skips", skips(b), jobstatus.Skips{Missed: 1})
	})
}

func TestShardThatKnowsItsHotKeyParksAnOldBatchSooner(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		limitTo(b, 20)
		var waits []time.Duration
		for range 2 {
			records := b.Records(Many(300, reading)...)
			time.Sleep(10 * time.Second)
			started := time.Now()
			Check(t, b.Process(records).Cause)
			waits = append(waits, time.Since(started).Truncate(250*time.Millisecond))
		}
		Equal(t, "how long each batch took", waits, []time.Duration{2 * time.Second, 500 * time.Millisecond})
	})
}

func TestParkingQueueThatFailsIsTriedOnceInADelivery(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		var sends atomic.Int64
		b.Set(front.Conditions{Table: b.Table, PartitionUnits: 20, Script: func(_ context.Context, call front.Call) front.Fault {
			if call.Operation == "SendMessage" {
				sends.Add(1)
				return front.Fault{Code: front.Denied}
			}
			return front.Fault{}
		}})
		b.Deliver(Many(300, reading)...)
		Equal(t, "parcels that were sent", sends.Load(), 1)
	})
}
