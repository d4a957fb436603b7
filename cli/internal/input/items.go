package input

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/preload"
	"github.com/sluice/sluice/internal/record"
)

// MaxItemBytes bounds one line of a file of items. Typed JSON takes many times an item's 400 KB.
const MaxItemBytes = 16 << 20

// Items reads a file whose records are a table's items, in plain or in DynamoDB's typed JSON. name is for messages.
// Unlike a document, an item that cannot be read is an error: the trial would start from another table than was meant.
func (f File) Items(name string) (items []preload.Item, _ error) {
	unit := "line"
	if f.Sheet != nil {
		unit = "row"
	}
	for line, err := range f.Lines {
		if err != nil {
			return nil, err
		}
		place := fmt.Sprintf("%s, %s %d", name, unit, line.Number)
		found, err := itemsIn(line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		for _, attributes := range found {
			items = append(items, preload.Item{Attributes: attributes, Place: place, Untyped: f.Sheet != nil})
		}
	}
	return items, nil
}

// itemsIn gives a line's item, or all those of a page that aws dynamodb scan has printed.
func itemsIn(line record.Line) ([]item.Item, error) {
	if line.Refusal != "" {
		return nil, errors.New(line.Refusal)
	}
	value, _, err := item.Parse(line.Data)
	if err != nil {
		return nil, err
	}
	values := []item.Value{value}
	if page, ok := item.Fields(value)["Items"].(*types.AttributeValueMemberL); ok && item.Fields(value)["ScannedCount"] != nil {
		values = page.Value
	}
	items := make([]item.Item, len(values))
	for i, value := range values {
		items[i], err = itemOf(value)
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

// itemOf need not guess whether an item is typed. A plain one has a key, and that is never an object.
func itemOf(value item.Value) (item.Item, error) {
	members := item.Fields(value)
	if members == nil {
		return nil, fmt.Errorf("it is %s, and an item must be an object", item.Kind(value))
	}
	for _, member := range members {
		if item.Fields(member) == nil {
			return members, nil
		}
	}
	if wrapped := item.Fields(members["Item"]); len(members) == 1 && wrapped != nil {
		members = wrapped
	}
	return item.FromTyped(members)
}

// NumbersAsText warns of a sheet's columns that have only numbers, as a transaction would find text there. It is empty if there are none.
// isKey says which columns the table converts.
func NumbersAsText(items []preload.Item, isKey func(column string) bool) string {
	numeric := map[string]bool{}
	for _, row := range items {
		for column, cell := range row.Attributes {
			if soFar, seen := numeric[column]; row.Untyped && !isKey(column) && (soFar || !seen) {
				_, err := item.ParseDecimal(item.Text(cell))
				numeric[column] = err == nil
			}
		}
	}
	maps.DeleteFunc(numeric, func(_ string, isNumeric bool) bool { return !isNumeric })
	if len(numeric) == 0 {
		return ""
	}
	return fmt.Sprintf("a sheet's cells are stored as text, also in %.200s; give the items as JSON if those are numbers",
		strings.Join(slices.Sorted(maps.Keys(numeric)), ", "))
}
