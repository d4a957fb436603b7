package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

const connectData, debeziumTime = "org.apache.kafka.connect.data.", "io.debezium.time."

// logicalTimes are the types that count units since 1970 or since midnight.
var logicalTimes = map[string]struct {
	unit   time.Duration
	format func(time.Time) string
}{
	connectData + "Date":            {24 * time.Hour, formatDate},
	debeziumTime + "Date":           {24 * time.Hour, formatDate},
	connectData + "Timestamp":       {time.Millisecond, timestamp.ISO},
	debeziumTime + "Timestamp":      {time.Millisecond, timestamp.ISO},
	debeziumTime + "MicroTimestamp": {time.Microsecond, timestamp.ISO},
	debeziumTime + "NanoTimestamp":  {time.Nanosecond, timestamp.ISO},
	connectData + "Time":            {time.Millisecond, formatClock},
	debeziumTime + "Time":           {time.Millisecond, formatClock},
	debeziumTime + "MicroTime":      {time.Microsecond, formatClock},
	debeziumTime + "NanoTime":       {time.Nanosecond, formatClock},
}

// decodeConnect gives a value the meaning that its Kafka Connect schema says, in place. A nil schema says nothing.
func decodeConnect(value, schema item.Value, at field.Path) (_ item.Value, err error) {
	if item.Fields(schema) == nil || item.IsNull(value) || isUnavailable(value) {
		return value, nil
	}
	described := item.Fields(schema)
	name := item.Text(described["name"])
	var decoded item.Value
	switch logical, isTime := logicalTimes[name]; {
	case isTime:
		decoded, err = decodeTime(value, logical.unit, logical.format)
	case name == connectData+"Decimal":
		decoded, err = decodeDecimal(value, field.Path{"parameters", "scale"}.Find(schema))
	case name == "io.debezium.data.VariableScaleDecimal":
		decoded, err = decodeDecimal(item.Fields(value)["value"], item.Fields(value)["scale"])
	case item.Text(described["type"]) == "bytes":
		decoded, err = field.ToBinary(value)
	default:
		return value, decodeChildren(value, schema, at)
	}
	if err != nil {
		return nil, field.Errorf(at, "is %s, and its schema needs %w", field.Quote(value), err)
	}
	return decoded, nil
}

func decodeChildren(value, schema item.Value, at field.Path) (err error) {
	described := item.Fields(schema)
	switch v := value.(type) {
	case *types.AttributeValueMemberL:
		for i, element := range v.Value {
			v.Value[i], err = decodeConnect(element, described["items"], append(at, strconv.Itoa(i)))
			if err != nil {
				return err
			}
		}
	case *types.AttributeValueMemberM:
		fields := fieldSchemas(schema)
		for _, name := range slices.Sorted(maps.Keys(v.Value)) {
			memberSchema := cmp.Or(fields[name], described["values"])
			v.Value[name], err = decodeConnect(v.Value[name], memberSchema, append(at, name))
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
	const longest = 128
	if _, isNumber := value.(*types.AttributeValueMemberN); isNumber { // The converter's decimal.format is NUMERIC.
		return value, nil
	}
	scaleText, _ := item.ScalarText(scale)
	places, badScale := strconv.ParseInt(scaleText, 10, 32)
	encoded, _ := field.ToBinary(value)
	data, _ := encoded.(*types.AttributeValueMemberB)
	if badScale != nil || data == nil || len(data.Value) == 0 || len(data.Value) > longest {
		return nil, errors.New("a decimal in base64, with its scale")
	}
	unscaled := new(big.Int).SetBytes(data.Value)
	if data.Value[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(data.Value))))
	}
	return field.ToNumber(item.String(fmt.Sprintf("%de%d", unscaled, -places)))
}

func decodeTime(value item.Value, unit time.Duration, format func(time.Time) string) (item.Value, error) {
	const yearOne, yearTenThousand = -62135596800, 253402300800
	text, _ := item.ScalarText(value)
	units, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, errors.New("a time as a whole number")
	}
	nanos := new(big.Int).Mul(big.NewInt(units), big.NewInt(int64(unit)))
	switch seconds, rest := nanos.DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int)); {
	case seconds.Cmp(big.NewInt(yearTenThousand)) >= 0: // as PostgreSQL writes it
		return item.String("infinity"), nil
	case seconds.Cmp(big.NewInt(yearOne)) < 0:
		return item.String("-infinity"), nil
	default:
		return item.String(format(time.Unix(seconds.Int64(), rest.Int64()).UTC())), nil
	}
}

func formatDate(instant time.Time) string { return instant.Format(time.DateOnly) }

// formatClock writes a time of day, which may go past 24 hours and below zero, as MySQL's TIME does.
func formatClock(instant time.Time) string {
	midnight, sign := time.Unix(0, 0).UTC(), ""
	elapsed := instant.Sub(midnight)
	if elapsed < 0 {
		sign = "-"
	}
	instant = midnight.Add(elapsed.Abs())
	return fmt.Sprintf("%s%02d%s", sign, elapsed.Abs()/time.Hour, instant.Format(timestamp.ClockLayout(instant))[len("15"):])
}
