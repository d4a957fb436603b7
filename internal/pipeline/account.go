package pipeline

import (
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/record"
)

// This file answers what the commands that read the stream ask about a plan.

// FromReply names the attributes of a forecast write that only the service's reply can give.
func (p *Pipeline) FromReply(w change.Write) (names []string) {
	if p.service == nil || w.Op == change.Delete {
		return nil
	}
	for name, cause := range w.Unset {
		if errors.Is(cause, errAwaitsReply) {
			names = append(names, name)
		}
	}
	// A forecast leaves out an amount or an element that it lacks, with no trace.
	for _, written := range p.writes {
		if written.table == w.Table && written.op == w.Op {
			for _, a := range slices.Concat(written.counters(), written.once, written.append) {
				if a.readsReply || slices.ContainsFunc(a.members, func(member assignment) bool { return member.readsReply }) {
					names = append(names, a.name)
				}
			}
		}
	}
	if p.service.into != "" && w.Op != change.Update {
		names = append(names, p.service.into)
	}
	return distinct(names)
}

// WhySkipped names the rule by which a document that is not refused has no writes.
func (p *Pipeline) WhySkipped(d record.Document) string {
	if p.code != nil {
		return "the transform gave no writes"
	}
	r := p.read(d)
	switch route := p.routeOf(r.Scope); {
	case r.unreadable != nil:
		return "it has no row or element"
	case p.skipWhen.matches(r.Scope):
		return p.skipWhen.String()
	case r.flaw != nil:
		return "it has no row or element"
	case route == nil:
		return "no route matches it, and the pipeline has unmatched: skip"
	case len(route.writes) == 0 && route.when != nil:
		return route.when.String() + " leads to a route with no writes"
	case len(route.writesFor(r.Scope)) == 0:
		return "no write of its route has a when that matches it"
	default:
		return "its row is deleted, and on_delete is skip"
	}
}

// ItemsNamedBy gives a delete for each write of the file, with as much of its key as the document has. So it finds the items
// that a document is about even if that is refused, skipped or unmatched.
func (p *Pipeline) ItemsNamedBy(d record.Document) (deletes []change.Write) {
	r := p.read(d)
	if r.unreadable != nil || p.code != nil {
		return nil
	}
	writes := p.writes
	if route := p.routeOf(r.Scope); route != nil && len(route.writes) > 0 {
		writes = route.writes
	}
	for _, w := range writes {
		deletes = append(deletes, r.keyOf(*w))
	}
	return deletes
}

// ShapesWrites reports whether the file has keys that say what to write, and so cannot stand beside Go code.
func (p *Pipeline) ShapesWrites() bool { return len(p.shaped) > 0 }
