package pipeline

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// ruleFile gives each path the values that match it.
type ruleFile map[string]scalars

// rule matches a document if each of its tests does. A nil rule matches nothing.
type rule struct {
	place
	tests []test
}

type test struct {
	path  field.Path
	anyOf []item.Value
}

func (c *compiler) rule(k key, f ruleFile) *rule {
	if f == nil {
		return nil
	}
	if len(f) == 0 {
		c.fail(k, "needs at least one field and its value")
	}
	r := &rule{place: c.place(k)}
	for _, text := range slices.Sorted(maps.Keys(f)) {
		t := test{path: c.path(k.child(text), text)}
		c.readsBeforeCall(k, t.path)
		options := f[text]
		if len(options) == 0 {
			options = scalars{{}}
		}
		for _, option := range options {
			t.anyOf = append(t.anyOf, option.typed())
			c.shapes(k.child(text), item.Kind(option.typed()), option.text)
		}
		r.tests = append(r.tests, t)
	}
	return r
}

func (r *rule) matches(s template.Scope) bool {
	return r != nil && !slices.ContainsFunc(r.tests, func(t test) bool { return !t.passes(s, item.Equal) })
}

func (t test) passes(s template.Scope, equal func(a, b item.Value) bool) bool {
	found := s.Find(t.path)
	return slices.ContainsFunc(t.anyOf, func(wanted item.Value) bool { return equal(wanted, found) })
}
