package pipeline_test

import (
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

func TestExpiry(t *testing.T) {
	for _, test := range [][3]string{
		{"after: 30d", `1900000000`, `"e":1902592000`},
		{"after: 1.5d", `"1900000000.75"`, `"e":1900129600`},
		{"unit: ms", `1900000000999`, `"e":1900000000`},
		{"unit: ms", `"20300317"`, `"e":1899936000`},
		{"unit: s", `"2030-03-17T17:46"`, `"e":1899999960`},
		{"unit: ms", `1900000000`, `invalid: field e is "1900000000", which is an epoch time in s, ` +
			"and the ttl's unit is ms; give the ttl unit: s"},
		{"unit: ns", `1900000000000000`, "an epoch time in us, and the ttl's unit is ns"},
		{"unit: s", `1900000000000`, "an epoch time in ms, and the ttl's unit is s"},
		{"unit: s", `null`, "with optional: true"},
		{"unit: s", `-1`, "invalid: field e is neither"},
		{"optional: true", `"soon"`, "invalid: field e is neither"},
		{"optional: true, after: 1h", `null`, `put {"id":"a"}`},
		{"optional: true, after: 1h", `0`, `put {"id":"a"}`},
		{"optional: true", `""`, `put {"id":"a"}`},
	} {
		Contains(t, build(t, "ttl: {attribute: e, from: e, "+test[0]+"}", `{"id":"a","e":`+test[1]+`}`), test[2])
	}
	const optional = "ttl: {attribute: e, from: at, optional: true}\npick: id\n"
	Equal(t, "a put", build(t, optional, `{"id":"a"}`), `put {"id":"a"}`)
	Equal(t, "merges", build(t, optional+"write: merge", `{"id":"a"}{"id":"a","at":0}`), `merge {"id":"a"} | merge {"e":null,"id":"a"}`)
}
