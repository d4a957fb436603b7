package model

import (
	"cmp"
	"maps"
	"slices"
)

// Dependence is how a write depends on its own item. The zero value is not at all.
type Dependence struct {
	// Test, unless nil, takes the place of the item's existence in the write's condition. Its item is nil if there is none.
	Test func(Item) bool
	// Once is set only where the item has no value.
	Once Item
	// Append adds to lists, which keep their last Keep elements, or all if that is zero.
	Append map[string]Value
	Keep   int
	// Deep has a merge go into maps.
	Deep bool
	// ByAttribute leaves the item as if the writes that have it had come in the order of their versions.
	ByAttribute bool
}

func (w Write) depends() bool {
	return w.Kind == Transact || w.Test != nil || w.Once != nil || w.Append != nil || w.Deep || w.ByAttribute
}

// Tx is what a transaction's function sees.
type Tx interface {
	// Get returns a copy of the item, or nil.
	Get(Key) Item
	Write(Write)
}

// tx applies each write at once, to tables that are thrown away if any fails.
type tx struct {
	*Tables
	outcome Outcome
}

func (t *tx) Get(key Key) Item { return maps.Clone(t.Items[key]) }

func (t *tx) Write(w Write) {
	switch {
	case w.Kind != Transact:
		t.outcome = max(t.outcome, t.write(w))
	case w.Function(t) != nil:
		t.outcome = Failed
	}
}

// transact applies all of a document's writes, or none.
func (t *Tables) transact(writes []Write) Outcome {
	attempt := &tx{Tables: t.Clone()}
	for _, w := range writes {
		attempt.Write(w)
	}
	if attempt.outcome != Failed {
		*t = *attempt.Tables
	}
	return attempt.outcome
}

// byVersion adds a write to its item's history, and works the item out again from all of that.
func (t *Tables) byVersion(w Write) (stored Item) {
	t.history[w.Key] = append(slices.Clip(t.history[w.Key]), w)
	lowestFirst := func(a, b Write) int { return cmp.Compare(a.Version, b.Version) }
	for _, w := range slices.SortedStableFunc(slices.Values(t.history[w.Key]), lowestFirst) {
		stored, _ = stored.after(w)
	}
	return stored
}
