package pipeline

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// version reads a write's version, and says where an item that another program wrote would have it.
func (r *reading) version(w *write) (sortable string, stored change.VersionAttribute, err error) {
	value, err := r.Require(w.version, "the pipeline's version")
	if err != nil {
		return "", stored, err
	}
	number, err := item.Version(value)
	if err != nil {
		return "", stored, field.Errorf(w.version, "is the version, and %w", err)
	}
	put := cmp.Or(w.matchingPut, w)
	path := put.version
	if path == nil {
		path = w.version
	}
	return number.Sortable(), r.whereStored(put, r.fromDocument(path), value), nil
}

// whereStored finds the attribute in which a put stores the version's field. version is that field's value in this document.
func (r *reading) whereStored(put *write, path field.Path, version item.Value) change.VersionAttribute {
	own, inItem := path.Below(r.fromDocument(put.item))
	inItem = inItem && len(own) > 0
	inEnvelope := r.InEnvelope(path)
	replaced := inItem && put.computes(own[0])
	if inItem && !replaced && put.copiesPath(own, inEnvelope) {
		return change.VersionAttribute{Path: own}
	}
	for _, a := range put.set {
		lone := a.template.Lone()
		if lone == nil {
			continue
		}
		// A placeholder may give a whole object, in which the version is nested.
		rest, givesField := path.Below(r.fromDocument(lone.Path))
		if givesField && r.keepsVersion(lone, version) {
			return change.VersionAttribute{Path: slices.Concat(field.Path{a.name}, rest)}
		}
	}
	switch {
	case !inItem || inEnvelope:
		return change.VersionAttribute{NotStored: true}
	case replaced:
		// The attribute of that name has another value, perhaps in another unit. Comparing with it would pick the wrong winner.
		return change.VersionAttribute{}
	default:
		// This put leaves the field out, but the program that wrote the stored item may have kept it.
		return change.VersionAttribute{Path: own}
	}
}

// fromDocument shortens a path that reaches the document from outside, such as after.id, to start at the document.
func (r *reading) fromDocument(path field.Path) field.Path {
	switch {
	case r.InDocument(path):
		return path
	case r.InEnvelope(path):
		return r.row.Format.InRow(path)
	}
	rest, _ := path.CutPrefix(r.Each)
	return rest
}

// keepsVersion reports whether a placeholder's filters leave a version as it compares. The filter iso does so for
// a timestamp, but not for epoch seconds, and date never does.
func (r *reading) keepsVersion(p *template.Placeholder, version item.Value) bool {
	filtered, err := p.Filter(r.Scope, version, "")
	if err != nil {
		return false
	}
	before, _ := item.Version(version)
	after, err := item.Version(filtered)
	return err == nil && after == before
}

// computes reports whether one of the write's keys decides the attribute's value, in place of the document's own field.
func (w *write) computes(attribute string) bool {
	if w.ttl != nil && w.ttl.attribute == attribute {
		return true
	}
	_, isSet := w.assignmentOf(attribute)
	return isSet || w.alters(attribute)
}

// copiesPath reports whether the write takes the field at path, which starts at its item, as it is.
// Only pick takes a field from the change record around the document.
func (w *write) copiesPath(path field.Path, inEnvelope bool) bool {
	covers := func(selected field.Path) bool {
		_, found := path.Below(selected)
		return found
	}
	if w.pick != nil {
		return slices.ContainsFunc(w.pick, covers)
	}
	return !inEnvelope && !slices.ContainsFunc(w.omit, covers)
}

// matchDeletes gives each versioned delete the put that most likely wrote its items: of the puts to its table, the first
// that shares the most set entries with it. A delete stores nothing, so only that put can tell where the version is.
// A merge with a version counts as a put.
func matchDeletes(writes []*write) {
	for _, w := range writes {
		if w.op != change.Delete || w.version == nil {
			continue
		}
		for _, put := range writes {
			isCandidate := put.table == w.table && (put.op == change.Put || put.op == change.Merge && put.version != nil)
			if isCandidate && (w.matchingPut == nil || w.sharedSets(put) > w.sharedSets(w.matchingPut)) {
				w.matchingPut = put
			}
		}
	}
}

// sharedSets is the number of attributes that both writes set from the same text, whatever fields they fill in.
func (w *write) sharedSets(other *write) (shared int) {
	for _, a := range w.set {
		same := func(b assignment) bool {
			return a.name == b.name && slices.Equal(a.template.Literals(), b.template.Literals())
		}
		if slices.ContainsFunc(other.set, same) {
			shared++
		}
	}
	return shared
}
