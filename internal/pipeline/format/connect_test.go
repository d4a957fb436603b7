package format_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
	. "github.com/sluice/sluice/internal/testbed"
)

// decodedColumn is, in typed JSON, what becomes of a column with the given schema and value.
func decodedColumn(t *testing.T, schema, value string) string {
	const event = `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"v",%s}]}]},` +
		`"payload":{"op":"c","after":{"v":%s}}}`
	message, _, err := item.Parse(fmt.Appendf(nil, event, schema, value))
	Check(t, err)
	row, err := format.Debezium.Decode(message)
	if err != nil {
		return "invalid: " + err.Error()
	}
	line := string(Must(item.TypedJSON(item.Fields(row.Fields)))(t))
	return strings.TrimSuffix(strings.TrimPrefix(line, `{"Item":{"v":`), "}}")
}

func TestDebeziumSchemaGivesValuesTheirMeaning(t *testing.T) {
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	for _, test := range [][3]string{
		{decimal, `"B8s="`, `{"N":"19.95"}`},
		{decimal, `"+DU="`, `{"N":"-19.95"}`},
		{decimal, `19.95`, `{"N":"19.95"}`},
		{decimal, `null`, `{"NULL":true}`},
		{decimal, `"SztMqFqGxHoJiiI//////w=="`, `{"N":"` + strings.Repeat("9", 36) + `.99"}`},
		{`"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":3,"value":"AQ=="}`, `{"N":"0.001"}`},
		{`"type":"array","items":{` + decimal + `}`, `["AQ=="]`, `{"L":[{"N":"0.01"}]}`},
		{`"type":"bytes"`, `"AAE="`, `{"B":"AAE="}`},
		{`"name":"io.debezium.time.Date"`, `20513`, `{"S":"2026-03-01"}`},
		{`"name":"io.debezium.time.Timestamp"`, `-1`, `{"S":"1969-12-31T23:59:59.999Z"}`},
		{`"name":"io.debezium.time.MicroTimestamp"`, `1772357400123456`, `{"S":"2026-03-01T09:30:00.123456Z"}`},
		{`"name":"io.debezium.time.MicroTimestamp"`, `9223372036825200000`, `{"S":"infinity"}`},
		{`"name":"io.debezium.time.MicroTime"`, `34200000000`, `{"S":"09:30:00.000"}`},
		{`"name":"io.debezium.time.MicroTime"`, `-360001000000`, `{"S":"-100:00:01.000"}`},
		{decimal, `"?"`, `invalid: field after.v is "?", and its schema needs a decimal in base64, with its scale`},
	} {
		Equal(t, test[0], decodedColumn(t, test[0], test[1]), test[2])
	}
}
