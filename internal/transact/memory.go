package transact

import (
	"context"
	"maps"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// Memory is tables that exist only in memory, for a trial that must write nothing. It keeps every item that it is given.
type Memory struct {
	traits transform.Traits
	tables transform.Tables
	items  map[Address]item.Item
}

// NewMemory returns empty tables.
func NewMemory(traits transform.Traits, tables transform.Tables) *Memory {
	return &Memory{traits: traits, tables: tables, items: map[Address]item.Item{}}
}

// Store adds an item as the application would have written it. table is its name in a write.
func (m *Memory) Store(table string, attributes item.Item) error {
	described, err := m.tables(table)
	if err != nil {
		return err
	}
	attributes = maps.Clone(attributes)
	key, err := described.ConformKey(attributes)
	if err == nil {
		m.items[Address{Target: change.Target{Table: described.Name, Key: key}}] = attributes
	}
	return err
}

// Item returns an item with Sluice's own attributes, or nil. The caller must not change it.
func (m *Memory) Item(target change.Target) item.Item { return m.items[Address{Target: target}] }

// Apply applies a document's checked changes, whether or not they are a transaction: all of them, or none if the effect is a failure.
// It makes the effect's owed updates too. It returns an error only if ctx ends, or a table cannot be described.
func (m *Memory) Apply(ctx context.Context, at record.Position, changes []change.Change) (Effect, error) {
	findTable := func(name string) (Table, bool, error) {
		table, err := m.tables(name)
		return Table{Table: table, HasTombstones: true}, true, err
	}
	findItem := func(at Address) (item.Item, bool, error) { return m.items[at], true, nil }
	e, err := newAttempt(Document{Position: at, Changes: changes, Transaction: true}, m.traits, findTable, findItem).run(ctx)
	if e.CallFailed {
		return e, e.Err
	}
	maps.Copy(m.items, e.leaves())
	for _, update := range e.Owed {
		table, err := m.tables(update.Table)
		if err != nil {
			return e, err
		}
		owed := Slot{Item: m.Item(update.Target())}
		if result := owed.Make(update, table, m.traits); result.Outcome.Failed() {
			e.Result, e.Key = result, update.Key
		}
		m.items[Address{Target: update.Target()}] = owed.Item
	}
	return e, err
}

// Slot is what one key has in memory. Either is nil if there is none.
type Slot struct{ Item, Tombstone item.Item }

// Make applies one change that is not a Transact, with none of a transaction's limits. After a failure the slot is as it was.
func (s *Slot) Make(c change.Change, table transform.Table, traits transform.Traits) change.Result {
	at := func(address Address) *item.Item {
		if address.Tombstone {
			return &s.Tombstone
		}
		return &s.Item
	}
	findItem := func(address Address) (item.Item, bool, error) { return *at(address), true, nil }
	a := &attempt{Document: Document{Transaction: true}, traits: traits, findItem: findItem}
	a.effect.Outcome = change.Skipped
	a.make(&c, a.touch(Address{Target: c.Target()}, nil), Table{Table: table, HasTombstones: true}, false)
	if a.failure == nil {
		for _, t := range a.effect.touched {
			*at(t.Address) = t.after
		}
	}
	return a.effect.Result
}
