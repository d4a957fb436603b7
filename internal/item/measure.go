package item

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// DynamoDB's limits for one item.
const (
	MaxBytes     = 400 << 10
	MaxDepth     = 32
	maxNameBytes = 64<<10 - 1
)

// WriteUnits is the cost of writing an item of the given size.
func WriteUnits(size int) int { return max(1, (size+1023)/1024) }

// FieldError is a refusal that names the field at fault.
type FieldError struct {
	Field   string
	Problem string
	// steps has Field's names and indexes one by one, if a value was searched for it. A name may have dots of its own.
	steps []string
}

// Path leads to the field, through maps by name and through lists by index.
func (e *FieldError) Path() []string {
	if e.steps == nil {
		return []string{e.Field}
	}
	return e.steps
}

func (e *FieldError) inMember(name string) {
	e.Field, e.steps = name+e.Field, slices.Insert(e.steps, 0, name)
}

func (e *FieldError) inElement(index int) {
	e.Field, e.steps = "["+strconv.Itoa(index)+"]"+e.Field, slices.Insert(e.steps, 0, strconv.Itoa(index))
}

func (e *FieldError) Error() string { return fmt.Sprintf("field %.200s %s", e.Field, e.Problem) }

// TooLargeError is the refusal of an item of over 400 KB. Largest names its largest attribute.
type TooLargeError struct {
	Size    int
	Largest string
}

func (e *TooLargeError) Error() string {
	const text = "the item takes %d bytes, Sluice's own attributes included, over DynamoDB's 400 KB; its largest field is %.200s"
	return fmt.Sprintf(text, e.Size, e.Largest)
}

func tooDeep() *FieldError {
	return &FieldError{Problem: fmt.Sprintf("is nested more than %d levels deep", MaxDepth)}
}

// Measure returns an item's size as DynamoDB counts it, with extra bytes added, or what DynamoDB would refuse.
func Measure(attributes Item, extra int) (int, error) {
	size, refusal := measureMembers(attributes, 1)
	if refusal != nil {
		return 0, refusal
	}
	size += extra
	if size <= MaxBytes {
		return size, nil
	}
	largest, largestSize := "", -1
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if valueSize, _ := measure(attributes[name], 1); valueSize > largestSize {
			largest, largestSize = name, valueSize
		}
	}
	return 0, &TooLargeError{Size: size, Largest: largest}
}

func measureMembers(members Item, depth int) (size int, first *FieldError) {
	for name, member := range members {
		memberSize, refusal := measure(member, depth)
		switch {
		case name == "":
			refusal = &FieldError{Field: `""`, Problem: "has an empty name", steps: []string{name}}
		case len(name) > maxNameBytes:
			refusal = &FieldError{Field: name, Problem: "has a name of 64 KB or more", steps: []string{name}}
		case refusal != nil:
			refusal.inMember(name)
		}
		// Maps have no order. Report the first field by name, so that a redelivery gives the same error.
		if refusal != nil && (first == nil || refusal.Field < first.Field) {
			first = refusal
		}
		size += len(name) + memberSize
	}
	return size, first
}

func measure(value Value, depth int) (int, *FieldError) {
	if depth > MaxDepth {
		return 0, tooDeep()
	}
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return len(v.Value), nil
	case *types.AttributeValueMemberB:
		return len(v.Value), nil
	case *types.AttributeValueMemberN:
		number, err := ParseDecimal(v.Value)
		if err != nil {
			return 0, &FieldError{Problem: err.Error()}
		}
		return number.size(), nil
	case *types.AttributeValueMemberM:
		size, refusal := measureMembers(v.Value, depth+1)
		if refusal != nil {
			refusal.Field = "." + refusal.Field
		}
		return 3 + len(v.Value) + size, refusal
	case *types.AttributeValueMemberL:
		size := 3 + len(v.Value)
		for i, element := range v.Value {
			elementSize, refusal := measure(element, depth+1)
			if refusal != nil {
				refusal.inElement(i)
				return 0, refusal
			}
			size += elementSize
		}
		return size, nil
	case *types.AttributeValueMemberSS, *types.AttributeValueMemberNS, *types.AttributeValueMemberBS:
		return measureSet(Members(value))
	case *types.AttributeValueMemberBOOL, *types.AttributeValueMemberNULL:
		return 1, nil
	default:
		return 0, &FieldError{Problem: "has no value of any DynamoDB type"}
	}
}

// Equal compares two values as DynamoDB does: numbers by value, sets in any order.
func Equal(a, b Value) bool {
	switch x := a.(type) {
	case *types.AttributeValueMemberN:
		y, ok := b.(*types.AttributeValueMemberN)
		return ok && (x.Value == y.Value || sortable(x) == sortable(y))
	case *types.AttributeValueMemberS:
		y, ok := b.(*types.AttributeValueMemberS)
		return ok && x.Value == y.Value
	case *types.AttributeValueMemberB:
		y, ok := b.(*types.AttributeValueMemberB)
		return ok && slices.Equal(x.Value, y.Value)
	case *types.AttributeValueMemberBOOL:
		y, ok := b.(*types.AttributeValueMemberBOOL)
		return ok && x.Value == y.Value
	case *types.AttributeValueMemberM:
		y, ok := b.(*types.AttributeValueMemberM)
		return ok && maps.EqualFunc(x.Value, y.Value, Equal)
	case *types.AttributeValueMemberL:
		y, ok := b.(*types.AttributeValueMemberL)
		return ok && slices.EqualFunc(x.Value, y.Value, Equal)
	case *types.AttributeValueMemberSS, *types.AttributeValueMemberNS, *types.AttributeValueMemberBS:
		return Kind(a) == Kind(b) && slices.EqualFunc(Members(a), Members(b), Equal)
	default:
		return IsNull(a) && IsNull(b)
	}
}

// Size is Measure for an item that is stored, or whose limits do not matter.
func Size(attributes Item) int {
	size, _ := Measure(attributes, 0)
	return size
}

// IsNull reports whether value is a null.
func IsNull(value Value) bool {
	_, null := value.(*types.AttributeValueMemberNULL)
	return null
}

// Kind names a value's type in JSON's words, for messages.
func Kind(value Value) string {
	switch value.(type) {
	case *types.AttributeValueMemberS:
		return "a string"
	case *types.AttributeValueMemberN:
		return "a number"
	case *types.AttributeValueMemberBOOL:
		return "a boolean"
	case *types.AttributeValueMemberM:
		return "an object"
	case *types.AttributeValueMemberL:
		return "a list"
	case *types.AttributeValueMemberB:
		return "binary"
	case *types.AttributeValueMemberSS:
		return "a set of strings"
	case *types.AttributeValueMemberNS:
		return "a set of numbers"
	case *types.AttributeValueMemberBS:
		return "a set of binary values"
	default:
		return "null"
	}
}
