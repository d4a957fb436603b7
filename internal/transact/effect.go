package transact

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// Document is what one document asks for.
type Document struct {
	Position record.Position
	Changes  []change.Change
	// Transaction is false for a document that only lies between two transactions, and so shares their commit.
	Transaction bool
	Origin      change.Origin
	OnConflict  change.OnConflict
}

// Effect is what a document would do.
type Effect struct {
	change.Result
	// Key is that of the write that failed, or else of the first item that it touched.
	Key item.Key
	// CallFailed says that the failure is that of a call: one of its tables cannot be described, or one of its items read.
	CallFailed bool
	// Made has the writes that the commit makes, and Owed the updates that go into its debt. Both are empty after a failure.
	Made, Owed []change.Change
	// Missed is the number of writes that their condition has skipped.
	Missed int
	Doubts []change.Doubt
	// NewItems is the number of actions that it adds to those of the effects before it.
	NewItems int

	// touched is in the order of first use.
	touched []*touchedItem
}

// touchedItem is an item that a document has read or written.
type touchedItem struct {
	Address
	key           item.Item
	before, after item.Item
	// expected names attributes whose absence the document may have relied on.
	expected []string
}

// Targets lists the items that the effect has read or written.
func (e *Effect) Targets() (targets []change.Target) {
	for _, t := range e.touched {
		if !t.Tombstone {
			targets = append(targets, t.Target)
		}
	}
	return targets
}

func (e *Effect) leaves() map[Address]item.Item {
	items := make(map[Address]item.Item, len(e.touched))
	for _, t := range e.touched {
		items[t.Address] = t.after
	}
	return items
}

// standsAlone reports whether a call or the deployment has failed, and not the document. Such an effect is handled only when it is first.
func (e *Effect) standsAlone() bool { return e.CallFailed || e.Outcome == change.Pending }

// weight is what some effects need of a commit.
type weight struct {
	items, bytes, units int
	// built is the memory that they take. Each keeps its items as it has left them, even if all change the same one.
	built int
}

// add takes in the next effect, and sets its NewItems. earlier has the items as the effects before it have left them.
func (w *weight) add(e *Effect, earlier, stored map[Address]item.Item) {
	for _, t := range e.touched {
		size := item.Size(t.after)
		if left, touched := earlier[t.Address]; touched {
			w.bytes -= item.Size(left)
		} else {
			before := item.Size(stored[t.Address])
			e.NewItems++
			w.bytes, w.units = w.bytes+before, w.units+unitsOf(before, size)
		}
		w.bytes, w.built = w.bytes+size, w.built+size
	}
	w.items += e.NewItems
}

func (w *weight) fits(room Room) bool {
	const mostBuilt = 16 << 20
	return w.items <= room.Items && w.units <= room.Units && w.bytes <= MaxBytes && w.built <= mostBuilt
}

// unitsOf is what DynamoDB charges for an item of a transaction, by its sizes.
func unitsOf(before, after int) int { return 2 * item.WriteUnits(max(before, after)) }

// changesTooMuchOf reports whether the effect leaves an item that differs from the stored one in more than MaxChanges attributes.
func (e *Effect) changesTooMuchOf(stored map[Address]item.Item) bool {
	return slices.ContainsFunc(e.touched, func(t *touchedItem) bool { return differsTooMuch(stored[t.Address], t.after) })
}

func differsTooMuch(before, after item.Item) bool {
	if before == nil || len(before)+len(after) <= MaxChanges {
		return false
	}
	sets, removals := differences(item.WithoutReserved(before), item.WithoutReserved(after))
	return len(sets)+len(removals) > MaxChanges
}

// Owed picks the updates that a document with no function leaves to its debt, one for each item.
func Owed(changes []change.Change) []change.Change {
	var tally counter.Tally
	for _, c := range changes {
		touches := func(other change.Change) bool {
			return other.Target() == c.Target() && (other.Op != change.Update || other.Dependence != nil)
		}
		if !slices.ContainsFunc(changes, touches) {
			tally.Add(counter.Document{Updates: []change.Change{c}})
		}
	}
	var updates []change.Change
	if debt := tally.Debt(); debt != nil {
		for _, sum := range debt.Sums {
			updates = append(updates, sum.Update)
		}
	}
	return updates
}
