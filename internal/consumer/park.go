package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
)

// mostParkedMemory bounds the documents that one commit parks, and so a drain's memory.
const mostParkedMemory = 24 << 20

var errNotParked = errors.New("the parking queue did not take a parcel")

// parkAfter is how long the next round waits for a hot key, or zero if it cannot park. Once the shard
// has a hot key, the wait runs from the arrival of the oldest document, so that the shard does not fall behind.
func (d *delivery) parkAfter(w window) time.Duration {
	after := d.applier.Traits.ParkAfter
	if d.consumer.Parking == nil || d.parkingFailed {
		return 0
	}
	if len(d.ledger.HotKeys()) == 0 {
		return after
	}
	return min(max(after-time.Since(w.tasks[0].Document.Position.Arrival), after/4), after)
}

// parcel is the documents of a chunk that wait for one hot key.
type parcel struct {
	hot       change.HotKey
	in        change.Partition
	documents []parking.Document
}

func (c *chunk) park(t *apply.Task) {
	parked, hot, in := t.Parked()
	c.parkedMemory += t.Memory
	for _, p := range c.parcels {
		if p.hot.Is(hot) {
			p.documents = append(p.documents, parked)
			if p.in != in {
				p.in = change.AnyPartition
			}
			return
		}
	}
	c.parcels = append(c.parcels, &parcel{hot: hot, in: in, documents: []parking.Document{parked}})
	c.entry.ReserveParcel()
}

// sendParcels queues a chunk's parcels, and adds their marks to its commit. A parcel that gets no mark is dropped, not drained.
func (d *delivery) sendParcels(ctx context.Context, c chunk) error {
	if len(c.parcels) == 0 {
		return nil
	}
	ctx, stop := budget.Parcels.Of(ctx)
	defer stop()
	for _, p := range c.parcels {
		opened := ledger.NewParcel(p.hot, p.in, change.Parcels{CheckTombstones: d.applier.Traits.DeclaresDeletes()})
		for _, parked := range p.documents {
			opened.Add(parked.Document.Position, parked.Job)
		}
		message := parking.Parcel{Name: opened.Name, SentFrom: d.ledger.State(), Pipeline: d.applier.Traits.Version}
		if err := d.consumer.Parking.Send(ctx, message, p.documents); err != nil {
			d.parkingFailed = true
			d.log.notParked(err)
			return errNotParked
		}
		c.entry.OpenParcel(opened)
	}
	return nil
}

// unpark has the window's parked documents wait in it again.
func (w *window) unpark() {
	for i := range w.tasks {
		w.tasks[i].Unpark()
	}
}
