package pipeline

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/format"
)

// The table mirrors the source's rows that match. So when a change takes a row out of its route, or gives it another key, the
// item that the old row had is deleted. Where the source does not say enough of the old row to tell, the change is refused.

// mirrorsRow reports whether the write's item is deleted when its row moves away.
func (w *write) mirrorsRow() bool { return w.deletesWithRow() && !w.mayShareItem }

// deletesWithRow reports whether the write's item is deleted when its row is.
func (w *write) deletesWithRow() bool {
	return (w.op == change.Put || w.op == change.Merge) && w.onDelete == deleteItem
}

// oldReading has the row as it was before an update or a delete. It is nil for any other document.
func (p *Pipeline) oldReading(r *reading) *reading {
	switch {
	case r.row.State == format.Deleted:
		return r
	case r.row.Before == nil:
		return nil
	}
	old := &reading{Scope: r.Scope, arrival: r.arrival, memory: r.memory, flaw: r.oldFlaw}
	old.row = format.Row{Format: r.row.Format, Version: r.row.Version}
	old.Document, old.Envelope = r.row.Before, p.format.WithRow(r.Envelope, r.row.Before)
	return old
}

// vacated gives the deletes of the items that a change's old row had. made are the document's own writes. The engine drops each
// such delete whose item one of those writes to.
func (p *Pipeline) vacated(r *reading, made []*write) (deletes []change.Write, _ error) {
	old := p.oldReading(r)
	if old == nil {
		return nil, nil
	}
	defer func() { r.memory = old.memory }()
	reached := made
	if old != r {
		reached, _ = p.admit(old) // A row that was refused or skipped has no item.
		if p.deleteWhen.matches(old.Scope) {
			reached = nil
		}
	}
	for _, w := range p.writes {
		var unknownRoute error
		if !slices.Contains(made, w) {
			unknownRoute = p.checkOldRoute(w, r, old)
		} else if old == r || !r.row.HasOld() {
			continue // It is the same write with the same key.
		}
		if old == r && w.onDelete == writeOldRow && unknownRoute != nil {
			return nil, unknownRoute
		}
		if (w.mirrorsRow() || old == r && w.deletesWithRow()) && (unknownRoute != nil || slices.Contains(reached, w)) {
			deletes = append(deletes, p.vacating(w, r, old, made, unknownRoute))
		}
	}
	return deletes, nil
}

// vacating is the delete of the item that a write has made of the old row.
func (p *Pipeline) vacating(w *write, r, old *reading, made []*write, refusal error) change.Write {
	built, _ := p.buildOne(w, old, true) // Without a valid key there was no item, and the engine drops the delete.
	if w.version != nil {
		if version, _, err := r.version(w); err == nil {
			built.Version = max(built.Version, version)
		}
	}
	if column := r.unloggedIn(made); refusal == nil && column != "" {
		refusal = fmt.Errorf("the row moves to another item, and %w", r.lacksLarge(column))
	}
	built.Op, built.Vacates = change.Delete, &change.Vacating{Refusal: refusal}
	return built
}

// checkOldRoute fails if the old row may have reached a write, and lacks a column that would decide that.
func (p *Pipeline) checkOldRoute(w *write, r, old *reading) error {
	isKnown := func(t test) bool { return p.unloggedColumn(r, t.path) == "" }
	for _, rule := range slices.Concat(w.gate.required, w.gate.earlier) {
		for _, t := range rule.tests {
			if column := p.unloggedColumn(r, t.path); column != "" && w.gate.mayPass(old.Scope, isKnown) {
				return fmt.Errorf("the change lacks the old value of column %s, so Sluice cannot tell what the row wrote before; %s%s",
					column, r.row.Remedy(), r.immutableAdvice(column))
			}
		}
	}
	return nil
}

func (r *reading) immutableAdvice(column string) string {
	if r.row.State == format.Deleted {
		return ""
	}
	return fmt.Sprintf("; if that column never changes, give the pipeline immutable: [%s]", column)
}

// columnAt names the row's column that a path reads. It is empty if the path leads to the change record around the row.
func (r *reading) columnAt(path field.Path) string {
	inRow, f := r.fromDocument(path), r.row.Format
	isAround := r.InEnvelope(path) || f.IsAboutChange(path) || f.NamesTable(path) || path[:min(len(path), 1)].Find(r.Parent) != nil
	if len(inRow) == 0 || !r.InDocument(path) && len(inRow) == len(path) && isAround {
		return ""
	}
	return inRow[0]
}

