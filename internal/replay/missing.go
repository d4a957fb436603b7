package replay

import (
	"cmp"
	"maps"

	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file works out the repair of an item that is not in the table.

func (r *repair) repairMissing() {
	wasMade := r.surelyWas().Existence == history.Present
	mayBeMissing := cmp.Or(r.replayed, r.was).Existence != history.Present
	// A receipt shows that a replay has been here. With only some of the corrections, that replay may rightly have deleted the item.
	hasReceipt := len(r.unreceipted) < len(r.corrections)
	hasBeenThere := !mayBeMissing && (wasMade || !r.hasUndone || hasReceipt) || hasReceipt && len(r.unreceipted) == 0
	deletedByStep := r.inBetween && r.past.hasDelete(r.tombstone)
	expiredEarly := r.was.Existence == history.Present && r.Table.HasExpired(r.was.Item)
	switch why := r.now.Doubts.Explain(nil); {
	case r.losesEarlier() && r.was.Existence == history.Absent:
		r.lacksEarlier(whyEarlier)
	case r.now.Existence != history.Present || r.Table.HasExpired(r.now.Item):
	case why != "":
		r.cannot(why)
	case r.repeats:
		r.create(false)
		if r.next != nil && !r.now.IsWhole() && !r.nothingEarlier {
			r.lacksEarlier(whyPartial)
		}
	case expiredEarly && (r.now.IsWhole() || r.nothingEarlier):
		r.create(true)
	case expiredEarly:
		r.lacksEarlier(whyExpired)
	case hasBeenThere && !deletedByStep:
		r.gone = true
	default:
		r.create(false)
	}
}

// create makes a missing item. With wholeTotals its counters get all their adds, and not only this replay's differences.
func (r *repair) create(wholeTotals bool) {
	r.next = maps.Clone(r.Key)
	for _, name := range r.now.Names() {
		a := r.now.Attribute(name)
		switch {
		case a.Unknown != "":
			r.next, r.differences = nil, nil
			r.cannot(a.Unknown)
			return
		case r.repeats && (a.Use != history.NoCounter || a.ByUpdate):
			r.cannot(whyTotals)
		case a.IfExisted: // The item was not there.
		case a.Use == history.Add && !wholeTotals:
			r.set(name, counter.Total(a.Base, r.differenceIn(name)), a)
		default:
			r.set(name, a.Value, a)
		}
		r.movesCounters = r.movesCounters || a.Use != history.NoCounter
	}
	if r.repeats && !guard.Stamped(r.now.Item) { // Only updates have written to it.
		r.next, r.differences = nil, nil
	}
}
