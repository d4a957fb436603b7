package pipeline

import (
	"maps"
	"slices"
	"strconv"

	"github.com/goccy/go-yaml/ast"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// ruleFile gives each path what matches it.
type ruleFile map[string]testFile

// testFile is one option or a list of them.
type testFile []optionFile

// optionFile is a plain value, or else a mapping such as {above: 1, below: 9}.
type optionFile struct {
	value       scalar
	comparisons map[string]scalars
}

func (f *testFile) UnmarshalYAML(node ast.Node) (err error) {
	*f, err = oneOrList(node, (*optionFile).UnmarshalYAML)
	return err
}

func (f *optionFile) UnmarshalYAML(node ast.Node) (err error) {
	if !isMapping(node) {
		return f.value.UnmarshalYAML(node)
	}
	f.comparisons, err = membersOf(node, (*scalars).UnmarshalYAML)
	return err
}

// rule matches a document if each of its tests passes. A nil rule matches nothing.
type rule struct {
	place
	tests []test
}

// test passes if the value at its path meets one of its options.
type test struct {
	path    field.Path
	options []option
}

// option is met if all its comparisons hold. A plain value is an option with one comparison, for equality.
type option []comparison

// operandCompiler gives a rule's values their meaning: they are literal in when, and templates in if.
type operandCompiler func(key, scalar) assignment

// rule compiles a test of the document.
func (c *compiler) rule(k key, f ruleFile) *rule {
	if f == nil {
		return nil
	}
	r := c.ruleWith(k, f, c.literal)
	for _, t := range r.tests {
		c.readsBeforeCall(k, t.path)
	}
	return r
}

func (c *compiler) ruleWith(k key, f ruleFile, operand operandCompiler) *rule {
	if len(f) == 0 {
		c.fail(k, "needs at least one field and its value")
	}
	r := &rule{place: c.place(k)}
	for _, text := range slices.Sorted(maps.Keys(f)) {
		at, options := k.child(text), f[text]
		if len(options) == 0 {
			options = testFile{{}} // The decoder leaves a null out.
		}
		t := test{path: c.path(at, text)}
		for i, written := range options {
			switch {
			case written.comparisons == nil:
				t.options = append(t.options, option{{equals, []assignment{operand(at, written.value)}}})
			case len(options) == 1:
				t.options = append(t.options, c.comparisons(at, written.comparisons, operand))
			default:
				t.options = append(t.options, c.comparisons(at.child(strconv.Itoa(i)), written.comparisons, operand))
			}
		}
		r.tests = append(r.tests, t)
	}
	return r
}

func (r *rule) matches(s template.Scope) bool {
	return r != nil && all(r.tests, func(t test) bool { return t.passes(s) })
}

// admits is matches for a when, which takes every document if it is not given.
func (r *rule) admits(s template.Scope) bool { return r == nil || r.matches(s) }

func (t test) passes(s template.Scope) bool { return t.accepts(s.Find(t.path)) }

func (t test) accepts(found item.Value) bool {
	return slices.ContainsFunc(t.options, func(o option) bool {
		return all(o, func(c comparison) bool { return c.holds(found) })
	})
}

// referencesOfRules lists the paths that the rules test.
func referencesOfRules(rules ...*rule) (references []reference) {
	for _, r := range rules {
		if r == nil {
			continue
		}
		for _, t := range r.tests {
			references = append(references, reference{r.place, t.path})
		}
	}
	return references
}

// excludes reports whether the rules plainly share no document, as {kind: [a, b]} and {kind: c} do.
func (r *rule) excludes(other *rule) bool {
	return slices.ContainsFunc(r.tests, func(ours test) bool {
		return slices.ContainsFunc(other.tests, ours.excludes)
	})
}

func (t test) excludes(other test) bool {
	return slices.Equal(t.path, other.path) && all(t.options, func(o option) bool {
		return o[0].operator == equals && !other.accepts(o[0].operands[0].constant)
	})
}

func all[T any](elements []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(elements, func(element T) bool { return !holds(element) })
}
