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
	e, err := m.apply(ctx, Document{Position: at, Changes: changes, Transaction: true})
	if err != nil || len(e.Owed) == 0 {
		return e, err
	}
	sums := make([]change.Change, len(e.Owed))
	for i, update := range e.Owed {
		sums[i], sums[i].Dependence = update, new(change.Dependence) // That has it made at once.
	}
	paid, err := m.apply(ctx, Document{Position: at, Changes: sums, Transaction: true})
	if paid.Outcome.Failed() {
		e.Result, e.Key = paid.Result, paid.Key
	}
	return e, err
}

func (m *Memory) apply(ctx context.Context, d Document) (Effect, error) {
	findTable := func(name string) (Table, bool, error) {
		table, err := m.tables(name)
		return Table{Table: table, HasTombstones: true}, true, err
	}
	findItem := func(at Address) (item.Item, bool, error) { return m.items[at], true, nil }
	e, err := newAttempt(d, m.traits, findTable, findItem).run(ctx)
	if e.CallFailed {
		return e, e.Err
	}
	maps.Copy(m.items, e.leaves())
	return e, err
}
