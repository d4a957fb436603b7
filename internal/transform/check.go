package transform

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer/guard"
)

// MaxWrites is the most writes of one document.
const MaxWrites = 100

// Table is a table's name and what it demands.
type Table struct {
	Name string
	item.Schema
}

// Tables finds a table by the name in a write, which is empty for the deployment's own.
type Tables func(name string) (Table, error)

// Checked is a document's writes, fit for their tables.
type Checked struct {
	// Changes is empty if Refusal is set. Outside a transaction, it has for each item at most one update, and one other change.
	Changes []change.Change
	// Transaction says that some of the changes depend on what is stored. They are then all made in order, together or not at all.
	Transaction bool
	Refusal     error
	// Key is that of the document's own item, or with none of its first write, as far as it is known. If a put, a merge or a delete
	// was refused, or an update of a document with no item of its own, it is that write's.
	Key item.Key
}

// Check refuses, before any is sent, the writes that DynamoDB would refuse or that could not keep the
// promises. It returns an error only if a table cannot be described.
func (t Traits) Check(at record.Position, writes []change.Write, tables Tables) (Checked, error) {
	writes, refusal, err := t.withoutStaying(writes, tables)
	if refusal != nil || err != nil {
		own, _ := t.OwnKeyOf(writes, tables)
		return Checked{Refusal: refusal, Key: own}, err
	}
	if len(writes) > MaxWrites {
		return Checked{Refusal: fmt.Errorf("the document makes %d writes, over the limit of %d", len(writes), MaxWrites)}, nil
	}
	transaction := slices.ContainsFunc(writes, func(w change.Write) bool { return w.Op == change.Transact || w.Dependence != nil })
	if transaction && !t.Guard {
		return Checked{Refusal: errUnguardedTransaction}, nil
	}
	changes := make([]change.Change, 0, len(writes))
	for _, w := range writes {
		if w.Op == change.Transact {
			changes = append(changes, change.Change{Op: w.Op, Function: w.Function})
			continue
		}
		table, err := tables(w.Table)
		if err != nil {
			return Checked{}, err
		}
		c, err := t.Conform(at, w, table)
		if transaction {
			c.Sources = w.Sources
			changes = append(changes, c)
		} else if err == nil {
			changes, err = t.fold(changes, c, table.Schema)
		}
		if err == nil {
			continue
		}
		refused := Checked{Refusal: InTable(w.Table, err), Key: c.Key}
		if w.Op == change.Update {
			if own, found := t.OwnKeyOf(writes, tables); found {
				refused.Key = own
			}
		}
		return refused, nil
	}
	if len(changes) == 0 {
		return Checked{}, nil
	}
	key, found := OwnKey(changes)
	if !found {
		key = changes[0].Key
	}
	if err := CheckCounterBytes(changes); err != nil {
		return Checked{Refusal: err, Key: key}, nil //nolint:nilerr // A refusal is the result; the error is for tables.
	}
	for i := range changes {
		if c := &changes[i]; c.Op == change.Put && t.Guard {
			c.Stamp.IntoPut(c.Fields, c.IfExists)
		}
	}
	return Checked{Changes: changes, Transaction: transaction, Key: key}, nil
}

var errUnguardedTransaction = errors.New("with guard: false no write can depend on what is stored, " +
	"because a batch that Lambda sends again would see later writes")

// InTable adds to a write's refusal the table that it names, if any.
func InTable(name string, refusal error) error {
	if name == "" {
		return refusal
	}
	return fmt.Errorf("in table %s, %w", name, refusal)
}

// Conform makes the change of one write, which is not a Transact. It gives keys their table's types, and drops what the write
// does not store. With an error, the change still has its key if that is valid.
func (t Traits) Conform(at record.Position, w change.Write, table Table) (change.Change, error) {
	c, err := t.conform(at, w, table)
	if err != nil && w.Sources != nil {
		err = w.Sources.Explain(err)
	}
	return c, err
}

