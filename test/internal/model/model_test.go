package model_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	. "github.com/sluice/sluice/test/internal/model"
)

var order, totals = Key{Partition: "order"}, Key{Partition: "totals"}

func put(set Item) Write   { return Write{Kind: Put, Key: order, Set: set} }
func merge(set Item) Write { return Write{Kind: Merge, Key: order, Set: set} }

func add(key Key, amount int64) Write {
	return Write{Kind: Update, Key: key, Add: map[string]int64{"n": amount}}
}

func when(condition Condition, w Write) Write {
	w.If = condition
	return w
}

func at(version int64, w Write) Write {
	w.Version = version
	return w
}

func with(d Dependence, w Write) Write {
	w.Dependence = d
	return w
}

func game(score Number) Write {
	return with(Dependence{Once: Item{"first": score}, Append: Item{"games": score}, Keep: 2}, merge(nil))
}

// doubleA fails once the attribute has passed 2.
func doubleA(tx Tx) error {
	a := tx.Get(order)["a"].(Number)
	if a > 2 {
		return errors.New("too much")
	}
	tx.Write(merge(Item{"a": 2 * a}))
	return nil
}

func document(writes ...Write) Document { return Document{Writes: writes} }

func withID(text string, writes ...Write) Document {
	return Document{ID: "id", Text: text, Writes: writes}
}