// unloggedColumn names the column that a path reads if the change does not say what that had before. Otherwise it is empty.
func (p *Pipeline) unloggedColumn(r *reading, path field.Path) string {
	column := r.columnAt(path)
	isUnchanged := r.row.State != format.Deleted && slices.Contains(p.immutable, column)
	if column == "" || isUnchanged || !r.row.LacksOld(column) && !p.hasOnlyKeyColumns(r, column) {
		return ""
	}
	return column
}

// hasOnlyKeyColumns recognises a deleted row that lacks a column, by having values only in those from which set makes keys. The
// row alone cannot show that if its primary key has several columns. A zero passes here, as many whole rows have one.
func (p *Pipeline) hasOnlyKeyColumns(r *reading, column string) bool {
	if r.row.State != format.Deleted || !field.IsBlank(item.Fields(r.Document)[column]) {
		return false
	}
	var inKeys []string
	for _, w := range p.writes {
		for _, a := range w.set {
			for _, path := range a.template.Paths() {
				inKeys = append(inKeys, r.columnAt(path))
			}
		}
	}
	filled := r.row.FilledColumns()
	return len(filled) > 0 && all(filled, func(name string) bool { return slices.Contains(inKeys, name) })
}

// refuseUnloggedKeys gives the engine the reason to report if a delete's key is made of a column that the deleted row lacks.
// A zero passes, because it may well be a part of the row's own key.
func (p *Pipeline) refuseUnloggedKeys(w *write, r *reading, built *change.Write) {
	for _, a := range w.set {
		for _, part := range a.template.Placeholders() {
			column := p.unloggedColumn(r, part.Path)
			if column == "" || !field.IsBlank(r.Find(part.Source(r.Scope))) || part.HasDefault() {
				continue
			}
			if built.Unset == nil {
				built.Unset = map[string]error{}
			}
			built.Unset[a.name] = fmt.Errorf("the deleted row lacks %s, and %s needs it; %s", column, a.setting, r.row.Remedy())
		}
	}
}

// unloggedIn names a large column that the row lacks, and that one of the writes would have stored. It is empty if there is none.
func (r *reading) unloggedIn(writes []*write) string {
	for _, column := range r.row.Unlogged {
		isColumn := func(path field.Path) bool { return len(path) > 0 && r.columnAt(path) == column }
		reads := func(a assignment) bool { return slices.ContainsFunc(a.template.Paths(), isColumn) }
		stores := func(w *write) bool {
			copies := len(r.fromDocument(w.item)) == 0 && w.copiesPath(field.Path{column}, false) || isColumn(w.item)
			return (w.op == change.Put || w.op == change.Merge) && (copies || slices.ContainsFunc(w.set, reads))
		}
		if slices.ContainsFunc(writes, stores) {
			return column
		}
	}
	return ""
}

// checkUnlogged refuses a row that lacks a large column, unless each item that needs the column has it from the old row.
func (p *Pipeline) checkUnlogged(r *reading, made []*write) error {
	if r.row.State != format.Partial || p.isDeleted(r) {
		return nil
	}
	entered, how := made, "is new, or has a new primary key,"
	if old := p.oldReading(r); old != nil {
		reached, _ := p.admit(old)
		entered, how = slices.DeleteFunc(slices.Clone(made), func(w *write) bool { return slices.Contains(reached, w) }), "enters its route"
		if slices.ContainsFunc(reached, func(w *write) bool { return w.mirrorsRow() && !slices.Contains(made, w) }) {
			return nil // Its new route may have the same item. If not, the delete of the old one is refused.
		}
	}
	if column := r.unloggedIn(entered); column != "" {
		return fmt.Errorf("the row %s and %w", how, r.lacksLarge(column))
	}
	return nil
}

func (r *reading) lacksLarge(column string) error {
	return fmt.Errorf("lacks its large column %s, for which Debezium has sent a placeholder; "+
		"add Debezium's ReselectColumnsPostProcessor, or omit the column", column)
}

// unloggedKeyColumn names a column of a write's key that the old row seems to lack, although it has others.
func (p *Pipeline) unloggedKeyColumn(w *write, r *reading, key []item.KeyAttribute) string {
	if !w.mirrorsRow() || !r.row.HasOld() {
		return ""
	}
	for _, attribute := range key {
		paths := []field.Path{slices.Concat(w.item, field.Path{attribute.Name})}
		if a, isSet := w.assignmentOf(attribute.Name); isSet {
			paths = a.template.Paths()
		}
		for _, path := range paths {
			if column := p.unloggedColumn(r, path); column != "" && r.Find(path) != nil {
				return column
			}
		}
	}
	return ""
}
