package format

import (
	"cmp"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

// decodeMongoDB reads a document that Debezium gives as text, in MongoDB's Extended JSON.
func decodeMongoDB(text item.Value, at field.Path) (item.Value, error) {
	document, err := field.ParseJSON(text)
	if err != nil {
		return nil, field.Errorf(at, "is %s, and a MongoDB document needs %w", field.Quote(text), err)
	}
	return decodeExtended(document, at)
}

// decodeExtended puts values in place of objects such as {"$oid": "…"}. Those with no DynamoDB type, such as $regex, stay objects.
func decodeExtended(value item.Value, at field.Path) (_ item.Value, err error) {
	switch v := value.(type) {
	case *types.AttributeValueMemberL:
		for i := 0; i < len(v.Value) && err == nil; i++ {
			v.Value[i], err = decodeExtended(v.Value[i], append(at, strconv.Itoa(i)))
		}
	case *types.AttributeValueMemberM:
		for _, name := range slices.Sorted(maps.Keys(v.Value)) {
			if decode := extendedTypes[name]; decode != nil {
				decoded, err := decode(v.Value[name], v.Value)
				if err != nil {
					return nil, field.Errorf(at, "has a %s of %s, which needs %w", name, field.Quote(v.Value[name]), err)
				}
				return decoded, nil
			}
			v.Value[name], err = decodeExtended(v.Value[name], append(at, name))
			if err != nil {
				break
			}
		}
	}
	return value, err
}

// extendedTypes has a decoder for each marker. It gets the marker's value, and the object around that.
var extendedTypes = map[string]func(value item.Value, around item.Item) (item.Value, error){
	"$oid": extendedText, "$uuid": extendedText, "$symbol": extendedText,
	"$numberInt": extendedNumber, "$numberLong": extendedNumber, "$numberDouble": extendedNumber, "$numberDecimal": extendedNumber,
	"$date": extendedDate, "$binary": extendedBinary,
	"$undefined": func(item.Value, item.Item) (item.Value, error) { return item.Null(), nil },
}

func extendedText(value item.Value, _ item.Item) (item.Value, error) { return field.ToString(value) }

func extendedNumber(value item.Value, _ item.Item) (item.Value, error) {
	text, _ := item.ScalarText(value)
	if slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, text) {
		return item.String(text), nil
	}
	return field.ToNumber(value)
}

// extendedDate takes epoch milliseconds, bare or as a $numberLong, or ISO 8601.
func extendedDate(value item.Value, _ item.Item) (item.Value, error) {
	text, _ := item.ScalarText(cmp.Or(item.Fields(value)["$numberLong"], value))
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		return item.String(timestamp.ISO(time.UnixMilli(millis).UTC())), nil
	}
	if instant, isTime := item.ParseTimestamp(text); isTime {
		return item.String(timestamp.ISO(instant)), nil
	}
	return nil, errors.New("epoch milliseconds, or ISO 8601")
}

// extendedBinary takes both {"$binary": "…", "$type": "00"} and {"$binary": {"base64": "…", "subType": "00"}}.
func extendedBinary(value item.Value, around item.Item) (item.Value, error) {
	const uuidSubtype = "\x04"
	decoded, err := field.ToBinary(cmp.Or(item.Fields(value)["base64"], value))
	subtype, _ := hex.DecodeString(item.Text(cmp.Or(item.Fields(value)["subType"], around["$type"])))
	if data, isBinary := decoded.(*types.AttributeValueMemberB); isBinary && string(subtype) == uuidSubtype {
		if id, err := uuid.FromBytes(data.Value); err == nil {
			return item.String(id.String()), nil
		}
	}
	return decoded, err
}
