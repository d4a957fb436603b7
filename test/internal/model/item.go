package model

import "slices"

// Item is an item's attributes, without its key.
type Item map[string]Value

// Value is the value of an attribute: a Text, a Number or a Set.
type Value interface{ isValue() }

type (
	// Text is a string.
	Text string
	// Number is a whole number.
	Number int64
	// Set is a set of strings, in order.
	Set []string
)

func (Text) isValue()   {}
func (Number) isValue() {}
func (Set) isValue()    {}

// count applies an update's counters. It reports false if an attribute is stored with another type.
func (i Item) count(w Write) bool {
	return i.combine(w.Add, func(a, b Number) Number { return a + b }) &&
		i.combine(w.Max, func(a, b Number) Number { return max(a, b) }) &&
		i.combine(w.Min, func(a, b Number) Number { return min(a, b) }) &&
		i.unite(w.Union)
}

func (i Item) combine(amounts map[string]int64, with func(stored, amount Number) Number) bool {
	for name, amount := range amounts {
		switch stored := i[name].(type) {
		case nil:
			i[name] = Number(amount)
		case Number:
			i[name] = with(stored, Number(amount))
		default:
			return false
		}
	}
	return true
}

func (i Item) unite(members map[string]string) bool {
	for name, member := range members {
		stored, isSet := i[name].(Set)
		if i[name] != nil && !isSet {
			return false
		}
		united := append(slices.Clone(stored), member)
		slices.Sort(united)
		i[name] = slices.Compact(united)
	}
	return true
}
