package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/excerpt"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// sources knows which of a document's fields feed the attributes of one of its writes. It works that out only after a refusal.
type sources struct {
	*reading
	write *write
}

// Explain turns "field revenue is a string" into "revenue, from field total, is a string".
func (s sources) Explain(refusal error) error {
	if unfit, ok := errors.AsType[*item.FieldError](refusal); ok {
		return s.reword(refusal, unfit.Path(), func(from string) string {
			return fmt.Sprintf("%.200s, %s, %s", unfit.Field, from, unfit.Problem)
		})
	}
	if large, ok := errors.AsType[*item.TooLargeError](refusal); ok {
		return s.reword(refusal, field.Path{large.Largest}, func(from string) string { return large.Error() + ", " + from })
	}
	return s.locate(refusal)
}

// reword gives a refusal another text, unless its attribute is a field of the same name or a constant. text gets
// words such as "from field total".
func (s sources) reword(refusal error, attribute field.Path, text func(from string) string) error {
	fields := s.fieldsOf(attribute)
	if len(fields) == 0 {
		return refusal
	}
	names := make([]string, len(fields))
	for i, path := range fields {
		names[i] = fmt.Sprintf("%.200s", path)
	}
	switch last := len(names) - 1; {
	case last > 0:
		refusal = errors.New(text("from fields " + strings.Join(names[:last], ", ") + " and " + names[last]))
	case !slices.Equal(fields[0], attribute):
		refusal = errors.New(text("from field " + names[0]))
	}
	// Text that is made of several fields is mostly refused for its length, so the longest is the one to show.
	longest := slices.MaxFunc(fields, func(a, b field.Path) int { return len(item.Text(s.Find(a))) - len(item.Text(s.Find(b))) })
	return s.locate(field.At(longest, refusal))
}

// fieldsOf lists the fields that feed an attribute, or a value that is nested in one.
func (s sources) fieldsOf(attribute field.Path) []field.Path {
	w, name, inside := s.write, attribute[0], attribute[1:]
	if a, found := named(w.append, name); found {
		if len(inside) > 0 {
			inside = inside[1:] // The index of the new element is not in the document.
		}
		return s.fieldsIn(a, inside)
	}
	if a, found := named(slices.Concat(w.once, w.counters()), name); found {
		return s.fieldsIn(a, inside)
	}
	if w.ttl != nil && w.ttl.attribute == name {
		return s.ifPresent(w.ttl.from)
	}
	if a, found := named(w.set, name); found {
		return s.fieldsIn(a, inside)
	}
	if w.op == change.Update && w.pick == nil {
		return nil
	}
	return s.ifPresent(slices.Concat(w.item, attribute))
}

func named(assignments []assignment, name string) (assignment, bool) {
	if at := slices.IndexFunc(assignments, func(a assignment) bool { return a.name == name }); at >= 0 {
		return assignments[at], true
	}
	return assignment{}, false
}

// fieldsIn lists the fields that feed the part of an assignment's value to which inside leads.
func (s sources) fieldsIn(a assignment, inside field.Path) (fields []field.Path) {
	if len(inside) > 0 {
		if member, found := named(a.members, inside[0]); found {
			return s.fieldsIn(member, inside[1:])
		}
	}
	placeholders := a.template.Placeholders()
	for _, member := range a.members {
		placeholders = append(placeholders, member.template.Placeholders()...)
	}
	for _, p := range placeholders {
		path := slices.Concat(p.Source(s.Scope), inside)
		if !slices.ContainsFunc(fields, func(other field.Path) bool { return slices.Equal(other, path) }) {
			fields = append(fields, path)
		}
	}
	return fields
}

func (s sources) ifPresent(path field.Path) []field.Path {
	if path == nil || s.Find(path) == nil {
		return nil
	}
	return []field.Path{path}
}

// locate notes where in the document's bytes the field lies that an error is about. It looks where Scope.Find does.
func (r *reading) locate(err error) error {
	path, pointed := field.PathIn(err)
	if !pointed || template.InReply(path) && r.Reply != nil {
		return err
	}
	place := excerpt.Place{Path: path, InParent: r.Parent != nil}
	switch rest, inElement := path.CutPrefix(r.Each); {
	case r.InDocument(path):
		place = excerpt.Place{Path: slices.Concat(r.row.At.Fields, path)}
	case r.InEnvelope(path):
		place = excerpt.Place{Path: slices.Concat(r.row.At.Envelope, path)}
	case inElement && r.Parent != nil:
		place = excerpt.Place{Path: slices.Concat(r.row.At.Fields, rest)}
	}
	return excerpt.At(place, err)
}
