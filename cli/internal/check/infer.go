package check

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/preload"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// ErrNoRecords means that a file is empty.
var ErrNoRecords = errors.New("the file contains no records")

// Infer returns the key and the indexes of every table that the pipeline names, that has items, or that the lines read or write.
// An attribute without a type has that of the items. If they do not tell, it is a string, unless the lines have only numbers or
// binary there. It fails if no line has an attribute of the key.
func (k Keys) Infer(ctx context.Context, p *pipeline.Pipeline, items preload.Tables, lines []record.Line) (Keys, error) {
	if len(lines) == 0 {
		return nil, ErrNoRecords
	}
	e := newEvidence(k, p, items)
	// What a function does depends on what it finds, so it needs the items and the earlier documents.
	tables, split := newMemory(p.Traits(), e.table), splitter{pipeline: p}
	for name := range items {
		_ = tables.preload(name, items[name]) // An unfit item is reported once the types are known.
	}
	for _, line := range lines {
		for _, d := range split.documentsOf(line) {
			writes := e.watch(transform.Preview(ctx, p, d).Writes)
			if p.Traits().Code {
				// Only what the writes show matters here. Their failures come again when the documents are counted.
				checked, _ := p.Traits().Check(d.Position, writes, e.table)
				_, _ = tables.apply(ctx, d.Position, checked)
			}
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, table := range slices.Sorted(maps.Keys(e.written)) {
		if absent := e.written[table].absent(k.of(table)); len(absent) > 0 {
			return nil, withCause(e.written[table].lacks(table, absent, p), absent[0], p, lines)
		}
	}
	return e.keys(), nil
}

// Assume is Infer where there is no file.
func (k Keys) Assume(p *pipeline.Pipeline, items preload.Tables) Keys {
	return newEvidence(k, p, items).keys()
}

// evidence is what tells the types of the tables' attributes.
type evidence struct {
	given Keys
	// mu guards the samples: a function that has been given up on may still be running.
	mu sync.Mutex
	// written has every table. cells is for the items that come from a sheet, and stored for the others.
	written, stored, cells map[string]sample
}

func newEvidence(given Keys, p *pipeline.Pipeline, items preload.Tables) *evidence {
	e := &evidence{given: given, written: map[string]sample{}, stored: map[string]sample{}, cells: map[string]sample{}}
	for _, table := range slices.Concat(p.Traits().Tables, slices.Collect(maps.Keys(given)), slices.Collect(maps.Keys(items))) {
		e.written[table], e.stored[table], e.cells[table] = sample{}, sample{}, sample{}
		for _, it := range items[table] {
			if it.Untyped {
				e.cells[table].addCells(it.Attributes, given.of(table))
			} else {
				e.stored[table].add(it.Attributes, given.of(table))
			}
		}
	}
	return e
}

// watch notes the writes. It returns a copy of them whose functions note what they read and write.
func (e *evidence) watch(writes []change.Write) []change.Write {
	watched := slices.Clone(writes)
	for i, w := range writes {
		if w.Op == change.Transact {
			watched[i].Function = func(tx change.Tx) error { return w.Function(watchedTx{tx, e}) }
			continue
		}
		e.note(w.Table, w.Fields)
		for _, more := range []item.Item{w.Add, w.Max, w.Min} {
			e.note(w.Table, more)
		}
		if w.Dependence != nil {
			e.note(w.Table, w.Dependence.Once)
			e.note(w.Table, w.Dependence.Append)
		}
	}
	return watched
}

func (e *evidence) note(table string, attributes item.Item) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.written[table] == nil {
		e.written[table] = sample{}
	}
	e.written[table].add(attributes, e.given.of(table))
}

// table has the types that the evidence gives so far.
func (e *evidence) table(name string) (transform.Table, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return transform.Table{Name: name, Schema: e.schemaOf(name)}, nil
}

func (e *evidence) keys() Keys {
	keys := Keys{}
	for table := range e.written {
		keys[table] = e.schemaOf(table)
	}
	return keys
}

func (e *evidence) schemaOf(table string) item.Schema {
	return typed(e.given.of(table), func(name string) kinds {
		written, stored := e.written[table][name], e.stored[table][name]
		switch {
		case written == kinds{binary: true}: // A plain dump has binary as text.
			return written
		case stored != kinds{}:
			return stored
		default:
			written.textual = written.textual || e.cells[table][name].textual
			return written
		}
	})
}

type watchedTx struct {
	change.Tx
	evidence *evidence
}

func (tx watchedTx) Get(table string, key item.Item, expected []string) (item.Item, error) {
	tx.evidence.note(table, key)
	return tx.Tx.Get(table, key, expected)
}

func (tx watchedTx) Write(w change.Write) {
	tx.evidence.watch([]change.Write{w})
	tx.Tx.Write(w)
}
