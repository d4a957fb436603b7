package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
)

func TestAliasesCannotMultiply(t *testing.T) {
	nested := "a0: &a0 {k: 1}\n"
	for i := range 12 {
		nested += fmt.Sprintf("a%d: &a%[1]d {<<: [%s*a%d]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9), i)
	}
	for _, text := range []string{nested, "set: &a {<<: [*a, *a]}", "set: &a {k: 1}\ntypes: &b {<<: [*a, *a]}\nadd: &a {<<: [*b, *b]}"} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, "line ", "aliases repeat more than")
	}
}

func withSchema(t *testing.T, schema string) string {
	name := filepath.Join(t.TempDir(), "schema.json")
	Check(t, os.WriteFile(name, []byte(schema), 0o600))
	return "schema: " + name + "\n"
}

func TestValidationIsBounded(t *testing.T) {
	nested := func(depth int) string {
		return `{"id":"a","kind":"b",` + strings.Repeat(`"x":{"kind":"b",`, depth) + `"n":1` + strings.Repeat("}", depth+1)
	}
	const branch = `{"properties":{"kind":{"const":%q},"x":{"$ref":"#"},"n":{"minimum":0}}}`
	doubling := withSchema(t, fmt.Sprintf(`{"oneOf":[`+branch+`,`+branch+`]}`, "a", "b"))
	linear := withSchema(t, `{"$schema":"http://json-schema.org/draft-07/schema#",`+
		`"properties":{"x":{"$ref":"#"},"at":{"format":"date"},"list":{"items":{"type":"number"}}}}`)
	for _, test := range [][3]string{
		{doubling, nested(8), "put "},
		{doubling, nested(30), "takes too many steps"},
		{doubling, nested(100), "nested more than 32 levels"},
		{doubling, `{"id":"a","n":1e999999}`, "far beyond DynamoDB's range"},
		{linear, nested(30), "put "},
		{linear, `{"id":"a","list":[` + strings.Repeat("1,", 100_000) + `1]}`, "put "},
		{linear, `{"id":"a","at":"soon"}`, "field at does not fit the schema"},
		{withSchema(t, `{"properties":{"n":{"type":"number"}}}`) + "types: {n: number}", `{"id":"a","n":"1"}`, "put "},
	} {
		Contains(t, build(t, test[0], test[1]), test[2])
	}
	shared := Pipeline(t, doubling)
	var wg sync.WaitGroup
	for _, depth := range []int{30, 8, 8, 30, 8} {
		wg.Go(func() {
			Equal(t, "refused beside others", shared.Plan(documents(shared, nested(depth))[0]).Err != nil, depth == 30)
		})
	}
	wg.Wait()
}

func TestPlanMemoryCoversWhatIsBuilt(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	var wide strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&wide, `"f%d":1,`, i)
	}
	long := strings.Repeat("x", 120_000)
	for _, test := range []struct{ file, payload string }{
		{
			file:    "each: es\nset: {a: '<{big}', b: '{big | upper}'}",
			payload: `{"big":"` + long + `","es":[` + strings.Repeat("{},", 50) + `{}]}`,
		},
		{
			file:    "routes: [{writes: [" + strings.Repeat("{set: {a: 1}, omit: [o.f1]},", 20) + "]}]",
			payload: `{` + wide.String() + `"o":{` + wide.String() + `"z":1}}`,
		},
		{
			file:    "parse: m\ntypes: {s: string_set}",
			payload: `{"m":"[` + strings.Repeat("{},", 20_000) + `1]","s":"` + strings.ReplaceAll(wide.String(), `"`, "") + `"}`,
		},
	} {
		p := Pipeline(t, test.file)
		all, before := documents(p, test.payload), heap()
		var plans []transform.Plan
		claimed := 0
		for _, d := range all {
			plan := p.Plan(d)
			Check(t, plan.Err)
			plans, claimed = append(plans, plan), claimed+plan.Memory
		}
		if kept := heap() - before; kept > claimed {
			t.Errorf("%s keeps %d bytes, and claims %d", test.file, kept, claimed)
		}
		runtime.KeepAlive(plans)
	}
	sets := strings.Repeat("{set: {a: '{b}{b}{b}', c: '{b}{b}{b}'}},", 100)
	Contains(t, build(t, "routes: [{writes: ["+sets+"]}]", `{"b":"`+long+`"}`), "builds more than 64 MiB")
	Contains(t, build(t, "set: {a: '{b}{b}{b}{b}'}", `{"b":"`+long+`"}`), "field b takes set.a over DynamoDB's 400 KB")
}
