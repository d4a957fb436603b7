package pipeline_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestSurvey(t *testing.T) {
	const routes = "routes:\n- when: {k: a}\n  writes: [{omit: [card], set: {id: '{a}'}}]\n- when: {k: [b, 7]}\n  writes: [{set: {id: '{b}'}}]"
	const count = "format: debezium\nwrite: update\nset: {id: all}\nadd: {n: -1}\n"
	const noSchema = "documents are Debezium events with no schema"
	deleted := debeziumChange("d", 2, openRow, "")
	for _, test := range [][]string{
		{count, deleted, "line 2 of the pipeline: write is an update that was never made: only deleted rows reach it, and an update skips those"},
		{count, debeziumChange("c", 1, "", openRow) + deleted},
		{"format: debezium", `{"price":"B8s="}{"price":"AeJA"}{"day":20513}{"n":7,"status":"open"}`, "3 of 4 " + noSchema},
		{"format: debezium", `{"schema":{"type":"struct"},"payload":{"n":20513}}`},
		{"format: debezium", mongoChange("c", "", `{"n":20513}`)},
		{"", `{"id":1,"__deleted":"false"}{"id":2,"text":"__debezium_unavailable_value"}{"id":3}`, "2 of 3 documents are Debezium change events"},
		{"", dmsChange("insert", `{"id":"a"}`, ""), `add the line "format: dms"`},
		{"format: dms", dmsChange("update", `{"id":"a","s":"x"}`, `{"id":"a"}`)},
		{"format: dms\nset: {id: '{s}{id}'}", dmsChange("update", `{"id":"a","s":"x"}`, `{"id":"a"}`), "lack the old value of column s"},
		{"format: debezium\nset: {id: '{n}{id}'}", debeziumChange("d", 1, `{"id":"a","n":0}`, ""), "lack the old value of column n"},
		{"format: dms\nimmutable: s\nset: {id: '{s}{id}'}", dmsChange("update", `{"id":"a","s":"x"}`, `{"id":"a"}`)},
		{count + "on_delete: skip", deleted},
		{
			"write: update\nset: {id: score}\nmax: {best: score}\nmin: {low: '{score}'}\nunion: {tags: seen, cities: at.city}",
			`{"score":1,"at":{"city":"Oslo"}}{"score":2}`,
			`1 of 2 documents have a field at.city, but union.cities stores that word itself`,
			`2 of 2 documents have a field score, but max.best stores that word itself; for the field's value, write "{score}"`,
		},
		{count + "track: true", deleted},
		{
			"write: merge\nset:\n  h: '{ts|hour}'\n  v: '{views + 1}'\n  w: '{rare | or ts}'",
			`{"ts":1,"views":1}{"rare":1}`,
			"line 3 of the pipeline: set.h reads field ts|hour, which no document has; a filter needs a space",
			"line 4 of the pipeline: set.v reads field views + 1, which no document has; a template does no arithmetic",
		},
		{routes, `{"k":"a","a":1,"card":1}{"k":"b","b":1}`},
		{
			routes,
			`{"k":"a","a":1,"Card":1}`,
			"line 4 of the pipeline: routes.1.when matches no document",
			"line 3 of the pipeline: routes.0.writes.0.omit reads field card, which no",
		},
		{
			routes,
			`{"k":"a","a":1,"card":1}{"k":"b","b":1}{"k":"7"}`,
			`routes.1.when fails to match only because the types differ: field k is a string, "7", where the rule has a number`,
		},
		{
			"delete_when: {gone: true}",
			`{"gone":"false"}{"gone":"true"}`,
			`line 1 of the pipeline: delete_when fails to match only because the types differ: ` +
				`field gone is a string, "true", where the rule has a boolean`,
		},
		{
			"delete_when: {gone: true}\ntypes: {gone: bool, prize: number, tags: string_set}",
			`{"gone":"true","tags":[]}`,
			"types.prize reads field prize",
		},
		{
			"types: {a.b: number, '[c.d]': number}",
			`{"a.b":"1","c.d":"2"}`,
			`types.a.b reads field a.b, which no document has; a name with a dot in it goes in brackets, as in "[a.b]"`,
		},
		{"job: run\nskip_when: {a: 1}", `{"a":2}`, "skip_when matches no document", "job reads field run"},
		{
			`set: {id: "C#{c}#{d | default \"\"}", other: "C#{c}"}`,
			`{"c":""}{"c":" "}{"c":"x","d":1}`,
			"field c is blank in 2 of the keys that set.id computes, so they can collide; {c | required}",
		},
		{"item: Item\nset: {id: '{Item.id.S}'}", `{"Item":{"id":{"S":"a"}}}`, `1 of 1 documents are in DynamoDB's typed JSON`},
		{
			"",
			dynamoChange("REMOVE", 1, "") + `{"id":{"S":"a"},"n":1}{}`,
			`1 of 3 documents are in DynamoDB's typed JSON, and a value such as {"N":"3"} would be stored as a map; add the line "format: dynamodb"`,
		},
		{
			"",
			`{"payload":{"op":"c","source":{},"after":{}}}{"op":"add","source":"x","after":1}`,
			`1 of 2 documents are Debezium change events`,
		},
		{"when: {n: {above: 5}}", `{"n":6}{"n":"2"}`},
		{"when: {n: {above: 5}}", `{"n":6}{"n":"7"}`,
			`when fails to match only because the types differ: field n is a string, "7", where the rule has a number`},
		{"skip_when: {zip: {starts_with: 10}}", `{"zip":10115}`, `field zip is a number, "10115", where the rule has a string`},
		{"skip_when: {n: {present: false}}", `{"n":"false"}`, "skip_when matches no document"},
		{"when: {k: a}\nif: {at: {below: '{when}'}}", `{"k":"a"}{"k":"b","when":1}`, "line 2 of the pipeline: if.at.below reads field when"},
		{
			"routes:\n- when: {k: a}\n  writes: [{when: {n: 1}, omit: [x]}]\n- when: {k: b}\n  writes: [{when: {n: 1}}]",
			`{"k":"a"}`,
			"routes.0.writes.0.when matches no document",
			"routes.1.when matches no document",
		},
		{"format: dynamodb", `{"Item":{"id":{"S":"a"}}}`},
	} {
		p := Pipeline(t, test[0])
		survey := p.NewSurvey(func(string) []item.KeyAttribute { return table.Key })
		for _, d := range documents(p, test[1]) {
			survey.Add(d)
		}
		if got := survey.Warnings(); !slices.EqualFunc(got, test[2:], strings.Contains) {
			t.Errorf("%s on %s gave %q, want %q", test[0], test[1], got, test[2:])
		}
	}
}
