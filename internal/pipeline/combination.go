package pipeline

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pipeline/format"
)

// This file refuses keys that are each valid, but cannot go together.

// checkPipeline looks at the settings that are outside the writes.
func (c *compiler) checkPipeline(p *Pipeline) {
	for _, converted := range p.conversions {
		if _, leadsToArray := p.each.CutPrefix(converted.path); leadsToArray && len(converted.path) < len(p.each) {
			c.fail(key{"each"}, "cannot lead into field %s: a record is split before parse and types see it", converted.path)
		}
	}
	if p.immutable != nil && !p.format.HasChanges() {
		c.fail(key{"immutable"}, "needs format: debezium, dms or dynamodb, whose rows change")
	}
	if p.format == format.Raw && (p.each != nil || p.dedupe.by != nil) {
		c.fail(key{"format"}, "raw cannot go with each or dedupe: it reads no fields")
	}
}

// checkWrite looks at one write by itself.
func (c *compiler) checkWrite(w *write) {
	c.checkKind(w)
	if w.op == change.Update {
		c.checkUpdate(w)
	}
	c.checkNames(w)
	if !c.guard {
		c.checkUnguarded(w)
	}
}

// checkKind refuses the keys that the write's kind has no use for.
func (c *compiler) checkKind(w *write) {
	k, counters, built := w.key, w.counters(), slices.Concat(w.once, w.append)
	switch {
	case w.pick != nil && w.omit != nil:
		c.fail(k.child("omit"), "cannot go with pick, which leaves out all that it does not name")
	case len(counters) > 0 && w.op != change.Update:
		c.fail(k.child(counters[0].operation), "needs write: update")
	case w.track && w.op != change.Update:
		c.fail(k.child("track"), "needs write: update")
	case w.remove != nil && w.op != change.Merge:
		c.fail(k.child("remove"), "needs write: merge; omit leaves a field out of a put")
	case w.deep && w.op != change.Merge:
		c.fail(k.child("deep"), "needs write: merge")
	case len(built) > 0 && w.op == change.Delete:
		c.fail(k.child(built[0].operation), "cannot go with write: delete, which stores nothing")
	case w.keep > 0 && w.append == nil:
		c.fail(k.child("keep"), "needs append: it says how many elements those lists keep")
	}
}

// checkUpdate refuses an update whose sums could not be exact, or that would fail for every document.
func (c *compiler) checkUpdate(w *write) {
	k := w.key
	switch {
	case len(w.counters()) == 0:
		c.fail(k.child("write"), "update needs add, max, min or union; write: merge sets fields without them")
	case w.version != nil:
		c.fail(k.child("version"), "cannot go with write: update, because every document's amounts count, in any order")
	case w.omit != nil, w.item != nil && w.pick == nil:
		c.fail(k.child("write"), "update stores only what it names, so it takes no omit, and item only with pick")
	case w.onDelete == deleteItem:
		c.fail(k.child("on_delete"), "delete cannot go with write: update, because it would erase sums that other shards are adding to; "+
			"track: true takes a deleted row's amounts back")
	}
	for _, a := range w.add {
		if !isNumber(a.constant) && a.template.Lone() == nil {
			c.fail(k.child("add").child(a.name), `needs a number, or one field as in "{total}"`)
		}
	}
}

// checkNames refuses an attribute that two keys of one write would give a value.
func (c *compiler) checkNames(w *write) {
	namedBy := map[string]string{}
	name := func(at key, attribute, operation string) {
		if other := namedBy[attribute]; other != "" {
			c.fail(at, "is named twice in one %s: %s has %s too", w.op, other, attribute)
		}
		namedBy[attribute] = operation
	}
	if w.op == change.Update {
		for _, path := range w.pick {
			namedBy[path[0]] = "pick"
		}
	}
	if w.ttl != nil {
		// In a put or a merge, ttl may replace what set gives.
		if _, isSet := w.assignmentOf(w.ttl.attribute); !isSet || w.op == change.Update {
			namedBy[w.ttl.attribute] = "ttl"
		}
	}
	for _, a := range slices.Concat(w.set, w.counters(), w.once, w.append) {
		name(w.key.child(a.operation).child(a.name), a.name, a.operation)
	}
	for _, attribute := range w.remove {
		name(w.key.child("remove").child(attribute), attribute, "remove")
	}
	if w.op == change.Update && len(namedBy) > change.MaxUpdateFields {
		c.fail(w.key.child("write"), "update names %d attributes, over the limit of %d", len(namedBy), change.MaxUpdateFields)
	}
}

// checkUnguarded refuses a write that cannot be kept in order without the guard.
func (c *compiler) checkUnguarded(w *write) {
	switch k, built := w.key, slices.Concat(w.once, w.append); {
	case w.version != nil:
		c.fail(k.child("version"), "cannot go with guard: false, because versions are compared by the guard")
	case w.op == change.Merge:
		c.fail(k.child("write"), "merge cannot go with guard: false, because BatchWriteItem only replaces whole items")
	case w.op == change.Update:
		c.fail(k.child("write"), "update cannot go with guard: false, because it would add twice when Lambda sends a batch again")
	case w.condition.given():
		c.fail(k.child("if"), "cannot go with guard: false, because BatchWriteItem takes no condition")
	case len(built) > 0:
		c.fail(k.child(built[0].operation), "cannot go with guard: false, because BatchWriteItem cannot build on the stored item")
	}
}
