package consumer_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	ownPut      = `{set: {pk: "O#{id}", sk: o}}`
	counterKey  = `write: update, set: {pk: DAY, sk: d}`
	addsRevenue = `{` + counterKey + `, add: {revenue: "{total}"}}`
)

func routeOf(writes ...string) string {
	return "routes: [{writes: [" + strings.Join(writes, ", ") + "]}]"
}

// padded puts enough around a document's fields that an excerpt from either end would miss them. PAD does so inside them.
func padded(fields string) string {
	pad := `"` + strings.Repeat("x", 300) + `"`
	return `{"id":1,"head":` + pad + `,` + strings.ReplaceAll(fields, "PAD", pad) + `,"tail":` + pad + `}`
}

func onlyFailure(b *Bed) jobstatus.Failure {
	b.T.Helper()
	letters := b.Letters()
	if len(letters) != 1 {
		b.T.Fatalf("got %d dead letters, want 1", len(letters))
	}
	return Must(b.Status().Failure(b.T.Context(), record.Unassigned, letters[0].ID))(b.T)
}

func TestFailureNamesTheRecordsFieldAndShowsItsValue(t *testing.T) {
	const merge = `write: merge, set: {pk: "O#{id}", sk: o}`
	for _, test := range []struct{ pipeline, fields, message, shown string }{
		{addsRevenue, `"total":"abc"`, "revenue, from field total, is a string, and add needs a number", `"total":"abc"`},
		{`{` + counterKey + `, add: {total: "{total}"}}`, `"total":"abc"`, "field total is a string, and add", `"total":"abc"`},
		{`{` + counterKey + `, add: {n: "{a | or b}"}}`, `"a":null,"p":PAD,"b":"abc"`, "n, from field b, is a string", `"b":"abc"`},
		{`{` + counterKey + `, max: {n: "{o.v}"}}`, `"o":{"p":PAD,"v":true}`, "n, from field o.v, is a boolean, and max", `"v":true`},
		{`{` + counterKey + `, min: {n: "{v[1]}"}}`, `"v":[PAD,false]`, "n, from field v.1, is a boolean, and min", `false`},
		{`{` + counterKey + `, union: {n: "{v}"}}`, `"v":[1,"a"]`, "n, from field v, is a list, and union", `"v":[1,"a"]`},
		{`set: {pk: "{v}", sk: o}`, `"v":""`, "pk, from field v, is the table's key and is empty", `"v":""`},
		{`set: {pk: p, sk: "{id}#{v}"}`, `"v":"` + strings.Repeat("y", 1024) + `"`, "sk, from fields id and v, is the table's", `"v":"yy`},
		{`{pick: [id], set: {pk: p, sk: o, to: "{v}"}}`, `"v":{"p":PAD,"a.b":1e999}`, "to.a.b, from field v[a.b], ", `1e999`},
		{`{pick: [id], set: {pk: p, sk: o, to: "{v}"}}`, `"v":"` + strings.Repeat("y", 410<<10) + `"`, "is to, from field v", `"v":"y`},
		{`item: v`, `"v":{"p":PAD,"pk":true,"sk":"s"}`, "pk, from field v.pk, is the table's key", `"pk":true`},
		{`{` + merge + `, pick: [id], once: {first: "{v}"}}`, `"v":1e999`, "first, from field v, ", `"v":1e999`},
		{`{` + merge + `, pick: [id], append: {all: {n: "{v}"}}}`, `"v":1e999`, "all[0].n, from field v, ", `"v":1e999`},
		{`{set: {pk: p, sk: o}, version: v}`, `"v":"abc"`, "field v is the version", `"v":"abc"`},
		{`{set: {pk: p, sk: o}, ttl: {attribute: ends, from: v}}`, `"v":"abc"`, "field v is neither", `"v":"abc"`},
		{`set: {pk: "{a | or v | date}", sk: o}`, `"v":"abc"`, `field v is "abc", and the filter date`, `"v":"abc"`},
		{`set: {pk: p, sk: o}`, `"v":[PAD,{"n":1e999}]`, "field v[1].n ", `"n":1e999`},
		{`set: {pk: p, sk: o}`, `"v":NaN`, "bad JSON in field v", `"v":NaN`},
		{`types: {v: number}`, `"v":"abc"`, `field v is "abc"`, `"v":"abc"`},
		{`parse: [v]`, `"v":"[` + strings.Repeat("1,", 200) + `oops]"`, "and parse needs JSON", `1,oops`},
		{"each: all\n" + routeOf(addsRevenue), `"all":[{"p":PAD,"total":"abc"}]`, "revenue, from field total", `"total":"abc"`},
		{"each: all\n" + routeOf(addsRevenue), `"total":"abc","all":[{"p":PAD}]`, "revenue, from field total", `"total":"abc"`},
		{
			"format: debezium\n" + routeOf(addsRevenue), `"payload":{"op":"u","before":{"total":1},"p":PAD,"after":{"total":"abc"}}`,
			"revenue, from field total", `"total":"abc"`,
		},
		{
			"format: debezium\n" + routeOf(`{track: true, `+addsRevenue[1:]),
			`"op":"u","before":{"id":1,"total":"abc"},"p":PAD,"after":{"id":1,"total":1},"source":{"connector":"postgresql","lsn":1}`,
			"revenue, from field total", `"total":"abc"`,
		},
		{
			"format: dynamodb\n" + routeOf(`{`+counterKey+`, add: {n: "{o.v}"}}`),
			`"eventName":"INSERT","dynamodb":{"ApproximateCreationDateTime":1700000000,"Keys":{},` +
				`"NewImage":{"o":{"M":{"p":{"S":PAD},"v":{"S":"abc"}}}}}`,
			"n, from field o.v", `"v":{"S":"abc"}`,
		},
	} {
		Virtual(t, Options{Pipeline: test.pipeline}, func(t *testing.T, b *Bed) {
			b.Deliver(padded(test.fields))
			failure := onlyFailure(b)
			Contains(t, failure.Error, test.message)
			Contains(t, failure.Excerpt, "…", test.shown)
		})
	}
}

