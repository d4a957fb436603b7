package pipeline

import (
	"slices"

	"github.com/goccy/go-yaml/ast"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// conditionFile is a write's if: a word, or else a rule.
type conditionFile struct {
	word scalar
	rule ruleFile
}

func (f *conditionFile) UnmarshalYAML(decode func(any) error) error {
	var node ast.Node
	if err := decode(&node); err != nil {
		return err
	}
	if isMapping(node) {
		return decode(&f.rule)
	}
	return decode(&f.word)
}

// condition is what a write demands of its stored item. At most one of its first three fields is set.
type condition struct {
	exists, absent bool
	// rule has templates for its values, which each document fills.
	rule *rule
	// tested names the attributes that rule looks at.
	tested []string
	// missFails makes the document a dead letter where the condition would skip the write.
	missFails bool
}

// ifObserver is told each time that an if tests a stored item. filled is the written rule with one document's values.
type ifObserver func(written, filled *rule, stored template.Scope)

func (c condition) given() bool { return c.exists || c.absent || c.rule != nil }

// condition compiles if and else. k leads to the write.
func (c *compiler) condition(k key, f writeFile, op change.Op) (compiled condition) {
	switch at := k.child("if"); {
	case f.If.rule != nil:
		compiled.rule = c.ruleWith(at, f.If.rule, c.operandTemplate)
		compiled.tested = c.testedAttributes(at, compiled.rule)
	case f.If.word.given():
		word := c.choice(at, f.If.word, "exists", "absent")
		compiled.exists, compiled.absent = word == "exists", word == "absent"
		c.shapes(at, word)
	}
	at := k.child("else")
	compiled.missFails = c.choice(at, f.Else, "skip", "fail") == "fail"
	switch {
	case f.Else.given() && !compiled.given():
		c.fail(at, "needs if, because it says what happens when the if is false")
	case compiled.missFails && compiled.exists && op == change.Delete:
		c.fail(at, "fail cannot go with write: delete and if: exists, as that delete succeeds whether or not its item is there")
	case compiled.missFails:
		c.shapes(at, "fail")
	}
	return compiled
}

func (c *compiler) operandTemplate(k key, s scalar) assignment {
	a := c.assignment(k, s)
	a.setting = "the write's if"
	for _, path := range a.template.Paths() {
		c.readsBeforeCall(k, path)
	}
	return a
}

func (c *compiler) testedAttributes(k key, r *rule) (names []string) {
	for _, t := range r.tests {
		if len(t.path) == 0 {
			c.fail(k, "needs paths that start with an attribute's name; exists and absent test the item as a whole")
			continue
		}
		names = append(names, c.attributeName(k, t.path[0]))
	}
	return distinct(names)
}

// fill gives d the test that a document makes of its stored item. There is none for exists, which the engine tests itself.
// observe may be nil.
func (c condition) fill(d *change.Dependence, r *reading, observe ifObserver) error {
	if c.absent {
		d.If, d.IfText = isAbsent, func() string { return absentText }
	}
	if c.rule == nil {
		return nil
	}
	filled := &rule{}
	for _, t := range c.rule.tests {
		options := make([]option, len(t.options))
		for i, o := range t.options {
			var err error
			options[i], err = r.fillOption(o)
			if err != nil {
				return err
			}
		}
		filled.tests = append(filled.tests, test{t.path, options})
	}
	d.IfText = filled.text
	d.If = func(stored item.Item) bool {
		s := template.Scope{Document: item.Object(stored)}
		if observe != nil {
			observe(c.rule, filled, s)
		}
		return filled.matches(s)
	}
	return nil
}

func isAbsent(stored item.Item) bool { return len(stored) == 0 }

// fillOption returns a copy whose operands are constants.
func (r *reading) fillOption(o option) (option, error) {
	filled := slices.Clone(o)
	for i, c := range o {
		filled[i].operands = make([]assignment, len(c.operands))
		for j, operand := range c.operands {
			value, err := r.value(operand)
			if err != nil {
				return nil, err
			}
			filled[i].operands[j].constant = value
		}
	}
	return filled, nil
}
