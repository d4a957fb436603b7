package pipeline_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

const orders = `
routes:
  - when: {type: [placed, changed]}
    writes:
      - set: &order {id: "ORDER#{n}"}
        omit: [type, pay.card]
      - table: ${env:STAGE}-totals
        write: update
        set: {id: "DAY#{at | date}"}
        add: {orders: 1, revenue: "{pay.total}"}
  - when: {type: shipped}
    writes: [{write: merge, if: exists, set: *order, pick: [carrier, to.city, absent]}]
  - when: {type: cancelled}
    writes: [{write: delete, set: {<<: *order}}]
  - when: {type: ping}
    writes: []
`

func TestRoutes(t *testing.T) {
	t.Setenv("STAGE", "dev")
	for _, test := range []struct{ payload, want string }{
		{
			`{"type":"placed","n":1,"at":"2026-03-01","pay":{"card":"4111","total":2.50}}`,
			`put {"at":"2026-03-01","id":"ORDER#1","n":1,"pay":{"total":2.50}}; ` +
				`update dev-totals {"id":"DAY#2026-03-01"} add {"orders":1,"revenue":2.50}`,
		},
		{
			`{"type":"shipped","n":1,"carrier":"x","to":{"city":"Oslo","street":"y"}}`,
			`merge if exists {"carrier":"x","id":"ORDER#1","to":{"city":"Oslo"}}`,
		},
		{`{"type":"cancelled","n":1}`, `delete {"id":"ORDER#1"}`},
		{`{"type":"ping"}`, "skipped"},
		{`{"type":"placed","n":1}`, "invalid: in table dev-totals, field at is missing, and set.id needs it"},
		{`{"type":"other"}`, "invalid: no route matches the document; unmatched: skip lets such documents pass"},
	} {
		Equal(t, test.payload, build(t, orders, test.payload), test.want)
	}
	Equal(t, "unmatched", build(t, orders+"unmatched: skip", `{"type":"other"}`), "skipped")
	traits := Pipeline(t, orders).Traits()
	got := fmt.Sprint(traits.Tables, traits.Puts, traits.Merges, traits.Deletes, traits.Updates, traits.Spreads)
	Equal(t, "traits", got, "[dev-totals] true true true true false")
	t.Setenv("STAGE", "live")
	Equal(t, "the hash in another stage", Pipeline(t, orders).Traits().Version, traits.Version)
}

func TestWrites(t *testing.T) {
	const counter = "write: update\nset: {id: '{k}', note: '{note}'}\n" +
		"add: {n: '{n}'}\nmax: {hi: '{v}'}\nmin: {lo: '{v}'}\nunion: {seen: '{by}'}"
	for _, test := range [][3]string{
		{
			"routes: [{when: {a: 1}, writes: [{set: {id: first}}]}, {writes: [{set: {id: rest}}]}]",
			`{"a":1}{"a":2}`,
			`put {"a":1,"id":"first"} | put {"a":2,"id":"rest"}`,
		},
		{
			"routes: [{writes: [{omit: [a.b]}, {set: {id: other}}]}]",
			`{"id":"x","a":{"b":1}}`,
			`put {"a":{},"id":"x"}; put {"a":{"b":1},"id":"other"}`,
		},
		{
			"version: v\nroutes: [{writes: [{pick: id}, {write: update, set: {id: all}, add: {n: 1}}]}]",
			`{"id":"x","v":2}`,
			`put v2 {"id":"x"}; update {"id":"all"} add {"n":1}`,
		},
		{"write: delete", `{"id":"x","a":1}`, `delete {"id":"x"}`},
		{"item: d\npick: [id]", `{"d":{"id":"x","a":1}}`, `put {"id":"x"}`},
		{
			"each: tags\nset: {id: '{post}#{. | lower}'}\npick: [post]\nskip_when: {.: 7}",
			`{"post":1,"tags":["A",7]}`,
			`put {"id":"1#a","post":1} | skipped`,
		},
		{"each: tags\nset: {id: '{post}'}", `{"post":1,"tags":["A"]}`, "invalid: the document is a string, not a JSON object"},
		{
			"each: es\nskip_when: {kind: probe}",
			`{"kind":"probe"}{"kind":"data"}`,
			"skipped | invalid: field es is missing or not an array, and the pipeline's each needs it",
		},
		{
			counter,
			`{"k":"a","n":-1.5,"v":"b","by":["y","x"],"other":1}`,
			`update {"id":"a"} add {"n":-1.5} max {"hi":"b"} min {"lo":"b"} union {"seen":["x","y"]}`,
		},
		{counter, `{"k":"a","n":null,"note":"x"}`, `update {"id":"a","note":"x"}`},
		{counter, `{"k":"a","n":"1"}`, "invalid: field n is a string, and add needs a number"},
		{counter, `{"id":"a","n":1}`, "invalid: field k is missing, and set.id needs it"},
	} {
		Equal(t, test[0], build(t, test[0], test[1]), test[2])
	}
}

