package dynamo

import (
	"slices"
	"strconv"
	"strings"
)

// condition is a compiled condition, filter or key condition. An item that does not exist is nil.
type condition func(Item) bool

// holds reports whether item meets the condition. A request without a condition always passes.
func (c condition) holds(item Item) bool { return c == nil || c(item) }

// operand is one side of a comparison. Given a nil item, a placeholder still has its value, and a path has none.
type operand func(Item) Attribute

var (
	scalars   = []kind{text, number, binary}
	orderings = map[string]func(order int) bool{
		"<":  func(order int) bool { return order < 0 },
		"<=": func(order int) bool { return order <= 0 },
		">":  func(order int) bool { return order > 0 },
		">=": func(order int) bool { return order >= 0 },
	}
)

func (p *parser) condition() condition {
	left := p.conjunction()
	if !p.accept("OR") {
		return left
	}
	p.operators++
	right := p.condition()
	return func(item Item) bool { return left(item) || right(item) }
}

func (p *parser) conjunction() condition {
	left := p.term()
	if !p.accept("AND") {
		return left
	}
	p.operators++
	right := p.conjunction()
	return func(item Item) bool { return left(item) && right(item) }
}

func (p *parser) term() condition {
	switch {
	case p.accept("NOT"):
		p.operators++
		negated := p.term()
		return func(item Item) bool { return !negated(item) }
	case p.accept("("):
		if p.token == "(" && closesTwice(p.rest) {
			p.fail("The expression has redundant parentheses")
		}
		defer p.expect(")")
		return p.condition()
	}
	if function := p.function(); function != nil {
		p.expect(")")
		return function
	}
	return p.comparison()
}

// closesTwice reports whether the two parentheses that were opened before rest close together.
func closesTwice(rest string) bool {
	depth := 1
	for i, c := range rest {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth == 0 {
			return strings.HasPrefix(strings.TrimSpace(rest[i+1:]), ")")
		}
	}
	return false
}

// function reads a call up to its closing parenthesis. It returns nil if none comes next.
func (p *parser) function() condition {
	switch {
	case p.calls("attribute_exists"):
		at := p.path()
		return func(item Item) bool { return at.get(item).kind() != absent }
	case p.calls("attribute_not_exists"):
		at := p.path()
		return func(item Item) bool { return at.get(item).kind() == absent }
	case p.calls("attribute_type"):
		at := p.path()
		p.expect(",")
		wanted := kind(p.value(text).Text())
		if !wanted.isScalar() && !wanted.isSet() && !slices.Contains([]kind{boolean, null, object, list}, wanted) {
			p.fail("Invalid attribute type name found; type: " + string(wanted))
		}
		return func(item Item) bool { return at.get(item).kind() == wanted }
	case p.calls("begins_with"):
		whole := p.operand(text, binary)
		p.expect(",")
		start := p.operand(text, binary)
		return func(item Item) bool { return matchesText(strings.HasPrefix, whole(item), start(item)) }
	case p.calls("contains"):
		whole := p.operand()
		p.expect(",")
		part := p.operand()
		return func(item Item) bool {
			return matchesText(strings.Contains, whole(item), part(item)) || isAmong(part(item), whole(item).elements())
		}
	}
	return nil
}

func (p *parser) comparison() condition {
	p.operators++
	left := p.operand()
	switch {
	case p.accept("="):
		right := p.operand()
		return func(item Item) bool { return equal(left(item), right(item)) }
	case p.accept("<>"):
		right := p.operand()
		return func(item Item) bool { return !equal(left(item), right(item)) }
	case p.accept("IN"):
		p.expect("(")
		choices := listOf(p, func(p *parser) operand { return p.operand() })
		p.expect(")")
		return func(item Item) bool {
			return slices.ContainsFunc(choices, func(choice operand) bool { return equal(left(item), choice(item)) })
		}
	case p.accept("BETWEEN"):
		low := p.operand(scalars...)
		p.expect("AND")
		high := p.operand(scalars...)
		if p.err == nil && ordered(low(nil), ">", high(nil)) {
			p.fail("The BETWEEN operator requires upper bound to be greater than or equal to lower bound")
		}
		return func(item Item) bool {
			return ordered(left(item), ">=", low(item)) && ordered(left(item), "<=", high(item))
		}
	case orderings[p.token] == nil:
		p.syntaxError()
	}
	p.requireKind(left(nil), scalars...)
	sign, right := p.next(), p.operand(scalars...)
	return func(item Item) bool { return ordered(left(item), sign, right(item)) }
}

func (p *parser) operand(kinds ...kind) operand {
	switch {
	case p.atValue():
		value := p.value(kinds...)
		return func(Item) Attribute { return value }
	case p.calls("size"):
		at := p.path()
		p.expect(")")
		return func(item Item) Attribute { return lengthOf(at.get(item)) }
	default:
		return p.path().get
	}
}

func ordered(a Attribute, sign string, b Attribute) bool {
	order, ordered := compare(a, b)
	return ordered && orderings[sign](order)
}

func matchesText(match func(whole, part string) bool, whole, part Attribute) bool {
	k := whole.kind()
	return k == part.kind() && (k == text || k == binary) && match(whole.Text(), part.Text())
}

func isAmong(value Attribute, elements []Attribute) bool {
	return slices.ContainsFunc(elements, func(element Attribute) bool { return equal(element, value) })
}

func lengthOf(value Attribute) Attribute {
	if k := value.kind(); k == absent || k == number || k == boolean || k == null {
		return Attribute{}
	}
	return Attribute{N: new(strconv.Itoa(len(value.Text()) + len(value.M) + len(value.elements())))}
}
