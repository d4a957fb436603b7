package pipeline_test

import (
	"testing"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestElseFailMakesAMissFail(t *testing.T) {
	for file, want := range map[string]bool{
		"if: exists":             false,
		"if: exists\nelse: skip": false,
		"if: exists\nelse: fail": true,
		"routes: [{writes: [{write: merge, if: exists, else: fail}]}]": true,
		"if: exists\nelse: fail\ndelete_when: {id: a}":                 false, // A delete has no condition.
	} {
		p := Pipeline(t, file)
		Equal(t, file, p.Plan(documents(p, `{"id":"a"}`)[0]).Writes[0].MissFails, want)
	}
}

func TestMistakesInElseFailWithTheirLine(t *testing.T) {
	for text, cause := range map[string]string{
		"write: merge\nelse: fail":              "line 2: else: needs if",
		"routes:\n- writes:\n  - else: skip":    "line 3: routes.0.writes.0.else: needs if",
		"if: exists\nelse: retry":               `line 2: else: "retry" is not one of skip, fail`,
		"write: delete\nif: exists\nelse: fail": "line 3: else: fail cannot go with write: delete",
		"routes: [{writes: []}]\nelse: fail":    "line 2: else: cannot be at the top level of a file with routes",
	} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, cause)
	}
}

func TestOnlyElseFailChangesTheHash(t *testing.T) {
	without := Pipeline(t, "if: exists").Hash
	Equal(t, "else: skip", Pipeline(t, "if: exists\nelse: skip").Hash, without)
	Equal(t, "else: fail keeps the hash", Pipeline(t, "if: exists\nelse: fail").Hash == without, false)
}

func TestPlanSaysThatNoRouteMatched(t *testing.T) {
	const (
		routes = "skip_when: {kind: probe}\nroutes: [{when: {kind: order}, writes: [{}]}, {when: {kind: ping}, writes: []}]\n"
		skip   = routes + "unmatched: skip\n"
		// The item leaves its route, so the plan deletes what it was stored as.
		left = `{"eventName":"MODIFY","dynamodb":{"ApproximateCreationDateTime":1800000000,"Keys":{},` +
			`"OldImage":{"id":{"S":"a"},"kind":{"S":"order"}},"NewImage":{"id":{"S":"a"}}}}`
	)
	type outcome struct {
		Unmatched, Refused bool
		Writes             int
	}
	for _, test := range []struct {
		file, payload string
		want          outcome
	}{
		{skip, `{"kind":"renamed"}`, outcome{Unmatched: true}},
		{skip, `{"kind":"order"}`, outcome{Writes: 1}},
		{skip, `{"kind":"ping"}`, outcome{}},
		{skip, `{"kind":"probe"}`, outcome{}},
		{routes, `{"kind":"renamed"}`, outcome{Refused: true}},
		{skip + "format: dynamodb", left, outcome{Writes: 1}},
	} {
		p := Pipeline(t, test.file)
		plan := p.Plan(documents(p, test.payload)[0])
		Equal(t, test.payload, outcome{plan.Unmatched, plan.Err != nil, len(plan.Writes)}, test.want)
	}
}
