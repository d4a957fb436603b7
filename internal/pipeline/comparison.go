package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// operator is how a rule compares a field with a value. All but equals go by their names in the file.
type operator string

const (
	equals     operator = ""
	present    operator = "present"
	startsWith operator = "starts_with"
	above      operator = "above"
	below      operator = "below"
	atLeast    operator = "at_least"
	atMost     operator = "at_most"
)

// comparison holds if its operator does for one of its operands. Only starts_with can have several.
// The operands are constants by the time that it is used: see condition.fill.
type comparison struct {
	operator operator
	operands []assignment
}

// comparisons compiles a mapping such as {above: 1, below: 9}.
func (c *compiler) comparisons(k key, f map[string]scalars, operand operandCompiler) (o option) {
	const names = "present, starts_with, above, below, at_least and at_most"
	if len(f) == 0 {
		c.fail(k, "needs a value, or one of the tests %s", names)
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		at, values, compiled := k.child(name), f[name], comparison{operator: operator(name)}
		_, isBool := values[0].value.(*types.AttributeValueMemberBOOL)
		switch compiled.operator {
		case present:
			if len(values) > 1 || !isBool {
				c.fail(at, "needs true or false")
			}
		case above, below, atLeast, atMost:
			if len(values) > 1 || isBool || !values[0].given() {
				c.fail(at, "needs one number, timestamp or text")
			}
		case startsWith:
			values = c.prefixes(at, values)
		default:
			c.fail(at, "is not one of the tests %s; write a.b for a nested field, and put quotes around text that starts with {", names)
		}
		for _, value := range values {
			compiled.operands = append(compiled.operands, operand(at, value))
		}
		o = append(o, compiled)
	}
	return o
}

// prefixes takes each value for text, so that starts_with: 49 matches "4930".
func (c *compiler) prefixes(k key, written scalars) (texts scalars) {
	for _, s := range written {
		if s.text == "" {
			c.fail(k, "needs text that is not empty, or a list of such texts")
		}
		texts = append(texts, scalar{text: s.text, value: item.String(s.text)})
	}
	return texts
}

// holds is given nil for a missing field.
func (c comparison) holds(found item.Value) bool {
	return slices.ContainsFunc(c.operands, func(operand assignment) bool { return c.operator.holds(found, operand.constant) })
}

func (o operator) holds(found, operand item.Value) bool {
	switch o {
	case equals:
		return item.Equal(operand, found)
	case present:
		return item.Equal(operand, item.Bool(found != nil && !item.IsNull(found)))
	case startsWith:
		return isText(found) && isText(operand) && strings.HasPrefix(item.Text(found), item.Text(operand))
	}
	sign, ordered := order(found, operand)
	switch {
	case !ordered:
		return false
	case sign > 0:
		return o == above || o == atLeast
	case sign < 0:
		return o == below || o == atMost
	default:
		return o == atLeast || o == atMost
	}
}

// order compares two numbers, two timestamps or two other texts. It reports false for any other pair.
func order(a, b item.Value) (sign int, ordered bool) {
	if isNumber(a) && isNumber(b) {
		return compareNumbers(a, b), true
	}
	if !isText(a) || !isText(b) {
		return 0, false
	}
	// As text, 10:00+02:00 would come after 09:00Z.
	if first, isTime := item.ParseTimestamp(item.Text(a)); isTime {
		if second, isTime := item.ParseTimestamp(item.Text(b)); isTime {
			return first.Compare(second), true
		}
	}
	return strings.Compare(item.Text(a), item.Text(b)), true
}

// compareNumbers is exact for numbers that DynamoDB can store. A rule may also test a field that is not stored, and is larger.
func compareNumbers(a, b item.Value) int {
	first, _ := item.ScalarText(a)
	second, _ := item.ScalarText(b)
	x, errFirst := item.ParseDecimal(first)
	y, errSecond := item.ParseDecimal(second)
	if errFirst == nil && errSecond == nil {
		return strings.Compare(x.Sortable(), y.Sortable())
	}
	return cmp.Compare(approximately(first), approximately(second))
}

func approximately(number string) float64 {
	nearest, _ := strconv.ParseFloat(number, 64) // What is out of range comes back as an infinity, which compares rightly.
	return nearest
}

func isText(value item.Value) bool {
	_, is := value.(*types.AttributeValueMemberS)
	return is
}

func isNumber(value item.Value) bool {
	_, is := value.(*types.AttributeValueMemberN)
	return is
}
