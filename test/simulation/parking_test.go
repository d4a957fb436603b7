package simulation

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/testbed"
)

// parcel is a message of the parking queue. Once it is deleted it may still be delivered.
type parcel struct {
	types.Message
	deleted bool
}

func (s *simulation) collectParcels() {
	if s.parking {
		for _, message := range s.TakeParcels() {
			s.parcels = append(s.parcels, &parcel{Message: message})
		}
	}
}

// readParked is the ids of the documents that are stored to be applied: in the queue, and beyond their parcel's mark.
func (s *simulation) readParked() map[string]bool {
	parked := map[string]bool{}
	for _, p := range s.parcels {
		if p.deleted {
			continue
		}
		message := testbed.Must(parking.Decode(*p.Body))(s.T)
		own := testbed.Must(s.Ledgers().Open(s.T.Context(), message.First, ledger.OriginNamed(message.Name)))(s.T)
		for _, d := range testbed.Must(s.Worker.Parking.Open(s.T.Context(), message))(s.T) {
			parked[d.Document.Position.ID()] = parked[d.Document.Position.ID()] || !own.Covers(d.Document.Position)
		}
	}
	return parked
}

// checkNoMergePassesParked holds after every step, where shards are read in order.
func (s *simulation) checkNoMergePassesParked(table map[key]item.Item, parked map[string]bool) {
	for _, d := range s.documents {
		if stored := table[d.key]; !s.childFirst && d.kind == write && d.in(parked) && rankOf(stored) > d.rank && !s.reflects(stored, d) {
			s.T.Fatalf("backwards: a merge has passed %v, which is parked", d)
		}
	}
}

// drain delivers a parcel, to one worker or to two at once.
func (s *simulation) drain(p *parcel, w *weather, timeout time.Duration, workers int) {
	done := make([]bool, workers)
	s.Worker.Observe = nil
	var running sync.WaitGroup
	for i := range done {
		running.Go(func() { done[i] = emulator.InvokeWithParcel(s.T.Context(), s.Worker.HandleParcels, p.Message, timeout) })
	}
	running.Wait()
	s.T.Logf("drain of parcel %d in %s: %v; outage %d, chance %.2f, limited %t, killed %t", slices.Index(s.parcels, p), timeout, done, w.outage, w.chance, w.limited, w.killed())
	if w.killed() {
		s.Restart()
	} else {
		p.deleted = p.deleted || slices.Contains(done, true)
	}
}

// drainAll gives each parcel one delivery, with nothing going wrong. Only one that may yet be opened can be left.
func (s *simulation) drainAll() {
	for _, p := range s.parcels {
		if !p.deleted {
			s.drain(p, s.calm(), time.Minute, 1)
		}
	}
	s.Calm()
	for id, parked := range s.readParked() {
		if parked {
			s.T.Fatalf("progress: %s is still parked, with every dependency healthy", id)
		}
	}
}

// waitsForDrain reports whether a delivery was handed back for parked writes that there really are.
func (s *simulation) waitsForDrain(cause error) bool {
	outage, waiting := errors.AsType[*retry.Outage](cause)
	return waiting && outage.Dependency == "the drain of parked writes" && slices.ContainsFunc(s.parcels, func(p *parcel) bool { return !p.deleted })
}
