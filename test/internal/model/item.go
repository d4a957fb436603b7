package model

import (
	"maps"
	"slices"
)

// Item is an item's attributes, without its key.
type Item map[string]Value

// Value is the value of an attribute: a Text, a Number, a Set, a List, or an Item as a map.
type Value interface{ isValue() }

type (
	// Text is a string.
	Text string
	// Number is a whole number.
	Number int64
	// Set is a set of strings, in order.
	Set []string
	// List is a list.
	List []Value
)

func (Text) isValue()   {}
func (Number) isValue() {}
func (Set) isValue()    {}
func (List) isValue()   {}
func (Item) isValue()   {}

// after returns the new item that a write leaves, which is nil after a delete. It reports false if an attribute is stored with
// a type that the write cannot build on.
func (i Item) after(w Write) (next Item, fits bool) {
	switch w.Kind {
	case Delete:
		return nil, true
	case Put:
		next = Item{}.with(w.Set, false)
	default:
		next = i.with(w.Set, w.Deep)
	}
	for _, name := range w.Remove {
		delete(next, name)
	}
	for name, value := range w.Once {
		next[name] = value
		if i[name] != nil {
			next[name] = i[name]
		}
	}
	for name, element := range w.Append {
		list, isList := i[name].(List)
		if i[name] != nil && !isList {
			return nil, false
		}
		list = append(slices.Clip(list), element)
		if w.Keep > 0 && len(list) > w.Keep {
			list = list[len(list)-w.Keep:]
		}
		next[name] = list
	}
	return next, next.count(w)
}

func (i Item) with(set Item, deep bool) Item {
	next := Item{}
	maps.Copy(next, i)
	for name, value := range set {
		if members, isMap := value.(Item); isMap && deep {
			stored, _ := i[name].(Item)
			value = stored.with(members, true)
		}
		next[name] = value
	}
	return next
}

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
