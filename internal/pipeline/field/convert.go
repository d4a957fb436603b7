package field

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// Conversion changes a value that is not null. A nil result leaves the field out.
// Its error completes a sentence that ends in "needs", as "base64 text" does.
type Conversion func(item.Value) (item.Value, error)

// ParseJSON reads the JSON in a string. Any other value passes as it is.
func ParseJSON(value item.Value) (item.Value, error) {
	text, isText := value.(*types.AttributeValueMemberS)
	if !isText {
		return value, nil
	}
	parsed, _, err := item.Parse([]byte(text.Value))
	if err != nil {
		return nil, fmt.Errorf("JSON: %w", err)
	}
	return parsed, nil
}

// ToString gives the text of a string, a number or a boolean, and binary as base64.
func ToString(value item.Value) (item.Value, error) {
	if data, isBinary := value.(*types.AttributeValueMemberB); isBinary {
		return item.String(base64.StdEncoding.EncodeToString(data.Value)), nil
	}
	text, ok := item.ScalarText(value)
	if !ok {
		return nil, errors.New("a string, number or boolean")
	}
	return item.String(text), nil
}

// ToNumber takes a number, or its text.
func ToNumber(value item.Value) (item.Value, error) {
	text, _ := item.ScalarText(value)
	number, err := item.NumberOf(strings.TrimSpace(text))
	switch {
	case errors.Is(err, item.ErrNotNumber):
		return nil, errors.New("a number such as -1234.5")
	case err != nil:
		return nil, fmt.Errorf("a number that DynamoDB can hold: this one %w", err)
	}
	return number, nil
}

// ToBool takes true, false, yes, no, 1 or 0, in any case.
func ToBool(value item.Value) (item.Value, error) {
	text, _ := item.ScalarText(value)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "1":
		return item.Bool(true), nil
	case "false", "no", "0":
		return item.Bool(false), nil
	}
	return nil, errors.New("true or false, yes or no, or 1 or 0")
}

// ToBinary takes binary, or base64 with or without padding.
func ToBinary(value item.Value) (item.Value, error) {
	switch v := value.(type) {
	case *types.AttributeValueMemberB:
		return v, nil
	case *types.AttributeValueMemberS:
		if data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(v.Value, "=")); err == nil {
			return item.Binary(data), nil
		}
	}
	return nil, errors.New("base64 text")
}

// ToSetOf makes sets whose members pass toMember. An empty set leaves the field out, because DynamoDB cannot store one.
func ToSetOf(toMember Conversion) Conversion {
	return func(value item.Value) (item.Value, error) {
		elements, err := elementsOf(value)
		if err != nil || len(elements) == 0 {
			return nil, err
		}
		members := make([]item.Value, len(elements))
		for i, element := range elements {
			members[i], err = toMember(element)
			if err != nil {
				return nil, fmt.Errorf("%w in place of %s", err, Quote(element))
			}
		}
		return item.SetOf(members)
	}
}

// elementsOf takes a list or a set apart. Text, as in a spreadsheet's cell, is a JSON array or has commas between its elements.
func elementsOf(value item.Value) (elements []item.Value, err error) {
	text := strings.TrimSpace(item.Text(value))
	switch {
	case strings.HasPrefix(text, "["):
		value, err = ParseJSON(value)
		if err != nil {
			return nil, err
		}
	case len(text) > item.MaxBytes:
		return nil, errors.New("text of up to 400 KB")
	case text != "" || IsBlank(value):
		for element := range strings.SplitSeq(text, ",") {
			element = strings.TrimSpace(element)
			if element != "" {
				elements = append(elements, item.String(element))
			}
		}
		return elements, nil
	}
	return OneOrMany(value), nil
}

// OneOrMany returns the elements of a list or a set, or else the value alone.
func OneOrMany(value item.Value) []item.Value {
	if list, ok := value.(*types.AttributeValueMemberL); ok {
		return list.Value
	}
	if members := item.Members(value); members != nil {
		return members
	}
	return []item.Value{value}
}

// IsBlank reports whether a value is missing, null or blank text.
func IsBlank(value item.Value) bool {
	text, isScalar := item.ScalarText(value)
	return value == nil || item.IsNull(value) || isScalar && strings.TrimSpace(text) == ""
}
