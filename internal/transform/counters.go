package transform

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
)

// maxCounterBytes lets one document's updates be stored in one item until they are applied.
const maxCounterBytes = 128 << 10

// ErrErasesCounters is the failure of a put or delete of an item that updates have reached.
var ErrErasesCounters = errors.New(
	"the item holds counters, which a put or a delete would erase; merge into it, or give the counters an item of their own")

// ErrUnsummable is the failure of updates that must be made as one, and cannot.
var ErrUnsummable = errors.New(
	"two updates of one item use an attribute in different ways, name too many, or add up to more than 38 digits")

// Sum makes one update of two, which are for one item.
func Sum(a, b *change.Change) (change.Change, error) {
	var s counter.Sum
	s.Add(a)
	if !s.Takes(b) {
		return change.Change{}, ErrUnsummable
	}
	s.Add(b)
	return s.Update(), nil
}

// conformCounters checks an update's amounts, and leaves out those that are null.
func conformCounters(asked change.Counters, fields item.Item) (c change.Counters, err error) {
	named := map[string]bool{}
	conform := func(operation string, amounts item.Item, convert func(item.Value) (item.Value, string)) item.Item {
		conformed := item.Item{}
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if amounts[name] == nil || item.IsNull(amounts[name]) {
				continue
			}
			value, problem := convert(amounts[name])
			switch {
			case item.IsReserved(name):
				problem = "has a name that is kept for Sluice"
			case named[name] || fields[name] != nil:
				problem = "is named twice in one update, or is the table's key"
			case problem != "":
				problem = fmt.Sprintf("is %s, and %s needs %s", item.Kind(amounts[name]), operation, problem)
			}
			named[name] = true
			if problem != "" && err == nil {
				err = &item.FieldError{Field: name, Problem: problem}
			}
			if value != nil {
				conformed[name] = value
			}
		}
		return conformed
	}
	c.Add, c.Union = conform("add", asked.Add, amount), conform("union", asked.Union, members)
	c.Max, c.Min = conform("max", asked.Max, comparand), conform("min", asked.Min, comparand)
	return c, err
}

func amount(value item.Value) (_ item.Value, needs string) {
	if _, isNumber := value.(*types.AttributeValueMemberN); !isNumber {
		return nil, "a number"
	}
	return value, ""
}

func comparand(value item.Value) (_ item.Value, needs string) {
	switch value.(type) {
	case *types.AttributeValueMemberN, *types.AttributeValueMemberS:
		return value, ""
	default:
		return nil, "a number or a string"
	}
}

// members makes a set of a set, a list or one value. It is nil if there are none.
func members(value item.Value) (set item.Value, needs string) {
	elements := []item.Value{value}
	if list, ok := value.(*types.AttributeValueMemberL); ok {
		elements = list.Value
	}
	var union item.Set
	for _, element := range elements {
		if !item.IsNull(element) && !union.Add(element) {
			return nil, "strings, numbers that DynamoDB can hold or binary values, all of one kind"
		}
	}
	return union.Value(), ""
}

func measureUpdate(c change.Change) (int, error) {
	all := maps.Clone(c.Fields)
	for _, amounts := range []item.Item{c.Add, c.Max, c.Min, c.Union} {
		maps.Copy(all, amounts)
	}
	if fields := len(all) + len(c.Remove); fields > change.MaxUpdateFields {
		return 0, fmt.Errorf("the update names %d fields, over the limit of %d", fields, change.MaxUpdateFields)
	}
	return item.Measure(all, 0)
}

// CheckCounterBytes refuses a document whose updates are too large for a debt.
func CheckCounterBytes(changes []change.Change) error {
	size := 0
	for _, c := range changes {
		if c.Op == change.Update {
			size += c.Size
		}
	}
	if size > maxCounterBytes {
		return fmt.Errorf("the document's updates take %d bytes, over the limit of %d KiB", size, maxCounterBytes>>10)
	}
	return nil
}