func TestWorkedExamples(t *testing.T) {
	type step struct {
		document Document
		outcome  Outcome
	}
	a, b, remove := Item{"a": Number(1), "last": Text("a")}, Item{"b": Number(2), "last": Text("b")}, Write{Kind: Delete, Key: order}
	both := Item{"a": Number(1), "b": Number(2), "last": Text("b")}
	needsOrder := when(ExistsFail, merge(b))
	for name, example := range map[string]struct {
		steps []step
		want  map[Key]Item
	}{
		"a put replaces": {[]step{{document(put(a)), Applied}, {document(put(b)), Applied}}, map[Key]Item{order: b}},
		"a transaction sees its own writes, and leaves nothing if it fails": {
			[]step{
				{document(put(a), Write{Kind: Transact, Function: doubleA}), Applied},
				{document(add(totals, 1), Write{Kind: Transact, Function: doubleA}, Write{Kind: Transact, Function: doubleA}), Failed},
			},
			map[Key]Item{order: {"a": Number(2), "last": Text("a")}},
		},
		"a test that fails skips its write alone": {
			[]step{
				{document(put(a)), Applied},
				{document(when(ExistsSkip, with(Dependence{Test: func(i Item) bool { return i == nil }}, put(b))), add(totals, 1)), Missed},
			},
			map[Key]Item{order: a, totals: {"n": Number(1)}},
		},
		"once keeps the first value, and append the last ones": {
			[]step{{document(game(1)), Applied}, {document(game(2)), Applied}, {document(game(3)), Applied}},
			map[Key]Item{order: {"first": Number(1), "games": List{Number(2), Number(3)}}},
		},
		"each leaf keeps its value of the highest version": {
			[]step{
				{document(at(2, with(Dependence{Deep: true, ByAttribute: true}, merge(Item{"state": b})))), Applied},
				{document(at(1, with(Dependence{Deep: true, ByAttribute: true}, merge(Item{"state": a})))), Applied},
			},
			map[Key]Item{order: {"state": both}},
		},
		"a merge keeps": {[]step{{document(put(a)), Applied}, {document(merge(b)), Applied}}, map[Key]Item{order: both}},
		"a merge after a delete starts anew": {
			[]step{{document(put(a)), Applied}, {document(remove), Applied}, {document(merge(b)), Applied}},
			map[Key]Item{order: b},
		},
		"a condition misses or fails until its item is there": {
			[]step{
				{document(when(ExistsSkip, put(b))), Missed}, {document(needsOrder), Failed},
				{document(put(a)), Applied}, {document(needsOrder), Applied},
			},
			map[Key]Item{order: both},
		},
		"counters take a merge, and no put or delete": {
			[]step{
				{document(add(order, 5)), Applied}, {document(put(a)), Failed}, {document(remove), Failed},
				{document(needsOrder), Applied}, {document(add(order, -2)), Applied},
			},
			map[Key]Item{order: {"n": Number(3), "b": Number(2), "last": Text("b")}},
		},
		"max, min and union": {
			[]step{
				{document(extremes(7, "se")), Applied}, {document(extremes(9, "no")), Applied}, {document(extremes(8, "se")), Applied},
			},
			map[Key]Item{totals: {"most": Number(9), "least": Number(7), "countries": Set{"no", "se"}}},
		},
		"a delete's version outlives its item": {
			[]step{{document(at(2, remove)), Applied}, {document(at(1, put(a))), Applied}},
			map[Key]Item{},
		},
		"position breaks a tie of versions": {
			[]step{{document(at(2, put(a))), Applied}, {document(at(2, put(b))), Applied}, {document(at(1, remove)), Applied}},
			map[Key]Item{order: b},
		},
		"a failed merge holds its document's update back": {
			[]step{{document(add(totals, 1), needsOrder), Failed}},
			map[Key]Item{},
		},
		"a document's writes to one item fail together": {
			[]step{{document(add(order, 1)), Applied}, {document(merge(a), put(b)), Failed}},
			map[Key]Item{order: {"n": Number(1)}},
		},
		"a document cannot erase its own counters": {[]step{{document(add(order, 1), put(a)), Failed}}, map[Key]Item{}},
		"a refused update leaves its document's other writes": {
			[]step{{document(put(Item{"n": Text("many")})), Applied}, {document(add(order, 1), add(totals, 1), merge(a)), Failed}},
			map[Key]Item{order: {"n": Text("many"), "a": Number(1), "last": Text("a")}, totals: {"n": Number(1)}},
		},
		"only a corrected copy takes the id of a failure that left nothing": {
			[]step{
				{withID("first", needsOrder), Failed}, {withID("first", needsOrder), Duplicate},
				{withID("corrected", put(a)), Applied}, {withID("third", put(b)), Duplicate},
			},
			map[Key]Item{order: a},
		},
		"an exact repeat stays a duplicate after a correction has failed": {
			[]step{{withID("first", needsOrder), Failed}, {withID("corrected", needsOrder), Failed}, {withID("first", needsOrder), Duplicate}},
			map[Key]Item{},
		},
		"a document that fails in part keeps its id": {
			[]step{{withID("first", needsOrder, Write{Key: totals, Set: a}), Failed}, {withID("corrected", put(b)), Duplicate}},
			map[Key]Item{totals: a},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tables := New()
			for i, step := range example.steps {
				if got := tables.Apply(step.document); got != step.outcome {
					t.Errorf("document %d has outcome %d, want %d", i, got, step.outcome)
				}
			}
			if diff := cmp.Diff(example.want, tables.Items); diff != "" {
				t.Errorf("the items (-want +got):\n%s", diff)
			}
		})
	}
}

func extremes(value int64, country string) Write {
	return Write{
		Kind: Update, Key: totals,
		Max: map[string]int64{"most": value}, Min: map[string]int64{"least": value}, Union: map[string]string{"countries": country},
	}
}

func TestExpiryForgetsCountersAndVersions(t *testing.T) {
	tables, fresh := New(), Item{"fresh": Number(1)}
	tables.Apply(document(at(5, put(Item{})), add(order, 1)))
	tables.Expire(order)
	outcome := tables.Apply(document(at(1, put(fresh))))
	if diff := cmp.Diff(fresh, tables.Items[order]); outcome != Applied || diff != "" {
		t.Errorf("the outcome is %d, and the item (-want +got):\n%s", outcome, diff)
	}
}
