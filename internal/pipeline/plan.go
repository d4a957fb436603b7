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
	plan.Err = p.fill(&plan, d, r)
	plan.Memory = r.memory
	return plan
}

func (p *Pipeline) fill(plan *transform.Plan, d record.Document, r *reading) error {
	route, err := p.admit(r)
	switch {
	case errors.Is(err, errUnmatchedSkipped):
		plan.Writes = p.vacated(r)
		plan.Unmatched = len(plan.Writes) == 0
		return nil
	case errors.Is(err, errSkipped), errors.Is(err, record.ErrNoElements):
		plan.Writes = p.vacated(r)
		return nil
	case err != nil:
		return err
	case p.code != nil:
		plan.Call = p.code.call(d, plan.Job)
	default:
		plan.Writes, err = p.writes(route, r)
		if err != nil || len(plan.Writes) == 0 {
			return err
		}
	}
	plan.Identity, err = p.dedupe.identity(r.Scope)
	if err != nil || p.service == nil {
		return err
	}
	return p.addCall(plan, d, route, r)
}

// MainItem is the item of the document's first write that is not an update, or else of its first. Its other attributes may be
// wrong: a document that is mended later must have travelled with the other records of its item.
func (p *Pipeline) MainItem(d record.Document) change.Write {
	r := p.read(d)
	if r.unreadable != nil {
		return change.Write{}
	}
	route := p.routeOf(r.Scope)
	if route == nil || len(route.writes) == 0 {
		return change.Write{}
	}
	ordered := slices.IndexFunc(route.writes, func(w *write) bool { return w.op != change.Update })
	main := *route.writes[max(ordered, 0)]
	main.version = nil
	built, _ := r.build(&main, change.Delete) // Whatever could not be built is missing from the key.
	return built
}

// admit finds the document's route, or says why it has none.
func (p *Pipeline) admit(r *reading) (*route, error) {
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
	if route := p.routeOf(r.Scope); route != nil {
		return route, nil
	}
	return nil, p.unmatched
}

var errPartialRow = errors.New("the row lacks a large column that did not change, and only a merge could keep it, " +
	"which cannot go with version or guard: false; set the table's REPLICA IDENTITY to FULL")

func (p *Pipeline) writes(route *route, r *reading) ([]change.Write, error) {
	state := r.row.State
	if p.deleteWhen.matches(r.Scope) {
		state = format.Deleted
	}
	writes := make([]change.Write, 0, len(route.writes))
	for _, w := range route.writes {
		op := w.op
		switch {
		case state == format.Deleted && op == change.Update:
			continue
		case state == format.Deleted:
			op = change.Delete
		case state == format.Partial && op == change.Put:
			op = change.Merge
			if w.version != nil || !p.Guard {
				return nil, errPartialRow
			}
		}
		built, err := r.build(w, op)
		if err != nil {
			return nil, err
		}
		if w.version == nil {
			built.Version = p.changeVersion(r.row, op)
			built.VersionAttribute.NotStored = built.Version != ""
		}
		writes = append(writes, built)
	}
	deletes := p.vacated(r)
	return append(deletes, writes...), nil
}

// changeVersion is the version that format: dynamodb gives a write. Merges and unguarded writes cannot have a version.
// A line of an export can do without one there. A change record keeps its own, so that the engine refuses it
// and does not apply it out of order.
func (p *Pipeline) changeVersion(row format.Row, op change.Op) string {
	exported := row.Version == item.Decimal{}
	if p.format != format.DynamoDB || op == change.Update || exported && (op == change.Merge || !p.Guard) {
		return ""
	}
	return row.Version.Sortable()
}

// vacated deletes what a changed item's old image was stored as, since the change may give it another key or route.
// The engine drops a delete that a put of the same item follows.
func (p *Pipeline) vacated(r *reading) (deletes []change.Write) {
	if r.row.Before == nil || !p.movesItems {
		return nil
	}
	old := &reading{Scope: r.Scope, arrival: r.arrival, memory: r.memory}
	old.Document = r.row.Before
	defer func() { r.memory = old.memory }()
	route, err := p.admit(old)
	if err != nil || p.deleteWhen.matches(old.Scope) {
		return nil // The pipeline did not store the old image, so there is nothing to delete.
	}
	for _, w := range route.writes {
		if w.op != change.Put {
			continue
		}
		built, err := old.build(w, change.Put)
		if err != nil {
			return nil
		}
		deletes = append(deletes, change.Write{
			Op:               change.Delete,
			Table:            built.Table,
			Fields:           built.Fields,
			Version:          r.row.Version.Sortable(),
			VersionAttribute: change.VersionAttribute{NotStored: true},
		})
	}
	return deletes
}
