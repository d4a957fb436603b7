package pipeline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
)

// depends reports whether the write must read its item, which makes its document a transaction.
// A put or a merge with if: exists need not, because that is a condition of its own call.
func (w *write) depends() bool {
	tests := w.condition.absent || w.condition.rule != nil || w.condition.exists && w.op == change.Update
	return tests || w.once != nil || w.append != nil || w.deep || w.byAttribute
}

// versionByAttribute marks the versioned writes to each table that has a merge with a version. Its puts and deletes must then
// keep the attributes of higher versions too.
//
// With format: dynamodb every write has its change's time for a version. A merge that has no other reason to read its item
// does not mark the table, so that loading an export stays one call for each item.
func (p *Pipeline) versionByAttribute() {
	timed := p.format == format.DynamoDB
	tables := map[string]bool{}
	for _, w := range p.writes {
		if w.op == change.Merge && (w.version != nil || timed && w.depends()) {
			tables[w.table] = true
		}
	}
	for _, w := range p.writes {
		w.byAttribute = tables[w.table] && w.op != change.Update && (w.version != nil || timed)
	}
}

// depend adds to a write that has been built how it depends on its stored item.
func (p *Pipeline) depend(w *write, r *reading, built *change.Write) (err error) {
	if built.Op == change.Delete && w.op != change.Delete {
		// The row is gone, so its item goes too, whatever the put or merge would have demanded of it.
		if w.byAttribute {
			built.Dependence = &change.Dependence{ByAttribute: true}
		}
		return nil
	}
	built.IfExists, built.MissFails, built.Remove = w.condition.exists, w.condition.missFails, w.remove
	w.refuseAsKeys(built)
	if !w.depends() {
		return nil
	}
	d := &change.Dependence{Tested: w.condition.tested, Keep: w.keep, Deep: w.deep, ByAttribute: w.byAttribute}
	built.Dependence = d
	if err := w.condition.fill(d, r, p.observeIf); err != nil {
		return err
	}
	d.Once, err = r.values(w.once, built.Op)
	if err != nil {
		return err
	}
	d.Append, err = r.values(w.append, built.Op)
	built.Fields = withoutSkipped(withoutSkipped(built.Fields, w.once, d.Once), w.append, d.Append)
	return err
}

// refuseAsKeys gives the engine the reason to report if an attribute of once or append turns out to be the table's key.
// It would otherwise say that the key is missing.
func (w *write) refuseAsKeys(built *change.Write) {
	for _, a := range slices.Concat(w.once, w.append) {
		if built.Unset == nil {
			built.Unset = map[string]error{}
		}
		built.Unset[a.name] = fmt.Errorf("field %.200s is the table's key, so it cannot be in %s; give it with set", a.name, a.operation)
	}
}

// withoutSkipped drops the document's own field where an assignment of that name has no value. The engine drops only those
// that have one, so the field would replace the stored attribute. fields may be the document itself, and is not changed.
func withoutSkipped(fields item.Item, assignments []assignment, values item.Item) item.Item {
	for _, a := range assignments {
		if values[a.name] == nil && fields[a.name] != nil {
			fields = maps.Clone(fields)
			delete(fields, a.name)
		}
	}
	return fields
}