func TestMistakesInRoutesAndUpdatesFailWithTheirLine(t *testing.T) {
	const update = "write: update\nadd: {n: 1}\n"
	for text, cause := range map[string]string{
		"routes:\n- writes:\n  - {}\n  - write: upsert":              "line 4: routes.0.writes.1.write:",
		"routes:\n- writes:\n  - sett: {}":                           `line 3: unknown field "sett"`,
		"routes:\n- when: {a: 1}":                                    "line 2: routes.0.writes: is missing",
		"routes: []":                                                 "at least one route",
		"routes:\n- writes: []\n- writes: []":                        "line 3: routes.1: is never reached",
		"routes:\n- when:\n  writes: []":                             "line 2: routes.0.when: has no value",
		"routes:\n- writes:\n  - version:":                           "line 3: routes.0.writes.0.version: has no value",
		"routes: [{writes: []}]\nset: {a: 1}":                        "line 2: set: cannot be at the top level of a file with routes",
		"routes: [{writes: []}]\ndelete_when: {a: 1}":                "line 2: delete_when: cannot be at the top level",
		"routes: [{writes: [" + strings.Repeat("{},", 100) + "{}]}]": "101 writes, over the limit of 100",
		"unmatched: skip":                                            "needs routes",
		"table: a b":                                                 "not a table's name",
		"table: ${env:SLUICE_UNSET}":                                 "SLUICE_UNSET is not set",
		"pick: [a]\nomit: [b]":                                       "line 2: omit: cannot go with pick",
		"omit: ['a[0].b']":                                           "nor a path through objects",
		"if: exists\nguard: false":                                   "line 1: if: cannot go",
		"add: {n: 1}":                                                "line 1: add: needs write: update",
		"write: update":                                              "needs add, max, min or union",
		"write: update\nadd: {n: 'x{n}'}":                            "line 2: add.n: needs a number",
		update + "guard: false":                                      "update cannot go with guard: false",
		update + "version: v":                                        "line 3: version: cannot go with write: update",
		update + "max: {n: 1}":                                       "line 3: max.n: is named twice",
		update + "set: {n: 1}":                                       "is named twice",
		update + "ttl: {attribute: n, after: 1d}":                    "is named twice",
		update + "omit: [a]":                                         "stores only what it names",
		update + "delete_when: {a: 1}":                               "line 3: delete_when: cannot go with write: update",
		"dedupe: {for: 1d}":                                          "needs by",
		"dedupe: {by: id, for: 1w}":                                  "dedupe.for",
		"dedupe: {by: '{{id}}'}":                                     "names no field",
	} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, cause)
	}
}

func TestDedupe(t *testing.T) {
	for _, test := range [][3]string{
		{"dedupe: {by: e.id, for: 1d12h}", `{"id":"a","e":{"id":7}}`, "7 36h0m0s <nil>"},
		{"dedupe: {by: '{from}/{n}'}", `{"id":"a","from":"x","n":1}`, "x/1 24h0m0s <nil>"},
		{`dedupe: {by: '{n | default ""}'}`, `{"id":"a"}`, " 24h0m0s <nil>"},
		{"dedupe: {by: n}", `{"id":"a","n":""}`, ` 24h0m0s field n is "", and the filter required in dedupe.by needs a value that is not blank`},
	} {
		p := Pipeline(t, test[0])
		plan := p.Plan(documents(p, test[1])[0])
		Equal(t, test[0], fmt.Sprint(plan.Identity, " ", p.Traits().DedupeFor, plan.Err), test[2])
	}
}
