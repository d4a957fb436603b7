package check_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/preload"
	. "github.com/sluice/sluice/internal/testbed"
)

func checkOf(t *testing.T, p *pipeline.Pipeline, items []preload.Item, documents ...string) check.Result {
	t.Helper()
	trial := check.Check{Pipeline: p, Keys: Must(check.ParseKeys("pk", nil))(t), Items: preload.Tables{"": items}, Show: 9}
	return Must(trial.Run(t.Context(), Lines(documents...)))(t)
}

func TestUnionThatWillOutgrowItsItemIsAWarning(t *testing.T) {
	p := Pipeline(t, `{write: update, set: {pk: "{pk}"}, union: {seen: "{member}"}}`)
	for name, c := range map[string]struct {
		document func(i int) (key, member any)
		want     string
	}{
		"visitors": {
			func(i int) (any, any) { return "site", fmt.Sprintf("%020d", i) },
			"the union seen of site will outgrow its item: 2,000 of its 2,000 updates brought a new member, so it passes 400 KB after about 20,480",
		},
		"few but large": {
			func(i int) (any, any) { return "site", fmt.Sprintf("%02048d", i%201) },
			"the union seen of site outgrows its item: this file alone gives the item's sets 402 KB",
		},
		"visitors of three pages": {func(i int) (any, any) { return i % 3, i }, "will outgrow"},
		"large, and they fit":     {func(i int) (any, any) { return "site", fmt.Sprintf("%02048d", i%199) }, ""},
		"countries":               {func(i int) (any, any) { return "site", i % 249 }, ""},
		"products":                {func(i int) (any, any) { return "site", i % 900 }, ""},
		"visitors by the hour":    {func(i int) (any, any) { return i / 500, i }, ""},
		"a set for each user":     {func(i int) (any, any) { return i % 100, i }, ""},
	} {
		documents := make([]string, 2000)
		for i := range documents {
			key, member := c.document(i)
			documents[i] = fmt.Sprintf(`{"pk":"%v","member":"%v"}`, key, member)
		}
		warnings := checkOf(t, p, nil, documents...).Warnings
		Equal(t, "warnings for "+name, len(warnings), min(len(c.want), 1))
		Contains(t, strings.Join(warnings, ""), c.want)
	}
}

// putOrTake puts a document, or with "take" deletes the item that must be there.
func putOrTake(t *testing.T, file string) *pipeline.Pipeline {
	t.Helper()
	transform := sluice.Transform(func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var row map[string]any
		if err := doc.Decode(&row); err != nil || row["take"] == nil {
			return []sluice.Write{sluice.Put(row)}, err
		}
		key := sluice.Key{"pk": row["take"]}
		return []sluice.Write{sluice.Transact(func(tx *sluice.Tx) error {
			if found, _ := tx.Get(key, nil); !found {
				return errors.New("it is gone")
			}
			tx.Write(sluice.Delete(key))
			return nil
		})}, nil
	})
	return Must(Pipeline(t, file).WithCode(*library.Code(transform, []sluice.Option{})))(t)
}

func TestTransactionPaysTwiceForTheItemThatItFinds(t *testing.T) {
	large := preload.Item{Attributes: item.Item{"pk": item.String("a"), "text": item.String(strings.Repeat("x", 4000))}}
	result := checkOf(t, putOrTake(t, ""), []preload.Item{large}, `{"take":"a"}`)
	Equal(t, "accepted, and write units", []int{result.Accepted, result.WriteUnits}, []int{1, 8})
}

func TestRepeatOfATransactionIsNotRunAndAFailedOneFreesItsID(t *testing.T) {
	result := checkOf(t, putOrTake(t, "dedupe: {by: id}"), nil,
		`{"id":1,"pk":"a"}`, `{"id":2,"take":"b"}`, `{"id":2,"take":"a"}`, `{"id":2,"take":"a"}`)
	Equal(t, "accepted, refused and repeats", []int{result.Accepted, result.Refused, result.Repeats}, []int{2, 1, 1})
}

