package format

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// unavailable stands for a large column that did not change, and that the database therefore did not log.
const unavailable = "__debezium_unavailable_value"

var (
	unavailableBase64, unavailableHex = base64.StdEncoding.EncodeToString([]byte(unavailable)), hex.EncodeToString([]byte(unavailable))
	// In an array of UUIDs, Debezium gives the name-based UUID of the placeholder's bytes.
	unavailableTexts = []string{unavailable, unavailableBase64, unavailableHex, "b68a35a7-17ad-35b3-af2a-ae46edb4545a"}
)

func isUnavailable(value item.Value) bool {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return slices.Contains(unavailableTexts, v.Value) || v.Value == `{"`+unavailable+`":"`+unavailable+`"}`
	case *types.AttributeValueMemberB:
		return bytes.Equal(v.Value, []byte(unavailable))
	case *types.AttributeValueMemberM:
		return v.Value[unavailable] != nil
	case *types.AttributeValueMemberL:
		if len(v.Value) == 1 {
			return isUnavailable(v.Value[0])
		}
		// In an array of numbers or times, Debezium spells the placeholder out, with one of its bytes in each element.
		return slices.EqualFunc(v.Value, []byte(unavailable), func(element item.Value, letter byte) bool {
			return item.Equal(element, item.Number(fmt.Sprint(letter)))
		})
	default:
		return false
	}
}
