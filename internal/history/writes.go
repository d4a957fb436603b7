package history

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

// Writes is what one document does to one item.
type Writes struct {
	// List has been checked against the table, and is in order.
	List []change.Write
	// FromReply names the attributes that the service's reply gives.
	FromReply []string
	// Function says that a Go transaction reads or writes the item.
	Function bool
}

// IsEmpty reports whether the document leaves the item alone.
func (w Writes) IsEmpty() bool { return len(w.List) == 0 && !w.Function }

// Depends reports whether any of the writes depends on what is stored.
func (w Writes) Depends() bool {
	return w.Function || slices.ContainsFunc(w.List, func(write change.Write) bool { return write.Dependence != nil })
}

// Repeatable gives the writes that can be made twice: the plain puts, merges and deletes.
func (w Writes) Repeatable() Writes {
	if w.Depends() {
		return Writes{}
	}
	w.List = slices.DeleteFunc(slices.Clone(w.List), func(write change.Write) bool { return write.Op == change.Update })
	return w
}

// Equal reports whether two are known to do the same. Nothing is known of a function.
func (w Writes) Equal(other Writes) bool {
	return !w.Function && !other.Function && slices.Equal(w.FromReply, other.FromReply) && slices.EqualFunc(w.List, other.List, sameWrite)
}

func sameItems(a, b item.Item) bool { return maps.EqualFunc(a, b, item.Equal) }

func sameWrite(a, b change.Write) bool {
	return a.Op == b.Op && a.Version == b.Version && a.IfExists == b.IfExists && a.MissFails == b.MissFails &&
		sameItems(a.Fields, b.Fields) && slices.Equal(a.Remove, b.Remove) && sameDependence(a.Dependence, b.Dependence) &&
		sameItems(a.Add, b.Add) && sameItems(a.Max, b.Max) && sameItems(a.Min, b.Min) && sameItems(a.Union, b.Union)
}

func sameDependence(first, second *change.Dependence) bool {
	if first == nil || second == nil {
		return first == second
	}
	a, b := wireDependenceOf(first), wireDependenceOf(second)
	return a.If == b.If && sameItems(a.Once, b.Once) && sameItems(a.Append, b.Append) &&
		a.Keep == b.Keep && a.Deep == b.Deep && a.ByAttribute == b.ByAttribute
}

// Checked is a plan that has been checked against its tables.
type Checked struct {
	Plan
	// ByItem is empty if the document is refused or skipped.
	ByItem map[change.Target]Writes
}

// check does what the worker does before it sends a document's writes. It returns an error only if a table cannot be described.
func (ts *Tables) check(ctx context.Context, traits transform.Traits, p Plan) (*Checked, error) {
	c := &Checked{Plan: p}
	if p.Refusal != "" {
		return c, nil
	}
	find := func(name string) (transform.Table, error) {
		table, err := ts.Find(ctx, name)
		return table.Table, err
	}
	checked, err := traits.Check(p.Document.Position, p.Writes, find)
	if traits.Code && retry.IsMissing(err) { // The worker makes a dead letter of it too.
		checked.Refusal, err = err, nil
	}
	if checked.Refusal != nil {
		c.Refusal = retry.Message(checked.Refusal)
	}
	if err != nil || c.Refusal != "" {
		return c, err
	}
	c.ByItem = make(map[change.Target]Writes, len(checked.Changes))
	for _, made := range checked.Changes {
		w, ofItem := made.Write(), c.ByItem[made.Target()]
		maps.DeleteFunc(w.Fields, func(name string, _ item.Value) bool { return item.IsReserved(name) })
		w.Table, w.Dependence = "", made.Dependence
		ofItem.List = append(ofItem.List, w)
		c.ByItem[made.Target()] = ofItem
	}
	for _, unknown := range p.Unknowns {
		target, err := ts.TargetOf(ctx, unknown.Item)
		if _, hasNoKey := errors.AsType[*item.FieldError](err); hasNoKey || retry.IsMissing(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		ofItem := c.ByItem[target]
		ofItem.FromReply, ofItem.Function = append(ofItem.FromReply, unknown.FromReply...), ofItem.Function || len(unknown.FromReply) == 0
		c.ByItem[target] = ofItem
	}
	return c, nil
}

// Reads names the attributes whose stored values the writes of the pipeline file depend on.
func (w Writes) Reads() (names []string) {
	for _, write := range w.List {
		if d := write.Dependence; d != nil {
			names = slices.Concat(names, d.Tested, onceAndAppended(d))
			if d.Deep || d.ByAttribute {
				names = slices.AppendSeq(names, maps.Keys(write.Fields))
			}
		}
	}
	return names
}

// onceAndAppended names the attributes that a write sets beside its fields. d may be nil.
func onceAndAppended(d *change.Dependence) []string {
	if d == nil {
		return nil
	}
	return slices.AppendSeq(slices.Collect(maps.Keys(d.Once)), maps.Keys(d.Append))
}