func TestWritesBeforeTheFirstTransactionAreKeptOnlyUpToABound(t *testing.T) {
	puts := Many(100, `{"pk":"%d","text":"`+strings.Repeat("x", 100<<10)+`"}`)
	p, take := putOrTake(t, ""), `{"take":"0"}`
	Equal(t, "with no transaction", checkOf(t, p, nil, puts...).Warnings, nil)

	few := checkOf(t, p, nil, append(puts[:10:10], take)...)
	Equal(t, "after a few: refused and warnings", []int{few.Refused, len(few.Warnings)}, []int{0, 0})
	Contains(t, fmt.Sprint(checkOf(t, p, nil, append(puts, take)...).Warnings), "transactions did not see those before it")
}

func TestAnIfThatNeverPassesIsAWarning(t *testing.T) {
	const file = "write: merge\npick: pk\nif: "
	stock := []preload.Item{{Attributes: item.Item{"pk": item.String("a"), "left": item.Number("5")}}}
	for rule, want := range map[string]string{
		`{lfet: {above: 0}}`: "line 3 of the pipeline: if is false for every document",
		`{left: {at_least: "{n}"}}`: `if is false only because the types differ: the stored field left is a number, "5", ` +
			`where the rule has a string`,
		`{left: {at_least: "{n | number}"}}`:     "",
		"{left: 9}\nelse: fail":                  "if is false for every document",
		"{left: 9}\nwhen: {n: {present: false}}": "when matches no document",
	} {
		warnings := checkOf(t, Pipeline(t, file+rule), stock, `{"pk":"a","n":"2"}`, `{"pk":"a","n":"7"}`).Warnings
		Equal(t, "warnings for "+rule, len(warnings), min(len(want), 1))
		Contains(t, strings.Join(warnings, ""), want)
	}
}

func TestAMissBesideAnotherWriteIsCountedAndShown(t *testing.T) {
	p := Pipeline(t, "routes: [{writes: [{if: absent}, {write: update, set: {pk: all}, add: {n: 1}}]}]")
	result := checkOf(t, p, nil, `{"pk":"a"}`, `{"pk":"a"}`)
	Equal(t, "accepted, partly missed and writes", []int{result.Accepted, result.PartlyMissed, result.Writes}, []int{2, 1, 3})
	Equal(t, "the writes", fmt.Sprint(result.First), `[line 1: put {"pk":"a"}, in a transaction line 1: update {"pk":"all"} add {"n":1} `+
		`line 2: put {"pk":"a"}, in a transaction: skipped by its if line 2: update {"pk":"all"} add {"n":1}]`)
}

func TestAListWithNoKeepThatWillOutgrowItsItemIsAWarning(t *testing.T) {
	const appends = "{write: merge, pick: pk, append: {log: '{line}'}"
	for file, want := range map[string]string{
		appends + "}": "the list log of a will outgrow its item: 400 of its 400 updates brought a new member, " +
			"so it passes 400 KB after about 40,960",
		appends + ", keep: 500}": "",
		"routes: [{when: {n: 200}, writes: [{write: delete}]}, {writes: [" + appends + "}]}]": "",
	} {
		documents := make([]string, 400)
		for i := range documents {
			documents[i] = fmt.Sprintf(`{"pk":"a","n":%d,"line":"nine long"}`, i)
		}
		warnings := checkOf(t, Pipeline(t, file), nil, documents...).Warnings
		Equal(t, "warnings for "+file, len(warnings), min(len(want), 1))
		Contains(t, strings.Join(warnings, ""), want)
	}
}

func TestAKeyInOnceOrAppendIsNamedAsTheCause(t *testing.T) {
	for _, setting := range []string{"once", "append"} {
		result := checkOf(t, Pipeline(t, setting+": {pk: '{id}'}"), nil, `{"id":"a"}`)
		Contains(t, fmt.Sprint(result.Causes), "field pk is the table's key, so it cannot be in "+setting)
	}
}
