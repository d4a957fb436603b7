package consumer

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/parking"
)

// These bound what one commit parks: the first a drain's memory, and the second the footprint in a parcel's mark.
const mostParkedMemory, mostParkedWrites = 24 << 20, 4000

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

// readParcels reads the open parcels. If the first read finds none and the delivery parks none, it does not read again:
// the delivery's records all arrived before it began, so none has to follow what another shard parks later.
func (d *delivery) readParcels(ctx context.Context) ([]change.OpenParcel, error) {
	if d.parcelsRead && len(d.parcels) == 0 {
		return nil, nil
	}
	parcels, err := d.ledger.AwaitedParcels(ctx, d.applier.Parcels)
	if err == nil {
		d.applier.Parcels, d.parcels, d.parcelsRead = parcels, slices.Clip(parcels), true
	}
	return parcels, err
}

// parcel is the documents of a chunk that wait for one hot key.
type parcel struct {
	hot       change.HotKey
	documents []parking.Document
	changes   []*change.Change
	// kinds has the kinds of write that it has for each item.
	kinds map[change.Target][]change.ParkedKind
}

// isFollowedBy reports whether any of the changes must be made after one of the parcel's.
func (p *parcel) isFollowedBy(changes []*change.Change) bool {
	return slices.ContainsFunc(changes, func(c *change.Change) bool {
		return slices.ContainsFunc(p.kinds[c.Target()], func(kind change.ParkedKind) bool { return order.Follows(c, kind) })
	})
}

// packer sorts a chunk's parked documents into parcels.
type packer struct {
	parcels []*parcel
	// earlier finds the writes in the parcels that are open already.
	earlier          change.ParkedItems
	checksTombstones bool
	memory, writes   int
}

func (d *delivery) newPacker(tasks []apply.Task) *packer {
	targets := func(yield func(change.Target) bool) {
		for i := range tasks {
			changes, _ := tasks[i].ParkedChanges()
			for _, c := range changes {
				if !yield(c.Target()) {
					return
				}
			}
		}
	}
	return &packer{earlier: change.ParkedAmong(targets, d.parcels), checksTombstones: d.applier.Traits.DeclaresDeletes()}
}

func (k *packer) full() bool { return k.memory > mostParkedMemory || k.writes > mostParkedWrites }

// take puts a task in a parcel, and reserves room in the entry if that is a new one.
//
// A task that follows a write in one of the chunk's parcels joins that parcel, so that no two of them wait for each other.
// If it follows two of them, take reports false, and the task must be left to the next commit.
func (k *packer) take(t *apply.Task, entry *ledger.Entry) bool {
	changes, hot := t.ParkedChanges()
	followed := slices.DeleteFunc(slices.Clone(k.parcels), func(p *parcel) bool { return !p.isFollowedBy(changes) })
	switch {
	case len(followed) > 1:
		return false
	case len(followed) == 1:
		hot = followed[0].hot
	case hot == change.HotKey{}:
		hot = k.keyOfFollower(changes)
	}
	at := slices.IndexFunc(k.parcels, func(p *parcel) bool { return p.hot.Is(hot) })
	if at < 0 {
		at, k.parcels = len(k.parcels), append(k.parcels, &parcel{hot: hot, kinds: map[change.Target][]change.ParkedKind{}})
		entry.Reserve(1)
	}
	p := k.parcels[at]
	p.documents, p.changes = append(p.documents, t.Parked()), append(p.changes, changes...)
	for _, c := range changes {
		if kind := c.KindWhenParked(k.checksTombstones); !slices.Contains(p.kinds[c.Target()], kind) {
			p.kinds[c.Target()] = append(p.kinds[c.Target()], kind)
		}
	}
	k.memory, k.writes = k.memory+t.Memory, k.writes+len(changes)
	return true
}

// keyOfFollower is the hot key of an open parcel that the changes follow. If that has been drained since, it is their own key.
func (k *packer) keyOfFollower(changes []*change.Change) change.HotKey {
	for p := range k.followedBy(changes) {
		return p.Hot
	}
	return change.HotKey{Table: changes[0].Table, Key: changes[0].Key.Partition}
}

// followedBy gives the open parcels that the changes must be made after. It may repeat them.
func (k *packer) followedBy(changes []*change.Change) iter.Seq[*change.OpenParcel] {
	return func(yield func(*change.OpenParcel) bool) {
		for _, c := range changes {
			for _, writes := range k.earlier.For(c.Target()) {
				if order.Follows(c, writes.Kind) && !yield(writes.Last) {
					return
				}
			}
		}
	}
}

// message says when a parcel may be drained.
func (d *delivery) message(k *packer, p *parcel, opened *ledger.Parcel) parking.Parcel {
	last := map[string]string{} // by backlog
	for earlier := range k.followedBy(p.changes) {
		last[earlier.Backlog] = max(last[earlier.Backlog], earlier.Name)
	}
	hasUpdates := opened.Footprint.HasUpdates()
	// A backlog has one payer, which can have only one debt at a time. And drains that ran side by side would each take the rate.
	if hasUpdates || d.applier.Traits.Rate > 0 {
		last[opened.Open().Backlog] = opened.Predecessors()
	}
	return parking.Parcel{
		Name: opened.Name, SentFrom: d.ledger.State(), Pipeline: d.applier.Traits.Version,
		After: slices.Sorted(maps.Values(last)), AfterDebt: hasUpdates,
	}
}

// sendParcels queues a chunk's parcels, and adds their marks to its commit. A parcel that gets no mark is dropped, not drained.
func (d *delivery) sendParcels(ctx context.Context, c *chunk) error {
	if len(c.packer.parcels) == 0 {
		return nil
	}
	ctx, stop := budget.Parcels.Of(ctx)
	defer stop()
	for _, p := range c.packer.parcels {
		opened := d.ledger.NewParcel(p.hot, change.FootprintOf(p.kinds))
		for _, parked := range p.documents {
			opened.Add(parked.Document.Position, parked.Job)
		}
		if err := d.consumer.Parking.Send(ctx, d.message(c.packer, p, &opened), p.documents); err != nil {
			d.parkingFailed = true
			d.log.notParked(err)
			return errNotParked
		}
		c.entry.OpenParcel(opened)
		c.opened = append(c.opened, opened.Open())
	}
	return nil
}

// unpark has the window's parked documents wait in it again.
func (w *window) unpark() {
	for i := range w.tasks {
		w.tasks[i].Unpark()
	}
}
