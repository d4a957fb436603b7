package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

const (
	// maxPlanMemory is what one document may build, however many writes and templates quote it.
	maxPlanMemory = 64 << 20
	// fieldMemory is the most that one attribute takes in a Go map, which is just after the map has grown.
	fieldMemory = 96
)

var errTooMuchBuilt = fmt.Errorf("the pipeline builds more than %d MiB from the document", maxPlanMemory>>20)

// spend adds to the memory that the document and its writes take, and fails once that is over the limit.
func (r *reading) spend(memory int) error {
	r.memory += memory
	if r.memory > maxPlanMemory {
		return errTooMuchBuilt
	}
	return nil
}

// build makes a write of the kind op. That is the write's own kind, unless the document is a delete, or a partial row
// that must be merged. depend adds what concerns the stored item.
func (r *reading) build(w *write, op change.Op) (built change.Write, err error) {
	built = change.Write{Op: op, Table: w.table, Sources: sources{r, w}}
	if w.version != nil {
		built.Version, built.VersionAttribute, err = r.version(w)
		if err != nil {
			return built, err
		}
	}
	built.Fields, err = r.copied(w, op)
	if err != nil {
		return built, err
	}
	for _, a := range w.set {
		value, err := r.value(a)
		switch {
		case err == nil:
			built.Fields[a.name] = value
		case !excused(op, err):
			return built, err
		case built.Unset == nil:
			built.Unset = map[string]error{a.name: err}
		default:
			built.Unset[a.name] = err
		}
	}
	if w.ttl != nil && op != change.Delete {
		if err := r.expire(w.ttl, built); err != nil && !excused(op, err) {
			return built, err
		}
	}
	if op == change.Update {
		built.Counters, err = r.counters(w)
	}
	return built, err
}

func (r *reading) value(a assignment) (item.Value, error) {
	value, err := a.value(r.Scope)
	memory := fieldMemory + len(item.Text(value))
	if a.members != nil {
		for _, member := range item.Fields(value) {
			memory += fieldMemory + len(item.Text(member))
		}
	}
	overLimit := r.spend(memory)
	return value, cmp.Or(overLimit, err)
}

// excused reports whether a write can do without a computed attribute: a delete needs only its key, and a merge
// or an update sets only what its document brings. What reads the service's reply is computed after the call.
func excused(op change.Op, err error) bool {
	if errors.Is(err, errTooMuchBuilt) {
		return false
	}
	return op == change.Delete || op != change.Put && errors.Is(err, field.ErrMissing) || errors.Is(err, errAwaitsReply)
}

// copied returns the attributes that come from the document as they are, in a map that the write may add to.
func (r *reading) copied(w *write, op change.Op) (item.Item, error) {
	fields := item.Item{}
	if op == change.Update && w.pick == nil {
		return fields, nil
	}
	object, err := r.itemOf(w, op)
	switch {
	case err != nil:
		return nil, err
	case w.pick != nil:
		for _, path := range w.pick {
			if value := r.Find(slices.Concat(w.item, path)); value != nil {
				path.Graft(fields, value)
			}
		}
		return fields, r.spend(len(w.pick) * fieldMemory)
	case w.omit == nil && w.set == nil && w.ttl == nil:
		return object, nil
	}
	fields = make(item.Item, len(object)+len(w.set)+1)
	maps.Copy(fields, object) // Templates and later writes must see the document as it came.
	for _, path := range w.omit {
		for depth := range path[1:] {
			r.memory += len(item.Fields(path[:depth+1].Find(item.Object(fields)))) * fieldMemory
		}
		path.Graft(fields, nil)
	}
	return fields, r.spend(len(fields) * fieldMemory)
}

// itemOf finds the object at the write's item. An element that is a single value has no fields of its own.
func (r *reading) itemOf(w *write, op change.Op) (item.Item, error) {
	object := r.Find(w.item)
	switch fields := item.Fields(object); {
	case fields != nil:
		return fields, nil
	case w.item == nil:
		return item.Item{}, nil
	case op == change.Delete && len(w.set) > 0 && (object == nil || item.IsNull(object)):
		return item.Item{}, nil // Change feeds often send no image with a delete.
	case object == nil:
		return nil, field.Missing(w.item, "the pipeline's item")
	case strings.HasPrefix(strings.TrimSpace(item.Text(object)), "{"):
		return nil, field.Errorf(w.item, "is a string, and the pipeline's item needs an object; parse: [%s] reads the JSON in it", w.item)
	default:
		return nil, field.Errorf(w.item, "is %s, and the pipeline's item needs an object", item.Kind(object))
	}
}

// expire sets the TTL attribute. If the document says that there is no expiry, a put leaves the attribute out,
// and a merge or an update sets it to null, to clear a stored one.
func (r *reading) expire(ttl *expiry, built change.Write) error {
	value, err := ttl.value(r.Scope, r.arrival)
	switch {
	case err != nil:
	case value == nil, item.IsNull(value) && built.Op == change.Put:
		delete(built.Fields, ttl.attribute)
	default:
		built.Fields[ttl.attribute] = value
	}
	return err
}

// counters leaves out the amounts that are missing. Their types are for the engine to check.
func (r *reading) counters(w *write) (_ change.Counters, first error) {
	amounts := func(assignments []assignment) item.Item {
		values, err := r.values(assignments, change.Update)
		first = cmp.Or(first, err)
		return values
	}
	counters := change.Counters{Add: amounts(w.add), Max: amounts(w.max), Min: amounts(w.min), Union: amounts(w.union)}
	return counters, first
}

// values computes assignments, and leaves out those that a write of the kind op can do without.
func (r *reading) values(assignments []assignment, op change.Op) (item.Item, error) {
	if assignments == nil {
		return nil, nil
	}
	values := make(item.Item, len(assignments))
	for _, a := range assignments {
		if value, err := r.value(a); err == nil {
			values[a.name] = value
		} else if !excused(op, err) {
			return nil, err
		}
	}
	return values, nil
}
