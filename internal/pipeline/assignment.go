package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/goccy/go-yaml/ast"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// assignment computes one value: from a template, as a constant, or as an object of other assignments.
type assignment struct {
	name string
	// operation is a key such as set or add, and setting is how messages refer to the assignment, such as set.pk.
	operation, setting string
	template           template.Template
	constant           item.Value
	members            []assignment
	readsReply         bool
}

// elementFile is what append adds to a list: a single value, or else an object of them.
type elementFile struct {
	value   scalar
	members map[string]scalar
}

func (f *elementFile) UnmarshalYAML(node ast.Node) (err error) {
	if !isMapping(node) {
		return f.value.UnmarshalYAML(node)
	}
	f.members, err = membersOf(node, (*scalar).UnmarshalYAML)
	return err
}

func (c *compiler) assignments(k key, operation string, f map[string]scalar) (assignments []assignment) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		assignments = append(assignments, c.namedAssignment(k.child(operation).child(name), operation, name, f[name]))
	}
	return assignments
}

// elements compiles append.
func (c *compiler) elements(k key, f map[string]elementFile) (assignments []assignment) {
	const operation = "append"
	for _, name := range slices.Sorted(maps.Keys(f)) {
		at, written := k.child(operation).child(name), f[name]
		if len(written.members) == 0 {
			assignments = append(assignments, c.namedAssignment(at, operation, name, written.value))
			continue
		}
		object := assignment{name: c.attributeName(at, name), operation: operation}
		for _, member := range slices.Sorted(maps.Keys(written.members)) {
			object.members = append(object.members, c.namedAssignment(at.child(member), operation+"."+name, member, written.members[member]))
		}
		assignments = append(assignments, object)
	}
	return assignments
}

func (c *compiler) namedAssignment(k key, operation, name string, s scalar) assignment {
	a := c.assignment(k, s)
	a.name, a.operation, a.setting = c.attributeName(k, name), operation, operation+"."+name
	if !s.given() {
		c.fail(k, "has no value; put quotes around text that starts with # or {")
	}
	return a
}

// assignment takes text for a template, and anything else for a constant.
func (c *compiler) assignment(k key, s scalar) assignment {
	c.shapes(k, item.Kind(s.value), s.text)
	if !isText(s.value) {
		return assignment{constant: s.typed()}
	}
	a := assignment{template: c.parseTemplate(k, s.text)}
	for _, path := range a.template.Paths() {
		if c.hasService && template.InReply(path) {
			a.readsReply, c.readsReply = true, true
		} else {
			c.refers(k, path)
		}
	}
	return a
}

// literal takes any value for a constant, also text with braces in it.
func (c *compiler) literal(k key, s scalar) assignment {
	c.shapes(k, item.Kind(s.typed()), s.text)
	return assignment{constant: s.typed()}
}

var errAwaitsReply = errors.New("reads the service's reply, and a table's key must be known before the call")

func (a assignment) value(s template.Scope) (item.Value, error) {
	switch {
	case a.constant != nil:
		return a.constant, nil
	case a.members != nil:
		return a.object(s)
	case a.readsReply && s.Reply == nil:
		return nil, fmt.Errorf("%s %w", a.setting, errAwaitsReply)
	default:
		return a.template.Value(s, a.setting)
	}
}

// object leaves out the members whose field is missing. If that leaves none, the object is missing too.
func (a assignment) object(s template.Scope) (item.Value, error) {
	var leftOut error
	members := make(item.Item, len(a.members))
	for _, member := range a.members {
		value, err := member.value(s)
		switch {
		case err == nil:
			members[member.name] = value
		case errors.Is(err, errAwaitsReply):
			leftOut = err
		case errors.Is(err, field.ErrMissing):
			leftOut = cmp.Or(leftOut, err)
		default:
			return nil, err
		}
	}
	if len(members) == 0 {
		return nil, leftOut
	}
	return item.Object(members), nil
}
