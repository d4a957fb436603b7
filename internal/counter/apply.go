package counter

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// CheckTypes refuses an update that brings another type than its item has stored.
func CheckTypes(stored item.Item, c change.Counters) error {
	for _, amounts := range []item.Item{c.Add, c.Max, c.Min, c.Union} {
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if stored[name] != nil && TypeOf(stored[name]) != TypeOf(amounts[name]) {
				problem := fmt.Sprintf("is stored as %s, and the update brings %s", item.Kind(stored[name]), item.Kind(amounts[name]))
				return &item.FieldError{Field: name, Problem: problem}
			}
		}
	}
	return nil
}

// Apply does to an item in memory what an update's counters do to a stored one. After an error, the item is of no use.
func Apply(attributes item.Item, c change.Counters) error {
	if err := CheckTypes(attributes, c); err != nil {
		return err
	}
	rounded := RoundedTotals(c.Add, attributes)
	for name, amount := range c.Add {
		switch {
		case rounded[name] != nil:
			amount = rounded[name]
		case attributes[name] != nil:
			amount = plus(attributes[name], amount)
		}
		if amount == nil {
			return &item.FieldError{Field: name, Problem: "would have a total that DynamoDB cannot store"}
		}
		attributes[name] = amount
	}
	for beyond, values := range map[int]item.Item{1: c.Max, -1: c.Min} {
		for name, value := range values {
			if attributes[name] == nil || item.Compare(value, attributes[name]) == beyond {
				attributes[name] = value
			}
		}
	}
	for name, members := range c.Union {
		attributes[name] = item.Union(attributes[name], members)
	}
	return nil
}
