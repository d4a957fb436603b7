package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// Plan takes a document through the file's steps: read, skip, validate, route, build.
func (p *Pipeline) Plan(d record.Document) (plan transform.Plan) {
	plan.Job = cmp.Or(d.Job, record.Unassigned)
	defer func() {
		if cause := recover(); cause != nil {
			plan.Err = fmt.Errorf("panic: %v", cause)
		}
		if record.CheckJob(plan.Job) != nil {
			plan.Job = record.Unassigned
		}
		if plan.Err != nil {
			plan.Writes, plan.Call, plan.Identity = nil, nil, ""
		}
	}()
	r := p.read(d)
	plan.Job = cmp.Or(r.job, record.Unassigned)
	plan.Err = r.locate(p.fill(&plan, d, r))
	if failed, ok := errors.AsType[*counterError](plan.Err); ok {
		plan.OwnItem = []change.Write{p.ownItem(r, failed.update)}
	} else if plan.Err != nil && p.code == nil {
		plan.OwnItem = []change.Write{p.mainItem(r)}
	}
	plan.Memory = r.memory
	return plan
}

func (p *Pipeline) fill(plan *transform.Plan, d record.Document, r *reading) (err error) {
	writes, unadmitted := p.admit(r)
	skipped := errors.Is(unadmitted, errSkipped) || errors.Is(unadmitted, record.ErrNoElements)
	if errors.Is(unadmitted, errUnmatched) && r.row.State == format.Deleted {
		for _, w := range p.writes {
			if err := p.checkOldRoute(w, r, r); err != nil {
				return err
			}
		}
	}
	if unadmitted != nil && !skipped {
		return unadmitted
	}
	if p.code != nil && !skipped {
		plan.Call = p.code.call(d, plan.Job)
		plan.Identity, err = p.identity(r, false)
		return err
	}
	// A skipped document has no writes of its own, but its old row may have had some.
	r.takenBack, err = p.takeBack(r)
	if err != nil {
		return err
	}
	plan.Writes, err = p.buildAll(writes, r)
	if err != nil {
		return err
	}
	plan.Unmatched = len(plan.Writes) == 0 && errors.Is(unadmitted, errUnmatchedSkipped)
	movesTotals := len(r.takenBack) > 0 || slices.ContainsFunc(writes, isTracked)
	if len(plan.Writes) == 0 {
		return nil
	}
	plan.Identity, err = p.identity(r, movesTotals)
	if err != nil || skipped || p.service == nil {
		return err
	}
	return p.addCall(plan, d, writes, r)
}

// MainItem is the item of the document's first write whose order matters, or else of its first. Its other attributes may be
// wrong: a document that is mended later must have travelled with the other records of its item.
func (p *Pipeline) MainItem(d record.Document) change.Write { return p.mainItem(p.read(d)) }

func (p *Pipeline) mainItem(r *reading) change.Write {
	if r.unreadable != nil {
		return change.Write{}
	}
	writes := p.routeOf(r.Scope).writesFor(r.Scope)
	if len(writes) == 0 {
		return change.Write{}
	}
	return r.keyOf(*writes[max(slices.IndexFunc(writes, (*write).isOrdered), 0)])
}

// keyOf names a write's item, as a delete of it.
func (r *reading) keyOf(w write) change.Write {
	w.version = nil
	built, _ := r.build(&w, change.Delete) // Whatever could not be built is missing from the key.
	return built
}

// counterError is the failure to build an update.
type counterError struct {
	error
	update *write
}

func (e *counterError) Unwrap() error { return e.error }

// ownItem names the item that the document puts, merges or deletes. If there is none, it names that of the update.
func (p *Pipeline) ownItem(r *reading, update *write) change.Write {
	writes := p.routeOf(r.Scope).writesFor(r.Scope)
	if at := slices.IndexFunc(writes, func(w *write) bool { return w.op != change.Update }); at >= 0 {
		return r.keyOf(*writes[at])
	}
	return r.keyOf(*update)
}

