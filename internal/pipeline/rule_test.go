package pipeline_test

import (
	"testing"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestRuleTests(t *testing.T) {
	for _, test := range []struct {
		test           string
		passes, misses []string
	}{
		{"{present: true}", []string{`0`, `""`, `false`}, []string{`null`, ""}},
		{"{present: false}", []string{`null`, ""}, []string{`0`}},
		{"{starts_with: [ab, 07]}", []string{`"ab"`, `"abc"`, `"070"`}, []string{`"a"`, `"cab"`, `"AB"`, `7`, `["ab"]`, ""}},
		{"{starts_with: 49}", []string{`"4930"`}, []string{`4930`}},
		{"{above: 9}", []string{`10`, `9.0000000000000000000001`, `1e200`}, []string{`9.0`, `-10`, `-1e200`, `"10"`, `null`, ""}},
		{"{at_least: -1, below: 1e1}", []string{`-1`, `9.9`}, []string{`-1.1`, `10`}},
		{"{at_most: b}", []string{`"b"`, `"az"`}, []string{`"ba"`, `1`}},
		{"{above: '9'}", []string{`"91"`}, []string{`"10"`, `10`}},
		{"{below: 2026-03-01T09:00Z}", []string{`"2026-03-01T10:00+02:00"`, `"2026-03-01"`}, []string{`"2026-03-01T08:00-01:00"`, `5`}},
		{"[x, {present: false}, {above: 1, below: 3}]", []string{`"x"`, "", `2`}, []string{`"y"`, `3`}},
		{"'{id}'", []string{`"{id}"`}, []string{`"a"`}},
		{"{starts_with: '{id}'}", []string{`"{id}!"`}, []string{`"a"`}},
	} {
		p := Pipeline(t, "when: {v: "+test.test+"}")
		matches := func(value string) bool {
			payload := `{"id":"a"}`
			if value != "" {
				payload = `{"id":"a","v":` + value + `}`
			}
			plan := p.Plan(documents(p, payload)[0])
			Check(t, plan.Err)
			Equal(t, "unmatched", plan.Unmatched, false)
			return len(plan.Writes) > 0
		}
		for _, value := range test.passes {
			Equal(t, test.test+" of "+value, matches(value), true)
		}
		for _, value := range test.misses {
			Equal(t, test.test+" of "+value, matches(value), false)
		}
	}
}

func TestAWriteHasItsOwnWhen(t *testing.T) {
	const file = "routes: [{writes: [{when: {n: {above: 5}}, set: {id: big}}, {when: {n: {above: 0}}, set: {id: any}}]}]"
	got := build(t, file, `{"n":9}{"n":1}{"n":0}`)
	Equal(t, "writes", got, `put {"id":"big","n":9}; put {"id":"any","n":9} | put {"id":"any","n":1} | skipped`)
	p := Pipeline(t, file)
	Equal(t, "the main item", string(Must(item.JSON(p.MainItem(documents(p, `{"n":1}`)[0]).Fields))(t)), `{"id":"any","n":1}`)
}

func TestARuleSkipsTheLinesThatDoNotParse(t *testing.T) {
	const (
		file = "each: logEvents\nparse: [message]\nitem: message\nskip_when: {message: {starts_with: [START, END]}}"
		logs = `{"logEvents":[{"message":"START RequestId: 7"},{"message":"{\"id\":\"a\"}"},{"message":"END RequestId: 7"},{"message":"oops"}]}`
	)
	Contains(t, build(t, file, logs), `skipped | put {"id":"a"} | skipped | invalid: field message is "oops"`)
}

func TestMistakesInRulesFailWithTheirLine(t *testing.T) {
	for text, cause := range map[string]string{
		"when:\n  a:\n    over: 1":              "line 3: when.a.over: is not one of the tests",
		"when:\n  a: {}":                        "line 2: when.a: needs a value",
		"when:\n  a: {present: yes}":            "line 2: when.a.present: needs true or false",
		"skip_when:\n  a: {above: [1, 2]}":      "line 2: skip_when.a.above: needs one number",
		"delete_when:\n  a: {below: ~}":         "line 2: delete_when.a.below: needs one number",
		"when:\n  a:\n  - 1\n  - at_most: true": "line 4: when.a.1.at_most: needs one number",
		"when:\n  a: {starts_with: ''}":         "line 2: when.a.starts_with: needs text",
		"when:\n  a: {starts_with: []}":         "line 2: the list is empty",
		"if:\n  a: {below: {at}}":               "line 2: expected a single value; put quotes",
		"routes: [{writes: []}]\nwhen: {a: 1}":  "line 2: when: cannot be at the top level of a file with routes",
	} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, cause)
	}
}
