package item

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// Sign is -1 or 1 for a number below or above zero. It is 0 for any other value, and for nil.
func Sign(value Value) int {
	if _, isNumber := value.(*types.AttributeValueMemberN); !isNumber {
		return 0
	}
	return Compare(value, Number("0"))
}

// Negated leaves what is not a number as it is.
func Negated(value Value) Value {
	number, isNumber := value.(*types.AttributeValueMemberN)
	if !isNumber {
		return value
	}
	if decimal, err := ParseDecimal(number.Value); err == nil && decimal == (Decimal{}) {
		return value
	}
	if positive, wasNegative := strings.CutPrefix(number.Value, "-"); wasNegative {
		return Number(positive)
	}
	return Number("-" + strings.TrimPrefix(number.Value, "+"))
}
