package pipeline_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

func dmsChange(operation, data, image string) string {
	if image != "" {
		image = `"before-image":` + image + ","
	}
	return fmt.Sprintf(`{"data":%s,%s"metadata":{"record-type":"data","operation":%q,"table-name":"t"}}`, data, image, operation)
}

func dmsControl(operation string) string {
	return fmt.Sprintf(`{"control":{},"metadata":{"record-type":"control","operation":%q}}`, operation)
}

func mongoChange(op, before, after string) string {
	text := func(document string) string {
		if document == "" {
			return "null"
		}
		return fmt.Sprintf("%q", document)
	}
	return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"connector":"mongodb","collection":"c"}}`, op, text(before), text(after))
}

// wantOutcomes takes a file, a record, and then its writes, or some parts of its refusal.
func wantOutcomes(t *testing.T, tests [][]string) {
	t.Helper()
	for _, test := range tests {
		if got := build(t, test[0], test[1]); strings.HasPrefix(got, "invalid: ") && test[2] == "invalid" {
			Contains(t, got, test[3:]...)
		} else {
			Equal(t, test[0]+" on "+test[1], got, test[2])
		}
	}
}

func TestDMSFormat(t *testing.T) {
	const file, tracked = "format: dms", "format: dms\nwrite: update\ntrack: true\nset: {id: '{s}'}\nadd: {n: 1}"
	placed := func(change string) string {
		return strings.Replace(change, `"table-name"`, `"transaction-record-id":1,"table-name"`, 1)
	}
	wantOutcomes(t, [][]string{
		{file, dmsChange("load", `{"id":"a"}`, "") + dmsChange("insert", `{"id":"b"}`, ""), `put {"id":"a"} | put {"id":"b"}`},
		{file, dmsChange("update", `{"id":"a","n":1}`, ""), `put {"id":"a","n":1}`},
		{file, dmsChange("update", `{"id":"a","n":1}`, `{"id":"a"}`), `put {"id":"a","n":1}`},
		{file, dmsChange("update", `{"id":"b","n":1}`, `{"id":"a"}`), `delete {"id":"a"}; put {"id":"b","n":1}`},
		{file, strings.Replace(dmsChange("update", `{"id":"b"}`, `{"id":"a"}`), "before-image", "old", 1), `delete {"id":"a"}; put {"id":"b"}`},
		{file + "\nset: {id: '{metadata.table-name}#{id}'}", dmsChange("delete", `{"id":"a"}`, ""), `delete {"id":"t#a"}`},
		{file, dmsControl("create-table") + dmsControl("add-column"), "skipped | skipped"},
		{file, dmsControl("drop-table"), "invalid", "the source table was dropped"},
		{file, dmsControl("truncate-table"), "invalid", "the source table was truncated"},
		{file + "\nskip_when: {metadata.operation: drop-table}", dmsControl("drop-table"), "skipped"},
		{file, dmsChange("upsert", `{"id":"a"}`, ""), "invalid", `field metadata.operation is "upsert"`},
		{file, dmsChange("insert", "null", ""), "invalid", "field data is null"},
		{file, `{"id":"a"}`, "invalid", "not a record of AWS DMS"},
		{tracked, placed(dmsChange("update", `{"s":"y"}`, `{"s":"x"}`)), `update {"id":"x"} add {"n":-1}; update {"id":"y"} add {"n":1}`},
		{tracked, placed(dmsChange("delete", `{"s":"x"}`, "")), `update {"id":"x"} add {"n":-1}`},
		{tracked, dmsChange("load", `{"s":"x"}`, ""), `update {"id":"x"} add {"n":1}`},
		{tracked, dmsChange("insert", `{"s":"x"}`, ""), "invalid", "IncludeTransactionDetails"},
		{tracked, placed(dmsChange("update", `{"id":1,"s":"y"}`, `{"id":1}`)), "invalid", "lacks the column s", "ColumnFilter all"},
		{tracked, placed(dmsChange("update", `{"s":"y"}`, "")), "invalid", "no before image"},
	})
}

const placeholder = `"__debezium_unavailable_value"`

func TestFlattenedDebeziumEvents(t *testing.T) {
	const file = "format: debezium"
	wantOutcomes(t, [][]string{
		{file, `{"id":"a","n":1}`, `put {"id":"a","n":1}`},
		{file, `{"id":"a","__deleted":"false","__source_ts_ms":1,"__v":0,"text":` + placeholder + `}`, `merge {"__v":0,"id":"a"}`},
		{file, `{"id":"a","__deleted":"true"}{"id":"b","__deleted":true}`, `delete {"id":"a"} | delete {"id":"b"}`},
		{file, `{"id":"a","__op":"d"}`, `delete {"id":"a"}`},
		{file, `{"id":"a","__op":"c","text":` + placeholder + `}`, "invalid", "large column text"},
		{file + "\nset: {id: '{__table}#{source.table}#{id}'}", `{"id":"a","__table":"t"}`, `put {"id":"t#t#a"}`},
		{file, `{"id":"a","status":"END"}`, `put {"id":"a","status":"END"}`},
		{file, `{"id":"a","op":"d","before":1,"__deleted":"false"}`, `put {"before":1,"id":"a","op":"d"}`},
		{file, `{"id":"a","op":"m","payload":{}}`, `put {"id":"a","op":"m","payload":{}}`},
		{file, `{"id":"a","payload":"x"}`, `put {"id":"a","payload":"x"}`},
		{file, `{"id":"a","kg":{"scale":1,"value":"Dw=="}}`, `put {"id":"a","kg":1.5}`},
		{
			file, `{"schema":{"fields":[{"field":"day","name":"io.debezium.time.Date"}]},"payload":{"id":"a","day":1,"__deleted":"false"}}`,
			`put {"day":"1970-01-02","id":"a"}`,
		},
		{file + "\nwhen: {s: x}", `{"id":"a","s":"y"}`, "invalid", "a flattened event has no old row"},
	})
}

func TestMongoDBEvents(t *testing.T) {
	const file, id = "format: debezium\nomit: _id\nset: {id: '{_id}'}", `{"_id":{"$oid":"6f"}`
	for value, want := range map[string]string{
		`{"$numberLong":"9007199254740993"}`: "9007199254740993", `[{"a":{"$numberDecimal":"1.50"}}]`: `[{"a":1.5}]`,
		`{"$numberDouble":"NaN"}`: `"NaN"`, `{"$undefined":true}`: "null", `{"$regex":"a"}`: `{"$regex":"a"}`,
		`{"$date":1000}`: `"1970-01-01T00:00:01.000Z"`, `{"$date":{"$numberLong":"-1"}}`: `"1969-12-31T23:59:59.999Z"`,
		`{"$date":"2026-03-01T10:30:00+01:00"}`: `"2026-03-01T09:30:00.000Z"`, `{"$binary":{"base64":"AAE=","subType":"00"}}`: `"AAE="`,
		`{"$binary":"AAECAwQFBgcICQoLDA0ODw==","$type":"04"}`: `"00010203-0405-0607-0809-0a0b0c0d0e0f"`,
	} {
		Equal(t, value, build(t, file, mongoChange("c", "", id+`,"v":`+value+`}`)), `put {"id":"6f","v":`+want+`}`)
	}
	wantOutcomes(t, [][]string{
		{file, mongoChange("d", id+"}", ""), `delete {"id":"6f"}`},
		{file, mongoChange("d", "", ""), "invalid", "MongoDB", "change_streams_update_full_with_pre_image"},
		{file, mongoChange("u", "", ""), "invalid", "MongoDB", "change_streams_update_full"},
		{file, mongoChange("c", "", id+`,"v":{"$date":"soon"}}`), "invalid", `field after.v has a $date of "soon"`},
		{file, mongoChange("c", "", "{"), "invalid", "a MongoDB document needs JSON"},
		{file + "\nwhen: {s: x}", mongoChange("u", id+`,"s":"x"}`, id+"}"), `delete {"id":"6f"}`},
		{file + "\nwhen: {s: x}", mongoChange("u", id+"}", id+`,"s":"y"}`), "skipped"},
		{file + "\nwhen: {s: x}", mongoChange("u", "", id+"}"), "invalid", "changeStreamPreAndPostImages"},
	})
}

func TestAnOldRowThatIsNotWholeIsNeverGuessedAt(t *testing.T) {
	const (
		file, active = "format: debezium\n", "format: debezium\nwhen: {s: x}\n"
		twoRoutes    = file + "routes: [{when: {s: x}, writes: [{set: {id: '%s{id}'}}]}, {writes: [{set: {id: '{id}'}}]}]"
		x, y, large  = `{"id":"a","s":"x"}`, `{"id":"a","s":"y"}`, `{"id":"a","s":"x","text":` + placeholder + `}`
		full         = "REPLICA IDENTITY to FULL"
	)
	event := func(op, before, after string) string {
		return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"table":"t"}}`, op, cmp.Or(before, "null"), cmp.Or(after, "null"))
	}
	wantOutcomes(t, [][]string{
		{active, event("u", x, y), `delete {"id":"a"}`},
		{file + "when: {after.s: x}", event("u", x, y), `delete {"id":"a"}`},
		{active + "version: v", event("u", `{"id":"a","s":"x","v":1}`, `{"id":"a","s":"y","v":2}`), `delete v2 {"id":"a"}`},
		{active + "write: merge", event("u", x, y), `delete {"id":"a"}`},
		{active, event("u", "", x), "put " + x},
		{active, event("c", "", y), "skipped"},
		{active, event("u", `{"s":"x","v":1}`, `{"s":"y","v":1}`), "skipped"},
		{active, event("u", "", y), "invalid", "the old value of column s", full, "immutable: [s]"},
		{active, event("u", `{"id":"a","s":null}`, y), "invalid", full},
		{active + "immutable: s", event("u", "", y), "skipped"},
		{active + "on_delete: skip", event("u", "", y), "skipped"},
		{file + "when: {source.table: other, s: x}", event("u", "", y), "skipped"},
		{file + "skip_when: {s: y}", event("u", "", y), "invalid", full},
		{fmt.Sprintf(twoRoutes, ""), event("u", "", y), "put " + y},
		{fmt.Sprintf(twoRoutes, "X"), event("u", "", y), "invalid", full},
		{active, event("d", `{"id":"a","s":""}`, ""), "invalid", full},
		{active, event("d", `{"id":"a"}`, ""), "invalid", full},
		{active + "set: {id: '{t}#{n}'}", event("d", `{"t":"t","n":1,"s":null}`, ""), "invalid", full},
		{active + "set: {id: '{t}#{n}'}", event("d", `{"t":"t","n":1,"s":null,"v":1}`, ""), "skipped"},
		{active + "write: merge\nif: exists", event("u", x, y), "skipped"},
		{active + "once: {a: 1}", event("u", x, x), "put " + x},
		{active, event("d", y, ""), "skipped"},
		{file + "skip_when: {s: y}", event("d", `{"id":"a","s":null}`, ""), `delete {"id":"a"}`},
		{file + "routes: [{when: {s: x}, writes: [{}]}]", event("d", `{"id":"a","s":null}`, ""), "invalid", full},
		{file + "set: {id: '{s}#{id}'}", event("d", `{"id":"a","s":""}`, ""), "invalid", "the deleted row lacks s", full},
		{file + "set: {id: '{id}#{line}', other: '{s}'}", event("d", `{"id":"a","line":0,"s":""}`, ""), `delete {"id":"a#0"}`},
		{"format: dms\nwhen: {s: x}", dmsChange("update", y, `{"id":"a"}`), "invalid", "ColumnFilter all"},
		{"format: dynamodb\nwhen: {n: 1}", dynamoChange("MODIFY", 1, newImage), "invalid", "NEW_AND_OLD_IMAGES"},

		{file, event("c", "", large), "invalid", "large column text"},
		{file + "omit: text", event("c", "", large), "merge " + x},
		{file + "pick: id\nset: {t: '{text | default none}'}", event("r", "", large), "invalid", "large column text"},
		{active, event("u", y, large), "invalid", "enters its route", "large column text"},
		{file + "set: {id: '{s}'}", event("u", y, large), "invalid", "moves to another item", "large column text"},
		{file + "routes: [{writes: [{}, {when: {s: x}, set: {id: B}}]}]", event("u", y, large), "invalid", "enters its route"},
		{file, event("u", y, large), "merge " + x},
	})
}
