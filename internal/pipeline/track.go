package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// A tracked total is the sum of the amounts of the rows that exist. Each change takes back the amounts of its old row, and
// adds those of its new one. That is exact only if the old row now gives the very amounts that it gave when it was new.
// So they may depend on nothing but the row and its table, and a change that cannot be taken back in full is refused.

var errIncrementalSnapshot = errors.New("the row is from an incremental snapshot, " +
	"so track cannot tell whether its totals have it already; load the table with an initial snapshot")

func isTracked(w *write) bool { return w.track }

// linkTracked refuses a tracked update whose amounts could not be taken back, and notes what decides them.
func (c *compiler) linkTracked(p *Pipeline, w *write) {
	switch k, others := w.key, slices.Concat(w.max, w.min, w.union, w.once, w.append); {
	case !p.format.HasChanges():
		c.fail(k.child("track"), "needs format: debezium, dms or dynamodb, whose changes bring the old row")
	case len(others) > 0:
		c.fail(k.child(others[0].operation), "cannot go with track, because only add can be taken back")
	case w.condition.given():
		c.fail(k.child("if"), "cannot go with track, because a later change would take back amounts that were never added")
	case w.onDelete != "":
		c.fail(k.child("on_delete"), "cannot go with track, which takes a deleted row's amounts back")
	}
	for _, a := range w.add {
		if a.readsReply {
			c.fail(w.key.child("add").child(a.name), "cannot read %s with track, because the old row's reply is not known", template.ReplyRoot)
		}
	}
	// An earlier rule decides a total if it can take a row away from this write. Two kinds cannot: one that matches only deletes,
	// because rows are counted by inserts and updates, and one that shares no row with the write's own rules.
	diverting := slices.DeleteFunc(slices.Concat(w.gate.earlier, givenRules(p.deleteWhen)), func(r *rule) bool {
		return gate{required: []*rule{r}}.passesOnlyDeletes(p.format) || slices.ContainsFunc(w.gate.required, r.excludes)
	})
	w.deciders = slices.Concat(w.ownDeciders(), referencesOfRules(diverting...))
	for _, decider := range w.deciders {
		if p.format.IsAboutChange(decider.path) {
			c.failAt(decider.place, "cannot read %s, as it decides a total with track: true, and differs from one change of a row to the next; "+
				"for a row's own field of that name, write %s", decider.path, p.format.FromMessage(decider.path))
		}
	}
}

// ownDeciders are the paths that the write and its route read.
func (w *write) ownDeciders() []reference {
	return slices.Concat(w.references, referencesOfRules(w.gate.required...))
}

// takeBack returns the updates that take the amounts of the document's old row out of their totals.
func (p *Pipeline) takeBack(r *reading) ([]change.Write, error) {
	tracked := p.trackedFor(r)
	if len(tracked) == 0 {
		return nil, nil
	}
	if r.row.IsIncrementalSnapshot() {
		return nil, errIncrementalSnapshot
	}
	if err := p.checkDeciders(tracked, r); err != nil {
		return nil, err
	}
	row, err := p.unconverted(r)
	if err != nil {
		return nil, err
	}
	fields, err := row.OldRow(p.columnsOf(tracked, r))
	if err != nil {
		return nil, fmt.Errorf("track needs whole rows, old and new, and %w", err)
	}
	if fields == nil {
		return nil, nil
	}
	old := &reading{arrival: r.arrival, memory: r.memory}
	old.row = format.Row{Format: p.format, At: format.Layout{Envelope: r.row.At.Envelope, Fields: r.row.At.Before}}
	defer func() { r.memory = old.memory }()
	fields, old.flaw = p.convert(fields, &old.memory)
	old.Scope = p.rowAlone(r, fields)
	updates, err := p.negatedAdds(old)
	if err != nil {
		return nil, inOldRow(old.locate(err))
	}
	return updates, nil
}

// trackedFor lists the tracked updates that rows of the document's source table may reach. Other tables need no old rows.
func (p *Pipeline) trackedFor(r *reading) (tracked []*write) {
	if !p.tracks || r.row.Fields == nil {
		return nil
	}
	namesTable := func(t test) bool { return p.format.NamesTable(t.path) && !r.InDocument(t.path) }
	for _, w := range p.writes {
		if w.track && w.gate.mayPass(r.Scope, namesTable) {
			tracked = append(tracked, w)
		}
	}
	return tracked
}

// checkDeciders refuses a document in which a path finds something outside the row and its table. That could not be told at
// start, because a path is looked up around the row only if the row lacks it.
func (p *Pipeline) checkDeciders(tracked []*write, r *reading) error {
	alone := p.rowAlone(r, r.Document)
	for _, w := range tracked {
		for _, decider := range w.deciders {
			if r.InDocument(decider.path) {
				continue
			}
			if found := r.Find(decider.path); found != nil && !item.Equal(found, alone.Find(decider.path)) {
				return fmt.Errorf("%s reads field %s, which belongs to the change event and not to the row, so track could not take the amounts back",
					decider.place, decider.path)
			}
		}
	}
	return nil
}

// rowAlone is a scope in which paths find the fields and the name of the document's source table, and nothing else of its change.
func (p *Pipeline) rowAlone(r *reading, fields item.Value) template.Scope {
	s := template.Scope{Document: fields, Envelope: p.format.Around(fields, r.Envelope), EnvelopeFormat: r.EnvelopeFormat, Each: r.Each}
	if r.Parent != nil {
		s.Parent = item.Object(item.Item{})
	}
	return s
}

// columnsOf names the columns that the updates and their routes read.
func (p *Pipeline) columnsOf(tracked []*write, r *reading) (columns []string) {
	for _, w := range tracked {
		for _, decider := range w.ownDeciders() {
			if column := r.columnAt(decider.path); column != "" {
				columns = append(columns, column)
			}
		}
	}
	return columns
}

// negatedAdds routes an old row as if it were the document, and builds the opposite of its tracked updates.
func (p *Pipeline) negatedAdds(old *reading) (updates []change.Write, err error) {
	tracked := slices.DeleteFunc(slices.Clone(p.routeOf(old.Scope).writesFor(old.Scope)), func(w *write) bool { return !w.track })
	if len(tracked) == 0 || p.skipWhen.matches(old.Scope) || p.deleteWhen.matches(old.Scope) {
		return nil, nil
	}
	// The change that brought a refused row is a dead letter. If this one went on without it, a redrive would add the row's
	// amounts, and nothing would take them back.
	if _, err := p.admit(old); err != nil {
		return nil, err
	}
	for _, w := range tracked {
		update, err := old.build(w, change.Update)
		if err != nil {
			return nil, &counterError{err, w}
		}
		update.KeyOnly = true
		for name, amount := range update.Add {
			update.Add[name] = item.Negated(amount)
		}
		for name, cause := range update.Unset {
			update.Unset[name] = inOldRow(cause)
		}
		updates = append(updates, update)
	}
	return updates, nil
}

func inOldRow(err error) error {
	return fmt.Errorf("in the old row, whose amounts track takes back, %w", err)
}

// unconverted returns the document's change as its source sent it. parse and types work in place, so it may have to be read again.
func (p *Pipeline) unconverted(r *reading) (format.Row, error) {
	if len(p.conversions) == 0 {
		return r.row, nil
	}
	message, _, err := item.Parse(r.data)
	if err != nil {
		return format.Row{}, err
	}
	return p.format.Decode(message)
}
