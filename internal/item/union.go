package item

import (
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// Set gathers the members of a DynamoDB set. Its zero value is empty. The first member decides whether it is of strings, numbers or binary.
type Set struct {
	kind    types.ScalarAttributeType
	members map[string]bool
}

// Add takes in one member, or all of a set. It reports false for any other value, and for another kind.
func (s *Set) Add(value Value) bool {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return s.add(types.ScalarAttributeTypeS, v.Value)
	case *types.AttributeValueMemberSS:
		return s.add(types.ScalarAttributeTypeS, v.Value...)
	case *types.AttributeValueMemberN:
		return s.add(types.ScalarAttributeTypeN, v.Value)
	case *types.AttributeValueMemberNS:
		return s.add(types.ScalarAttributeTypeN, v.Value...)
	case *types.AttributeValueMemberB:
		return s.add(types.ScalarAttributeTypeB, string(v.Value))
	case *types.AttributeValueMemberBS:
		for _, member := range v.Value {
			if !s.add(types.ScalarAttributeTypeB, string(member)) {
				return false
			}
		}
		return true
	default:
		return false
	}
}

func (s *Set) add(kind types.ScalarAttributeType, members ...string) bool {
	if s.members == nil {
		s.kind, s.members = kind, map[string]bool{}
	}
	if kind != s.kind {
		return false
	}
	for _, member := range members {
		if kind == types.ScalarAttributeTypeN {
			number, err := ParseDecimal(member)
			if err != nil {
				return false
			}
			member = number.String()
		}
		s.members[member] = true
	}
	return true
}

// Value is the set, or nil if it is empty, which DynamoDB cannot store.
func (s *Set) Value() Value {
	members := slices.Sorted(maps.Keys(s.members))
	switch {
	case len(members) == 0:
		return nil
	case s.kind == types.ScalarAttributeTypeS:
		return &types.AttributeValueMemberSS{Value: members}
	case s.kind == types.ScalarAttributeTypeN:
		return &types.AttributeValueMemberNS{Value: members}
	}
	binary := make([][]byte, len(members))
	for i, member := range members {
		binary[i] = []byte(member)
	}
	return &types.AttributeValueMemberBS{Value: binary}
}

// Compare orders two numbers, or two strings, as DynamoDB does.
func Compare(a, b Value) int { return strings.Compare(sortable(a), sortable(b)) }

// Union returns a new set with the members of two of one kind. The first may be nil.
func Union(stored, members Value) Value {
	var union Set
	if stored != nil {
		union.Add(stored)
	}
	union.Add(members)
	return union.Value()
}
