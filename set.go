package sluice

import (
	"encoding/json"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// StringSet is stored as a set, where a []string is stored as a list. [Tx.Get] gives one where it fills an interface value.
// Repeats are left out. DynamoDB has no empty set, so that is stored as null.
type StringSet []string

// MarshalDynamoDBAttributeValue makes the set.
func (s StringSet) MarshalDynamoDBAttributeValue() (types.AttributeValue, error) {
	if len(s) == 0 {
		return item.Null(), nil
	}
	return &types.AttributeValueMemberSS{Value: slices.Compact(slices.Sorted(slices.Values(s)))}, nil
}

// NumberSet is a [StringSet] for numbers.
type NumberSet []json.Number

// MarshalDynamoDBAttributeValue makes the set.
func (s NumberSet) MarshalDynamoDBAttributeValue() (types.AttributeValue, error) {
	if len(s) == 0 {
		return item.Null(), nil
	}
	members := make([]item.Value, len(s))
	for i, number := range s {
		members[i] = item.Number(number.String())
	}
	return item.SetOf(members)
}
