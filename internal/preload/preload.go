// Package preload checks the items that a trial's tables start with.
package preload

import (
	"fmt"
	"maps"

	"github.com/sluice/sluice/internal/item"
)

// Item is an item as the user gave it.
type Item struct {
	Attributes item.Item
	// Place says where it was given, such as "items.jsonl, line 3".
	Place string
	// Untyped says that its values are text only because they are cells of a sheet.
	Untyped bool
}

// Tables has items by their table's name in a write. The deployment's own has the empty name.
type Tables map[string][]Item

// Conform returns the items as the application would have written them: with keys of the table's types, and without
// Sluice's own attributes. It refuses an item that the table would, and two with one key.
func Conform(items []Item, schema item.Schema) (map[item.Key]item.Item, error) {
	conformed, places := make(map[item.Key]item.Item, len(items)), make(map[item.Key]string, len(items))
	for _, given := range items {
		attributes := maps.Clone(given.Attributes)
		maps.DeleteFunc(attributes, func(name string, _ item.Value) bool { return item.IsReserved(name) })
		key, err := conform(attributes, schema)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", given.Place, err)
		}
		if conformed[key] != nil {
			return nil, fmt.Errorf("%s: the key %.200q is also that of %s, and a table has one item for each key", given.Place, key, places[key])
		}
		conformed[key], places[key] = attributes, given.Place
	}
	return conformed, nil
}

func conform(attributes item.Item, schema item.Schema) (item.Key, error) {
	key, err := schema.ConformKey(attributes)
	if err != nil {
		return key, err
	}
	if _, err := schema.ConformIndexes(attributes); err != nil {
		return key, err
	}
	_, err = item.Measure(attributes, 0)
	return key, err
}
