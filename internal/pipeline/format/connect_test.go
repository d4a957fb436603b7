package format_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
	const nanos = `"name":"io.debezium.time.NanoTimestamp"`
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
		{decimal, `"AP//////////////////////"`, `{"N":"871122859317602466466238995025326621327.35"}`},
		{`"type":"struct"`, `{"scale":3,"value":"AQ=="}`, `{"M":{"scale":{"N":"3"},"value":{"S":"AQ=="}}}`},
		{`"name":"io.debezium.time.Date"`, `-2147472692`, `{"S":"infinity"}`},
		{`"name":"io.debezium.time.Date"`, `-2147472691`, `{"S":"-infinity"}`},
		{`"name":"io.debezium.time.Date"`, `2932897`, `{"S":"10000-01-01"}`},
		{`"name":"io.debezium.time.Timestamp"`, `-9223372036832400000`, `{"S":"-infinity"}`},
		{nanos, `9223372036854775807`, `{"S":"infinity"}`},
		{nanos, `-9223372036854775808`, `{"S":"-infinity"}`},
		{nanos, `1772357400123456789`, `{"S":"2026-03-01T09:30:00.123456789Z"}`},
		{nanos, `-4852116231933722724`, `{"S":"9999-12-31T23:59:59.999999900Z"}`},
		{nanos, `-6795364578871345152`, `{"S":"0001-01-01T00:00:00.000Z"}`},
		{`"name":"io.debezium.time.NanoTime"`, `34200123456700`, `{"S":"09:30:00.123456700"}`},
		{`"name":"io.debezium.time.MicroDuration"`, `1500000`, `{"N":"1500000"}`},
		{`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"-2"}`, `"DA=="`, `{"N":"1200"}`},
		{decimal, `"?"`, `invalid: field after.v is "?", and its schema needs a decimal in base64, with its scale`},
	} {
		Equal(t, test[0], decodedColumn(t, test[0], test[1]), test[2])
	}
}

func TestEveryTimeOfSQLServerSurvivesItsOverflow(t *testing.T) {
	const event = `{"schema":{"fields":[{"field":"after","fields":[{"field":"v","name":"io.debezium.time.NanoTimestamp"}]}]},` +
		`"payload":{"op":"c","source":{"connector":"sqlserver"},"after":{"v":%d}}}`
	for year := 1; year <= 9999; year += 97 {
		instant := time.Date(year, time.March, 1, 9, 30, 0, 123456700, time.UTC)
		message, _, err := item.Parse(fmt.Appendf(nil, event, instant.Unix()*1e9+int64(instant.Nanosecond()))) // This overflows, as in Java.
		Check(t, err)
		row := Must(format.Debezium.Decode(message))(t)
		Equal(t, "the time", item.Text(item.Fields(row.Fields)["v"]), fmt.Sprintf("%04d-03-01T09:30:00.123456700Z", year))
	}
}
