package format

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// Guess names the format that a message seems to be in, or JSON if it looks like no other. It may change the message.
func Guess(message item.Value) Format {
	event := item.Fields(cmp.Or(item.Fields(message)["payload"], message))
	isWhole := isChangeEvent(event) && len(item.Text(event["op"])) == 1 && event["source"] != nil
	if isWhole || event["__deleted"] != nil || slices.ContainsFunc(slices.Collect(maps.Values(event)), isUnavailable) {
		return Debezium
	}
	if isDMSRecord(message) {
		return DMS
	}
	if r, err := DynamoDB.Decode(message); err == nil && len(item.Fields(r.Fields)) > 0 {
		return DynamoDB
	}
	return JSON
}

var (
	base64Text = regexp.MustCompile(`^(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}$`)
	plainText  = regexp.MustCompile(`^(?:[A-Z]?[a-z]+|[A-Z]+|[0-9]+)$`)
	// Days since 1970 have four digits from 1972 on.
	countOfTime = regexp.MustCompile(`^-?[0-9]{4,}$`)
)

// MayBeEncoded reports whether a Debezium event has no schema, and a column that looks like a decimal in base64 or like a date.
func (r Row) MayBeEncoded() bool {
	return r.lacksSchema && slices.ContainsFunc(slices.Collect(maps.Values(item.Fields(r.Fields))), func(value item.Value) bool {
		if number, isNumber := value.(*types.AttributeValueMemberN); isNumber {
			return countOfTime.MatchString(number.Value)
		}
		return base64Text.MatchString(item.Text(value)) && !plainText.MatchString(item.Text(value))
	})
}