// isOrdered is false for an update that gives the same item in any order.
func (w *write) isOrdered() bool { return w.op != change.Update || w.depends() }

// admit finds the writes that the document's route has for it, or says why there are none.
func (p *Pipeline) admit(r *reading) ([]*write, error) {
	switch {
	case r.unreadable != nil:
		return nil, r.unreadable
	case p.skipWhen.matches(r.Scope):
		return nil, errSkipped
	case r.flaw != nil:
		return nil, r.flaw
	}
	if p.schema != nil && r.row.State != format.Deleted {
		if err := p.schema.validate(r.Document); err != nil {
			return nil, err
		}
	}
	route := p.routeOf(r.Scope)
	if route == nil {
		return nil, p.unmatched
	}
	writes := route.writesFor(r.Scope)
	if len(writes) == 0 && len(route.writes) > 0 {
		return nil, errSkipped
	}
	return writes, nil
}

var errPartialRow = errors.New("the row lacks a large column that did not change, so a put would erase it, " +
	"and with version or guard: false Sluice cannot merge instead; set the table's REPLICA IDENTITY to FULL")

// mergesPartialRows reports whether a put becomes a merge when its Debezium row lacks a column.
func (p *Pipeline) mergesPartialRows(w *write) bool {
	return p.format == format.Debezium && p.Guard && (w.version == nil || w.byAttribute)
}

// buildAll makes the document's writes, behind those that undo what its old row has left.
func (p *Pipeline) buildAll(writes []*write, r *reading) ([]change.Write, error) {
	if err := p.checkUnlogged(r, writes); err != nil {
		return nil, err
	}
	vacated, err := p.vacated(r, writes)
	if err != nil {
		return nil, err
	}
	deleted := p.isDeleted(r)
	built := slices.Grow(slices.Concat(vacated, r.takenBack), len(writes))
	for _, w := range writes {
		if deleted && w.onDelete == skipWrite {
			continue
		}
		next, err := p.buildOne(w, r, deleted)
		if err != nil && w.op == change.Update {
			return nil, &counterError{err, w}
		}
		if err != nil {
			return nil, err
		}
		built = append(built, next)
	}
	return built, nil
}

func (p *Pipeline) buildOne(w *write, r *reading, deleted bool) (change.Write, error) {
	op, err := p.opOf(w, r, deleted)
	if err != nil {
		return change.Write{}, err
	}
	built, err := r.build(w, op)
	if err != nil {
		return built, err
	}
	if w.version == nil {
		built.Version = p.changeVersion(w, r.row, op)
		built.VersionAttribute.NotStored = built.Version != ""
	}
	if r.row.State == format.Deleted {
		p.refuseUnloggedKeys(w, r, &built)
	}
	err = p.depend(w, r, &built)
	return built, err
}

// opOf is the kind of write that is made. It is the write's own, unless the row is deleted or partial.
func (p *Pipeline) opOf(w *write, r *reading, deleted bool) (change.Op, error) {
	switch {
	case deleted && w.onDelete == deleteItem:
		return change.Delete, nil
	case r.row.State == format.Deleted:
		return w.op, p.checkOldRow(w, r)
	case r.row.State != format.Partial || w.op != change.Put:
		return w.op, nil
	case p.mergesPartialRows(w):
		return change.Merge, nil
	case r.unloggedIn([]*write{w}) == "":
		return w.op, nil
	default:
		return w.op, errPartialRow
	}
}

// changeVersion is the version that format: dynamodb gives a write. Plain merges and unguarded writes cannot have a version.
// A line of an export can do without one there. A change record keeps its own, so that the engine refuses it
// and does not apply it out of order.
func (p *Pipeline) changeVersion(w *write, row format.Row, op change.Op) string {
	exported := row.Version == item.Decimal{}
	if p.format != format.DynamoDB || op == change.Update || exported && (op == change.Merge && !w.byAttribute || !p.Guard) {
		return ""
	}
	return row.Version.Sortable()
}
