package pipeline_test

import (
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

func TestTypes(t *testing.T) {
	for _, test := range [][3]string{
		{"number", `" 007.50"`, `{"N":"7.5"}`},
		{"number", `null`, `{"NULL":true}`},
		{"string", `1.50`, `{"S":"1.50"}`},
		{"bool", `"TRUE"`, `{"BOOL":true}`},
		{"bool", `0`, `{"BOOL":false}`},
		{"binary", `"/wo="`, `{"B":"/wo="}`},
		{"string_set", `["b","a","b",1]`, `{"SS":["1","a","b"]}`},
		{"string_set", `"b, a,"`, `{"SS":["a","b"]}`},
		{"string_set", `"[\"a,b\"]"`, `{"SS":["a,b"]}`},
		{"number_set", `[10,"2",2.0]`, `{"NS":["2","10"]}`},
		{"number_set", `5`, `{"NS":["5"]}`},
		{"binary_set", `["AA=="]`, `{"BS":["AA=="]}`},
	} {
		Equal(t, test[0]+" of "+test[1], typed(t, "types: {v: "+test[0]+"}", `{"v":`+test[1]+`}`), `{"v":`+test[2]+`}`)
	}
	for _, test := range [][3]string{
		{"types: {v: string_set, w: number_set}", `{"id":"a","v":[],"w":""}`, `put {"id":"a"}`},
		{"types: {p.v: number}", `{"id":"a","p":{"v":"1,5"}}`, `invalid: field p.v is "1,5", and the type number needs a number such as -1234.5`},
		{
			"types: {v: number_set}",
			`{"id":"a","v":[1,"x"]}`,
			`invalid: field v is a list, and the type number_set needs a number such as -1234.5 in place of "x"`,
		},
		{"types: {v: binary}", `{"id":"a","v":"?"}`, `invalid: field v is "?", and the type binary needs base64 text`},
		{"types: {gone: bool, n: number}\nskip_when: {gone: true}", `{"gone":"true","n":"x"}`, "skipped"},
		{
			"each: es\ntypes: {es.n: number, total: number}\nset: {of: '{total}'}",
			`{"total":"2","es":[{"id":"a","n":"1"},{"id":"b"}]}`,
			`put {"id":"a","n":1,"of":2} | put {"id":"b","of":2}`,
		},
		{
			"parse: [m.inner, m]\ntypes: {m.inner.n: number}\nitem: m",
			`{"m":"{\"id\":\"a\",\"inner\":\"{\\\"n\\\":\\\"1\\\"}\"}"}`,
			`put {"id":"a","inner":{"n":1}}`,
		},
		{
			"parse: m",
			`{"id":"a","m":"{oops"}`,
			`invalid: field m is "{oops", and parse needs JSON: bad JSON at byte 1: invalid character 'o' at start of value`,
		},
		{"item: m", `{"m":"{}"}`, "invalid: field m is a string, and the pipeline's item needs an object; parse: [m] reads the JSON in it"},
	} {
		Equal(t, test[0], build(t, test[0], test[1]), test[2])
	}
}
