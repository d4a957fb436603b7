package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/cockroachdb/apd/v3"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

const connectData = "org.apache.kafka.connect.data."

// connect decodes the values of one event.
type connect struct{ fromSQLServer bool }

// decode gives a value the meaning that its Kafka Connect schema says, in place. The schema may be nil.
func (c connect) decode(value, schema item.Value, at field.Path) (_ item.Value, err error) {
	if item.IsNull(value) || isUnavailable(value) {
		return value, nil
	}
	described := item.Fields(schema)
	name := item.Text(described["name"])
	var decoded item.Value
	switch logical, isTime := logicalTimes[name]; {
	case isTime:
		decoded, err = c.decodeTime(value, logical.unit, logical.format)
	case name == connectData+"Decimal":
		decoded, err = decodeDecimal(value, field.Path{"parameters", "scale"}.Find(schema))
	case name == "io.debezium.data.VariableScaleDecimal", described == nil && hasOwnScale(item.Fields(value)):
		decoded, err = decodeDecimal(item.Fields(value)["value"], item.Fields(value)["scale"])
	case item.Text(described["type"]) == "bytes":
		decoded, err = field.ToBinary(value)
	default:
		return value, c.decodeChildren(value, schema, at)
	}
	if err != nil {
		return nil, field.Errorf(at, "is %s, and its schema needs %w", field.Quote(value), err)
	}
	return decoded, nil
}

// hasOwnScale recognises a VariableScaleDecimal, which is the one type that can be read without its schema.
func hasOwnScale(fields item.Item) bool {
	_, hasScale := fields["scale"].(*types.AttributeValueMemberN)
	return len(fields) == 2 && hasScale && base64Text.MatchString(item.Text(fields["value"]))
}

func (c connect) decodeChildren(value, schema item.Value, at field.Path) (err error) {
	described := item.Fields(schema)
	switch v := value.(type) {
	case *types.AttributeValueMemberL:
		for i, element := range v.Value {
			v.Value[i], err = c.decode(element, described["items"], append(at, strconv.Itoa(i)))
			if err != nil {
				return err
			}
		}
	case *types.AttributeValueMemberM:
		fields := fieldSchemas(schema)
		for _, name := range slices.Sorted(maps.Keys(v.Value)) {
			memberSchema := cmp.Or(fields[name], described["values"])
			v.Value[name], err = c.decode(v.Value[name], memberSchema, append(at, name))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// fieldSchemas gives the schemas of a struct's fields by their names.
func fieldSchemas(schema item.Value) item.Item {
	byName := item.Item{}
	for _, member := range field.OneOrMany(item.Fields(schema)["fields"]) {
		byName[item.Text(item.Fields(member)["field"])] = member
	}
	return byName
}

// decodeDecimal reads a big-endian integer in two's complement, divided by ten to the scale.
func decodeDecimal(value, scale item.Value) (item.Value, error) {
	const longest, mostPlaces = 1024, 2048
	if _, isNumber := value.(*types.AttributeValueMemberN); isNumber { // The converter's decimal.format is NUMERIC.
		return value, nil
	}
	scaleText, _ := item.ScalarText(scale)
	places, badScale := strconv.ParseInt(scaleText, 10, 32)
	encoded, _ := field.ToBinary(value)
	data, _ := encoded.(*types.AttributeValueMemberB)
	if badScale != nil || max(places, -places) > mostPlaces || data == nil || len(data.Value) == 0 || len(data.Value) > longest {
		return nil, errors.New("a decimal in base64, with its scale")
	}
	unscaled := new(big.Int).SetBytes(data.Value)
	if data.Value[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(data.Value))))
	}
	text := fmt.Sprintf("%de%d", unscaled, -places)
	if number, err := item.NumberOf(text); err == nil {
		return number, nil
	}
	// DynamoDB cannot hold it. The engine refuses it only if it is stored, so the pipeline can still omit it or make it text.
	wide, _, err := apd.NewFromString(text)
	if err != nil {
		return nil, err
	}
	return item.Number(wide.Text('f')), nil
}
