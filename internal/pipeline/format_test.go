package pipeline_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

// typed is the first write of a payload, in typed JSON.
func typed(t *testing.T, file, payload string) string {
	p := Pipeline(t, file)
	plan := p.Plan(documents(p, payload)[0])
	if plan.Err != nil {
		return "invalid: " + plan.Err.Error()
	}
	return strings.TrimSuffix(strings.TrimPrefix(string(Must(item.TypedJSON(plan.Writes[0].Fields))(t)), `{"Item":`), "}")
}

func dynamoChange(name string, at int64, images string) string {
	const change = `{"eventName":%q,"tableName":"old","dynamodb":{"ApproximateCreationDateTime":%d,"Keys":{"k":{"S":"a"}}%s}}`
	return fmt.Sprintf(change, name, at, images)
}

func TestDynamoDBFormat(t *testing.T) {
	const (
		everyType = `{"b":{"B":"AAE="},"bs":{"BS":["/w=="]},"m":{"M":{"l":{"L":[{"NULL":true}]}}},` +
			`"n":{"N":"3"},"ns":{"NS":["1"]},"ss":{"SS":["x","y"]}}`
		rekeyed = "format: dynamodb\nset: {id: '{k}#{n | pad 2}'}\nskip_when: {n: 0}"
	)
	image := func(name string, n int) string { return fmt.Sprintf(`,%q:{"k":{"S":"a"},"n":{"N":"%d"}}`, name, n) }
	Equal(t, "an export's line", typed(t, "format: dynamodb", `{"Item":`+everyType+`}`), everyType)
	Equal(t, "a bare item", typed(t, "format: dynamodb", everyType), everyType)
	twice := strings.NewReplacer("AAE=", "QUFFPQ==", "/w==", "L3c9PQ==").Replace(everyType)
	Equal(t, "a change on Kinesis", typed(t, "format: dynamodb", dynamoChange("INSERT", 1, `,"NewImage":`+twice)), everyType)
	for _, test := range [][3]string{
		{rekeyed, `{"Item":{"k":{"S":"a"},"n":{"N":"1"},"_sluiceAt":{"S":"x"}}}`, `put v0 {"id":"a#01","k":"a","n":1}`},
		{rekeyed, dynamoChange("INSERT", 1772357400123, image("NewImage", 1)), `put v1772357400123 {"id":"a#01","k":"a","n":1}`},
		{
			rekeyed,
			dynamoChange("MODIFY", 1772357400123456, image("NewImage", 1)+image("OldImage", 1)),
			`put v1772357400123.456 {"id":"a#01","k":"a","n":1}`,
		},
		{
			rekeyed,
			dynamoChange("MODIFY", 1772357400123, image("NewImage", 2)+image("OldImage", 1)),
			`delete v1772357400123 {"id":"a#01"}; put v1772357400123 {"id":"a#02","k":"a","n":2}`,
		},
		{rekeyed, dynamoChange("MODIFY", 1772357400123, image("NewImage", 0)+image("OldImage", 1)), `delete v1772357400123 {"id":"a#01"}`},
		{
			rekeyed,
			dynamoChange("MODIFY", 1772357400123, image("NewImage", 1)+image("OldImage", 0)),
			`put v1772357400123 {"id":"a#01","k":"a","n":1}`,
		},
		{rekeyed, dynamoChange("REMOVE", 1772357400123, image("OldImage", 1)), `delete v1772357400123 {"id":"a#01"}`},
		{
			rekeyed,
			`{"Metadata":{"WriteTimestampMicros":{"N":"1772357400123456"}},"Keys":{"k":{"S":"a"}}` + image("OldImage", 1) + `}`,
			`delete v1772357400123.456 {"id":"a#01"}`,
		},
		{"format: dynamodb\nset: {id: '{tableName}#{k}'}", dynamoChange("REMOVE", 1772357400123, ""), `delete v1772357400123 {"id":"old#a"}`},
		{
			"format: dynamodb\npick: n\ntypes: {n: string}\nset: {id: 'B#{k | string}#{n | upper}'}",
			strings.ReplaceAll(dynamoChange("MODIFY", 1, image("NewImage", 2)+image("OldImage", 1)), `{"S":"a"}`, `{"B":"QUFFPQ=="}`),
			`delete v1000 {"id":"B#AAE=#1"}; put v1000 {"id":"B#AAE=#2","n":"2"}`,
		},
		{"format: dynamodb\nguard: false\nitem: Item", `{"Item":{"id":{"S":"a"}}}`, `put {"id":"a"}`},
		{rekeyed, dynamoChange("INSERT", 1, ""), "invalid: the change record has no NewImage: its stream must carry new images"},
		{rekeyed, `{"k":"a"}`, `invalid: field k is not in DynamoDB's typed JSON, such as {"S":"text"} or {"N":"1"}`},
	} {
		Equal(t, test[1], build(t, test[0], test[1]), test[2])
	}
}