func (t Traits) conform(at record.Position, w change.Write, table Table) (c change.Change, err error) {
	c = change.Change{Op: w.Op, Table: table.Name, VersionAttribute: w.VersionAttribute, IfExists: w.IfExists && w.Op != change.Delete}
	c.Dependence, c.MissFails = w.Dependence, w.MissFails && (c.IfExists || w.Dependence != nil)
	if t.Guard {
		c.Stamp = guard.At(at, w.Version)
	}
	for _, attribute := range table.Key {
		if err := w.Unset[attribute.Name]; err != nil {
			return c, err
		}
	}
	c.Fields = make(item.Item, len(w.Fields)+guard.Attributes)
	for name, value := range w.Fields {
		if !item.IsReserved(name) {
			c.Fields[name] = value
		}
	}
	c.Key, err = table.ConformKey(c.Fields)
	if err != nil {
		return c, err
	}
	if err := t.checkKind(w); err != nil {
		return c, err
	}
	if c.Op == change.Delete || w.KeyOnly {
		c.Fields = table.KeyAttributes(c.Fields)
	}
	if err := dropOverridden(c.Fields, w, table.Schema); err != nil {
		return c, err
	}
	removed, err := table.ConformIndexes(c.Fields)
	if c.Op != change.Put {
		c.Remove = slices.Concat(removed, w.Remove)
	}
	if err == nil && c.Op == change.Update {
		c.Counters, err = conformCounters(w.Counters, c.Fields)
		c.SetBy = map[string]guard.Stamp{}
		for _, name := range c.SetAttributes(table.Schema) {
			c.SetBy[name] = c.Stamp
		}
	}
	if err != nil {
		return c, err
	}
	c.Size, err = t.measure(c)
	return c, err
}

// dropOverridden takes out of fields the attributes that the write removes, sets once or appends to.
func dropOverridden(fields item.Item, w change.Write, schema item.Schema) error {
	names := w.Remove
	if d := w.Dependence; d != nil {
		names = slices.Concat(names, slices.Sorted(maps.Keys(d.Once)), slices.Sorted(maps.Keys(d.Append)))
	}
	for _, name := range names {
		if slices.ContainsFunc(schema.Key, func(key item.KeyAttribute) bool { return key.Name == name }) {
			return &item.FieldError{Field: name, Problem: "is the table's key, so it cannot be in remove, once or append"}
		}
		delete(fields, name)
	}
	return nil
}

func (t Traits) checkKind(w change.Write) error {
	whole := w.Op == change.Put || w.Op == change.Delete
	switch {
	case !t.Guard && (!whole || w.IfExists && w.Op == change.Put || w.Version != ""):
		return errors.New("with guard: false a write is a plain put or delete, with no version and no condition")
	case w.Op == change.Update && w.Version != "":
		return errors.New("an update cannot have a version, because every document's amounts count, in whatever order they come")
	case !whole && w.Version != "" && (w.Dependence == nil || !w.Dependence.ByAttribute):
		return errors.New("a merge cannot have a version here: in a pipeline file, add deep: true to it; in Go, compare versions in a Transact")
	case w.Op == change.Update && w.IfExists && w.Dependence == nil:
		return errors.New("an update cannot depend on its item's existence: its adds are summed with those of other documents")
	case w.Op != change.Update && len(w.Add)+len(w.Max)+len(w.Min)+len(w.Union) > 0:
		return fmt.Errorf("a %s has no counters: use an update", w.Op)
	}
	return nil
}

func (t Traits) measure(c change.Change) (int, error) {
	extra := 0
	switch {
	case c.Op == change.Update:
		return measureUpdate(c)
	case c.Op == change.Merge:
		if fields := len(c.Fields) + len(c.Remove); fields > change.MaxMergeFields {
			return 0, fmt.Errorf("the merge sets %d fields, over the limit of %d", fields, change.MaxMergeFields)
		}
		extra = c.Stamp.MergedSize(t.KeepsBase()) + len(strings.Join(c.Remove, ""))
	case c.IfExists:
		extra = c.Stamp.Size() + guard.ConditionalSize
	case t.Guard:
		extra = c.Stamp.Size()
	}
	return item.Measure(c.Fields, extra)
}
