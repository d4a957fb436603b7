package sluice

import (
	"encoding/json"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// StringSet is stored as a DynamoDB set, whereas a []string is stored as a list. Repeated members are dropped. DynamoDB has
// no empty set, so an empty StringSet is stored as null. [Tx.Get] gives a StringSet when it reads a set of strings into an
// interface value.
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