func TestDebeziumFormat(t *testing.T) {
	const file = "format: debezium"
	event := func(op, before, after string) string {
		return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"table":"t","lsn":9}}`, op, before, after)
	}
	const placeholder = "__debezium_unavailable_value"
	encoded := base64.StdEncoding.EncodeToString([]byte(placeholder))
	toasted := `{"id":"a","n":1,"text":"` + placeholder + `","blob":"` + encoded + `","texts":["` + placeholder + `"],` +
		`"ints":` + strings.ReplaceAll(fmt.Sprintf("%d", []byte(placeholder)), " ", ",") + `}`
	for _, test := range [][3]string{
		{file, event("c", "null", `{"id":"a"}`) + event("r", "null", `{"id":"b"}`), `put {"id":"a"} | put {"id":"b"}`},
		{file, `{"schema":null,"payload":` + event("u", `{"id":"a","n":1}`, `{"id":"a","n":null}`) + `}`, `put {"id":"a","n":null}`},
		{
			file + "\nset: {id: '{source.table}#{id}', x: '{x}'}\nversion: source.lsn",
			event("d", `{"id":"a"}`, "null") + "\nnull",
			`delete v9 {"id":"t#a"} | skipped`,
		},
		{file, "null", "skipped"},
		{file, "", "skipped"},
		{file, `{"schema":null,"payload":null}`, "skipped"},
		{file, `{"ts_ms":1}`, "skipped"},
		{file, `{"source":{},"ddl":"DROP TABLE t"}`, "skipped"},
		{file, `{"status":"END","id":"571:53195832"}`, "skipped"},
		{file, `{"op":"m","message":{}}`, "skipped"},
		{file, event("u", "null", toasted), `merge {"id":"a","n":1}`},
		{file, event("u", `{"id":"a","text":"long"}`, `{"id":"a","text":"`+placeholder+`"}`), `put {"id":"a","text":"long"}`},
		{file + "\nskip_when: {op: t}", event("t", "null", "null"), "skipped"},
		{file + "\nwrite: update\nset: {id: all}\nadd: {rows: 1}", event("d", `{"id":"a"}`, "null"), "skipped"},
	} {
		Equal(t, test[1], build(t, test[0], test[1]), test[2])
	}
	Contains(t, build(t, file, event("t", "null", "null")), "invalid: the source table was truncated")
	Contains(t, build(t, file, event("d", "null", "null")), "invalid: field before is null")
	Contains(t, build(t, file, event("x", "null", "null")), `invalid: field op is "x"`)
	Contains(t, build(t, file+"\nversion: source.lsn", event("u", "null", toasted)), "invalid: ", "REPLICA IDENTITY")
}

// FuzzFormats wants no panic, and no placeholder in what is stored, whatever a message contains.
func FuzzFormats(f *testing.F) {
	for _, seed := range []string{
		dynamoChange("MODIFY", 1772357400123, `,"NewImage":{"id":{"B":"QUFFPQ=="},"n":{"N":"1"}},"OldImage":{"id":{"S":"a"},"m":{"S":"[1]"}}`),
		`{"Item":{"id":{"SS":["a"]}}}`,
		dmsChange("update", `{"id":"b","s":"x"}`, `{"id":"a"}`),
		`{"id":1,"__deleted":"false","__op":"u","x":"__debezium_unavailable_value"}`,
		mongoChange("u", `{"_id":{"$oid":"a"}}`, `{"n":{"$numberLong":"1"},"m":[{"$date":1},{"$binary":"AA==","$type":"04"}]}`),
		`{"schema":{"fields":[{"field":"after","fields":[{"field":"n","name":"io.debezium.data.VariableScaleDecimal"},` +
			`{"field":"t","name":"io.debezium.time.MicroTime"}]}]},` +
			`"payload":{"op":"u","before":{"id":1},"after":{"id":1,"n":{"scale":1,"value":"AQ=="},"t":1,"x":"__debezium_unavailable_value"}}}`,
	} {
		f.Add(seed)
	}
	const rest = "\nparse: m\ntypes: {m: number_set, n: string}\nset: {at: '{n | default 0 | iso}'}\nomit: [a.b]"
	dynamodb, debezium := Pipeline(f, "format: dynamodb"+rest), Pipeline(f, "format: debezium\nskip_when: {s: x}"+rest)
	dms := Pipeline(f, "format: dms\nwhen: {data.s: x}"+rest)
	f.Fuzz(func(t *testing.T, payload string) {
		for _, d := range documents(dynamodb, payload) {
			plan := debezium.Plan(d)
			for _, err := range []error{plan.Err, dynamodb.Plan(d).Err, dms.Plan(d).Err} {
				if err != nil && strings.HasPrefix(err.Error(), "panic: ") {
					t.Fatal(err)
				}
			}
			for _, w := range plan.Writes {
				for name, value := range w.Fields {
					if item.Text(value) == "__debezium_unavailable_value" {
						t.Fatalf("field %s holds the placeholder", name)
					}
				}
			}
		}
	})
}