func TestFailureOfACounterHasTheDocumentsOwnKey(t *testing.T) {
	const (
		filtered    = `{` + counterKey + `, add: {revenue: "{total | number}"}}`
		conditional = `{` + counterKey + `, add: {revenue: "{total}"}, if: exists}`
		once        = `{write: merge, set: {pk: "O#{id}", sk: o}, once: {first: 1}}`
	)
	for _, test := range []struct {
		writes     []string
		total, key string
	}{
		{[]string{ownPut, addsRevenue}, `"abc"`, "O#1"},
		{[]string{addsRevenue, ownPut}, `"abc"`, "O#1"},
		{[]string{filtered, ownPut}, `"abc"`, "O#1"},
		{[]string{addsRevenue}, `"abc"`, "DAY"},
		{[]string{filtered}, `"abc"`, "DAY"},
		{[]string{ownPut, addsRevenue}, "5", "O#1"},
		{[]string{addsRevenue, ownPut}, "5", "O#1"},
		{[]string{addsRevenue, once}, "5", "O#1"},
		{[]string{conditional, ownPut}, "5", "O#1"},
		{[]string{addsRevenue}, "5", "DAY"},
	} {
		Virtual(t, Options{Pipeline: routeOf(test.writes...)}, func(t *testing.T, b *Bed) {
			b.Store(`{"pk":"DAY","sk":"d","revenue":"text"}`)
			b.Deliver(`{"id":1,"total":` + test.total + `}`)
			failures := []jobstatus.Failure{onlyFailure(b)}
			b.Wait(time.Second)
			Must(b.Redrive(redrive.Redrive{Failing: func(f jobstatus.Failure) { failures = append(failures, f) }}))(t)
			Equal(t, "failures in the worker and in the redrive", len(failures), 2)
			for _, failure := range failures {
				Equal(t, routeOf(test.writes...)+": the key for "+test.total, failure.Key, test.key)
				if test.total == "5" {
					Contains(t, failure.Error, "revenue", `; the counter's item is "DAY / d" in table "`+b.Table+`"`)
				}
			}
		})
	}
}

func TestRefusedSumOfGoCodeHasTheDocumentsOwnKey(t *testing.T) {
	key := func(pk string) item.Item { return item.Item{"pk": item.String(pk), "sk": item.String("s")} }
	writes := []change.Write{
		{Op: change.Update, Fields: key("DAY"), Counters: change.Counters{Add: item.Item{"revenue": item.Number("5")}}},
		{Op: change.Put, Fields: key("O#1")},
	}
	code := &pipeline.Code{Writes: func(context.Context, record.Document) ([]change.Write, error) { return writes, nil }}
	Virtual(t, Options{Code: code}, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"DAY","sk":"s","revenue":"text"}`)
		b.Deliver(`{"id":1}`)
		Equal(t, "the key", onlyFailure(b).Key, "O#1")
	})
}

func TestRefusedSumHasItsOwnKeyAndItsOldCauseAfterACrash(t *testing.T) {
	Virtual(t, Options{Pipeline: routeOf(addsRevenue, ownPut)}, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"DAY","sk":"d","revenue":"text"}`)
		records := b.Records(`{"id":1,"total":5}`)
		b.Fail(b.WritesWith("DAY"), front.Fault{Code: front.Denied})
		Equal(t, "records handed back", b.Process(records).HandedBack, 1)
		b.Calm()
		b.Restart()
		b.Process(records)
		failure := onlyFailure(b)
		Equal(t, "the key", failure.Key, "O#1")
		const withoutItem = "the counter's update was refused: field revenue is stored as a string, and the update brings a number; " +
			"the stored item is the cause"
		Equal(t, "the cause", cause.ID("rejected", failure.Error), cause.ID("rejected", withoutItem))
	})
}
