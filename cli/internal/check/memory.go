package check

import (
	"context"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/preload"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transact"
	"github.com/sluice/sluice/internal/transform"
)

// mostWaitingBytes bounds what is kept for Go code that has made no transaction yet, and may never make one.
const mostWaitingBytes = 16 << 20

const forgotWrites = "over 16 MB of writes came before the first transaction, and check keeps no more, so transactions did not see " +
	"those before it and their results may be wrong; use sluice run, which keeps the whole table"

// memory is the tables that transactions run against. It keeps no write of a pipeline file that makes none.
type memory struct {
	traits transform.Traits
	tables transform.Tables
	items  *transact.Memory
	// sizes has each item's bytes, as a write is charged for the larger of what it finds and what it leaves.
	sizes map[change.Target]int

	// inUse says that transactions are sure to come. Until then Go code's writes wait, and are dropped if they are too many.
	inUse        bool
	waiting      []plainWrites
	waitingBytes int
}

// plainWrites are those of a document that is no transaction.
type plainWrites struct {
	at      record.Position
	changes []change.Change
}

// transaction is what became of one.
type transaction struct {
	transact.Effect
	// units has the cost of each item in its commit. DynamoDB charges for one that is only compared too.
	units map[change.Target]int
}

func newMemory(traits transform.Traits, tables transform.Tables) *memory {
	return &memory{
		traits: traits, tables: tables, items: transact.NewMemory(traits, tables), sizes: map[change.Target]int{},
		inUse: traits.Transacts && !traits.Code,
	}
}

func (m *memory) preload(name string, given []preload.Item) error {
	table, err := m.tables(name)
	if err != nil {
		return err
	}
	items, err := preload.Conform(given, table.Schema)
	if err != nil {
		return err
	}
	for key, attributes := range items {
		if err := m.items.Store(name, attributes); err != nil {
			return err
		}
		m.measure(change.Target{Table: name, Key: key})
	}
	return nil
}

// apply takes in a document. It returns nil unless that is a transaction.
func (m *memory) apply(ctx context.Context, at record.Position, checked transform.Checked) (*transaction, error) {
	switch {
	case checked.Transaction:
		return m.transact(ctx, at, checked.Changes)
	case m.inUse:
		return nil, m.write(ctx, plainWrites{at, checked.Changes})
	case m.traits.Code && !m.overflowed():
		m.waiting = append(m.waiting, plainWrites{at, checked.Changes})
		for _, c := range checked.Changes {
			const changeBytes = 1 << 10
			m.waitingBytes += changeBytes + c.Size + item.Memory(item.Object(c.Fields))
		}
		if m.overflowed() {
			m.waiting = nil
		}
	}
	return nil, nil
}

func (m *memory) overflowed() bool { return m.waitingBytes > mostWaitingBytes }

// write applies each change alone, as the worker does: one may fail while the others are made, and a transaction's limits do not apply.
func (m *memory) write(ctx context.Context, w plainWrites) error {
	for i, c := range w.changes {
		if _, err := m.items.Apply(ctx, w.at, w.changes[i:i+1]); err != nil {
			return err
		}
		m.measure(c.Target())
	}
	return nil
}

func (m *memory) transact(ctx context.Context, at record.Position, changes []change.Change) (*transaction, error) {
	for _, w := range m.waiting {
		if err := m.write(ctx, w); err != nil {
			return nil, err
		}
	}
	m.inUse, m.waiting = true, nil
	effect, err := m.items.Apply(ctx, at, changes)
	if err != nil {
		return nil, err
	}
	t := &transaction{Effect: effect, units: map[change.Target]int{}}
	for _, target := range effect.Targets() {
		found := m.sizes[target]
		m.measure(target)
		t.units[target] = 2 * item.WriteUnits(max(found, m.sizes[target]))
	}
	for _, update := range effect.Owed {
		m.measure(update.Target())
	}
	return t, nil
}

func (m *memory) measure(target change.Target) {
	m.sizes[target] = item.Size(m.items.Item(target))
}

func (m *memory) warnings() []string {
	if m.inUse && m.overflowed() {
		return []string{forgotWrites}
	}
	return nil
}
