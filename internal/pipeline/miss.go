package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// missByType describes the first field that keeps a rule from matching. It is empty unless all such fields fail only by their type.
func missByType(r *rule, s template.Scope) (description string) {
	for _, t := range r.tests {
		found := s.Find(t.path)
		if t.accepts(found) {
			continue
		}
		wanted := otherTypeWanted(t, found)
		if wanted == nil {
			return ""
		}
		description = cmp.Or(description,
			fmt.Sprintf("field %s is %s, %s, where the rule has %s", t.path, item.Kind(found), field.Quote(found), item.Kind(wanted)))
	}
	return description
}

// otherTypeWanted returns an operand that keeps a test from passing only because it has another type than found, or nil.
func otherTypeWanted(t test, found item.Value) (wanted item.Value) {
	holdsInOneType := func(c comparison) bool {
		return c.holds(found) || slices.ContainsFunc(c.operands, func(operand assignment) bool {
			wanted = operand.constant
			return holdsIfConverted(c.operator, found, wanted)
		})
	}
	if slices.ContainsFunc(t.options, func(o option) bool { return all(o, holdsInOneType) }) {
		return wanted
	}
	return nil
}

// holdsIfConverted reports whether two values have different types, and the operator would hold for them in one.
func holdsIfConverted(o operator, found, operand item.Value) bool {
	if found == nil || o == present || item.Kind(found) == item.Kind(operand) {
		return false
	}
	conversions := []field.Conversion{field.ToNumber, field.ToBool}
	if o == startsWith {
		conversions = []field.Conversion{field.ToString}
	}
	return slices.ContainsFunc(conversions, func(convert field.Conversion) bool {
		x, errFound := convert(found)
		y, errOperand := convert(operand)
		return errFound == nil && errOperand == nil && o.holds(x, y)
	})
}
