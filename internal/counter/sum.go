// Package counter sums documents' updates item by item, exactly, and gives the sums their stored form.
// It does no I/O.
package counter

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Sum is updates of one item, taken together. Its zero value is empty.
type Sum struct {
	first change.Change
	// kinds says what each attribute is used for, so that two uses are never mixed.
	kinds  map[string]kind
	values item.Item
	sets   map[string]*item.Set
	// setBy has the stamp of the last update to set each attribute.
	setBy map[string]guard.Stamp
	size  int
}

type operation int

const (
	set operation = iota
	add
	highest
	lowest
	union
)

type kind struct {
	operation operation
	// of is the type of its values, where that must not change.
	of string
}

// each visits an update's attributes. The value of one that is removed is nil.
func each(u *change.Change, visit func(name string, k kind, value item.Value)) {
	for _, name := range u.Remove {
		visit(name, kind{}, nil)
	}
	for op, values := range [...]item.Item{set: u.Fields, add: u.Add, highest: u.Max, lowest: u.Min, union: u.Union} {
		for name, value := range values {
			k := kind{operation: operation(op)}
			if k.operation != set {
				k.of = TypeOf(value)
			}
			visit(name, k, value)
		}
	}
}

// TypeOf is DynamoDB's name for the type of an amount.
func TypeOf(value item.Value) string {
	switch value.(type) {
	case *types.AttributeValueMemberN:
		return "N"
	case *types.AttributeValueMemberS:
		return "S"
	case *types.AttributeValueMemberNS:
		return "NS"
	case *types.AttributeValueMemberSS:
		return "SS"
	case *types.AttributeValueMemberBS:
		return "BS"
	default:
		return ""
	}
}

// Takes reports whether one call can make an update together with the sum, and give what they would one by one.
func (s *Sum) Takes(u *change.Change) bool {
	fits, names := true, len(s.kinds)
	each(u, func(name string, k kind, value item.Value) {
		known, used := s.kinds[name]
		switch {
		case !used:
			names++
		case known != k:
			fits = false
		case k.operation == add:
			fits = fits && plus(s.values[name], value) != nil
		}
	})
	return fits && names <= change.MaxUpdateFields
}

// Add takes in an update that Takes allows. It returns by how many bytes the sum may have grown.
func (s *Sum) Add(u *change.Change) (grown int) {
	if s.kinds == nil {
		*s = Sum{first: *u, kinds: map[string]kind{}, values: item.Item{}, sets: map[string]*item.Set{}, setBy: map[string]guard.Stamp{}}
	}
	before := s.size
	for name, stamp := range u.SetBy {
		if _, known := s.setBy[name]; !known {
			grown += len(name) + len(stamp.Text())
		}
		s.setBy[name] = stamp
	}
	each(u, func(name string, k kind, value item.Value) {
		old := s.values[name]
		s.kinds[name] = k
		switch {
		case k.operation == union:
			if s.sets[name] == nil {
				s.sets[name] = new(item.Set)
			}
			s.sets[name].Add(value)
			s.size += sizeOf(name, value)
			return
		case old == nil:
		case k.operation == add:
			value = plus(old, value)
		case k.operation == highest && item.Compare(value, old) < 0, k.operation == lowest && item.Compare(value, old) > 0:
			return
		}
		s.values[name], s.size = value, s.size+sizeOf(name, value)-sizeOf(name, old)
	})
	return grown + s.size - before
}

func sizeOf(name string, value item.Value) int {
	if value == nil {
		return 0
	}
	return item.Size(item.Item{name: value})
}

// Update is the sum as one change.
func (s *Sum) Update() change.Change {
	u := change.Change{
		Op: change.Update, Table: s.first.Table, Key: s.first.Key, Size: s.size, Fields: item.Item{}, Stamp: s.first.Stamp, SetBy: s.setBy,
	}
	u.Add, u.Max, u.Min, u.Union = item.Item{}, item.Item{}, item.Item{}, item.Item{}
	into := [...]item.Item{set: u.Fields, add: u.Add, highest: u.Max, lowest: u.Min}
	for _, name := range slices.Sorted(maps.Keys(s.kinds)) {
		switch op, value := s.kinds[name].operation, s.values[name]; {
		case op == union:
			u.Union[name] = s.sets[name].Value()
		case value == nil:
			u.Remove = append(u.Remove, name)
		default:
			into[op][name] = value
		}
	}
	return u
}
