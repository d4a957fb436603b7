package simulation

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/test/internal/model"
)

// oracle compares one history with the model: the documents of an item, in the order of the stream.
//
// It applies them to the model one by one. Each must fail there exactly if Sluice counts it as failed, each add must be
// made exactly if the tables show its digit, and the item must end as it is stored. Where that does not hold, the oracle
// tries again with the other readings of each document that allowances_test.go gives.
type oracle struct {
	*simulation
	history []*document
	stored  tables
	open    map[string]bool
}

// reading is one account of what a document did.
type reading struct {
	writes []model.Write
	// yields says that the document failed and left nothing, and that its redrive found its id taken, which is a success.
	yields bool
	// withoutID says that its writes were made, and it did not keep its id.
	withoutID bool
	needs     allowances
}

// account is the model after a reading of each document so far.
type account struct {
	*model.Tables
	needs allowances
}

// checkHistory fails the test unless some account of the history ends as the tables do.
func (s *simulation) checkHistory(history []*document, stored tables, open map[string]bool) {
	for _, d := range history {
		if d.flaw == invalid && !d.in(open) && !s.mayPassAsDuplicate(d) {
			s.T.Fatalf("table: %v counts as succeeded", d)
		}
	}
	valid := slices.DeleteFunc(slices.Clone(history), func(d *document) bool { return d.flaw == invalid })
	if len(valid) == 0 {
		return
	}
	o := &oracle{simulation: s, history: valid, stored: stored, open: open}
	needs, stuck := o.explain(func(at int, _ account) []reading { return []reading{o.plainReading(at)} })
	if stuck != "" {
		needs, stuck = o.explain(o.readings)
	}
	if stuck != "" {
		if moved, explained := o.explainAtRepeat(); explained {
			needs, stuck = moved, ""
		}
	}
	if stuck != "" {
		s.T.Fatalf("table: %s\n%s%s", stuck, s.describe(valid, open), o.difference())
	}
	s.usage.add(needs)
}

// explain returns the fewest allowances with which the model ends as the tables do, or else where every account fails.
func (o *oracle) explain(readings func(at int, before account) []reading) (needs allowances, stuck string) {
	accounts := []account{{Tables: model.New()}}
	for at, d := range o.history {
		var next []account
		for _, before := range accounts {
			for _, r := range readings(at, before) {
				if after, fits := o.apply(before, at, r); fits {
					next = append(next, after)
				}
			}
		}
		accounts = distinct(next)
		if len(accounts) == 0 {
			return 0, fmt.Sprintf("the model does not give %v its outcome or its adds", d)
		}
	}
	for _, a := range accounts {
		if o.endsAsStored(a) {
			return a.needs, ""
		}
	}
	return 0, fmt.Sprintf("%v is not as the model has it", o.history[0].key)
}

// explainAtRepeat tries each document of an abandoned aggregate that was put again at its place in the repeat. The repeat may
// have claimed that document's dedupe id, and been killed before it claimed the next one's, which a redrive then took.
func (o *oracle) explainAtRepeat() (needs allowances, explained bool) {
	wasPutAgain := func(d *document) bool { return d.abandoned && d.event != "" && len(d.ids) > 1 }
	for from, d := range o.history {
		for to := from + 1; wasPutAgain(d) && to < len(o.history) && wasPutAgain(o.history[to]); to++ {
			moved := *o
			moved.history = slices.Insert(slices.Delete(slices.Clone(o.history), from, from+1), to, d)
			if needs, stuck := moved.explain(moved.readings); stuck == "" {
				return needs | idTaken, true
			}
		}
	}
	return 0, false
}

// distinct orders accounts by the allowances that they need, and keeps the first of those whose models are alike.
func distinct(accounts []account) []account {
	if len(accounts) < 2 {
		return accounts
	}
	slices.SortStableFunc(accounts, func(a, b account) int { return a.needs.weight() - b.needs.weight() })
	known := map[string]bool{}
	return slices.DeleteFunc(accounts, func(a account) bool {
		state := fmt.Sprint(*a.Tables)
		alike := known[state]
		known[state] = true
		return alike
	})
}

// apply gives a document to the model, and reports whether its outcome and its adds to the totals are those that are seen.
func (o *oracle) apply(before account, at int, r reading) (after account, fits bool) {
	d := o.history[at]
	after = account{before.Clone(), before.needs | r.needs}
	asked := model.Document{ID: d.event, Text: d.text}
	if r.withoutID {
		asked.ID = ""
	}
	for _, w := range r.writes {
		asked.Writes = append(asked.Writes, o.blurred(d, w))
	}
	failed := after.Apply(asked) == model.Failed && !r.yields
	if failed != d.in(o.open) {
		return after, false
	}
	// Exact repeats share a digit, so it is compared after the last of them.
	if slices.ContainsFunc(o.history[at+1:], func(e *document) bool { return e.content == d.content }) {
		return after, true
	}
	return after, !slices.ContainsFunc(o.everyUpdateOf(d), func(w model.Write) bool {
		return w.Key.Table == totalsTable && d.digit.in(after.Items[w.Key]) != d.digit.in(o.stored[w.Key])
	})
}

// blurred gives one name to all the fields that the stored item lacks. Accounts that differ only in those are then
// alike, and do not multiply.
func (o *oracle) blurred(d *document, w model.Write) model.Write {
	if w.Set[d.field()] != nil && o.stored[w.Key][d.field()] == nil {
		w.Set = maps.Clone(w.Set)
		delete(w.Set, d.field())
		w.Set["a field that is not stored"] = model.Text("x")
	}
	return w
}

func (o *oracle) endsAsStored(a account) bool {
	d := o.history[0]
	if d.op == opTally {
		return true
	}
	main, copied := d.key.in(mainTable), d.key.in(copiesTable)
	return reflect.DeepEqual(withPostponed(a, d.key), o.stored[main]) && reflect.DeepEqual(a.Items[copied], o.stored[copied])
}

// plainReading is a document as it stands, under the first pipeline that may have processed it.
func (o *oracle) plainReading(at int) reading {
	d := o.history[at]
	return reading{writes: o.writesUnder(d, o.revisionsOf(d)[0])}
}

// writesUnder leaves out what has expired. That is what the model's Expire would remove, but it needs no place in the
// history, which an expiry does not have while some documents are under way.
func (o *oracle) writesUnder(d *document, r revision) []model.Write {
	writes := o.writes(d.content, r)
	for i, w := range writes {
		if w.Key.Table == mainTable && d.beforeExpiry == finished {
			writes[i] = withoutEffect
		}
	}
	return writes
}

var (
	// withoutEffect is a write that succeeds and changes nothing that is compared. Its document keeps its dedupe id.
	withoutEffect = model.Write{Kind: model.Delete, Key: model.Key{Table: "nowhere"}}
	// refused is a write that fails.
	refused = model.Write{Kind: model.Delete, Key: model.Key{Table: "refusing"}, Refused: true}
	// refusedUpdate fails too, but keeps none of its document's other updates from being made.
	refusedUpdate = model.Write{Kind: model.Update, Key: refused.Key, Refused: true}
)

// difference shows the stored items beside the model's, with no allowance.
func (o *oracle) difference() (text string) {
	plain := model.New()
	var outcomes []string
	for at, d := range o.history {
		outcome := plain.Apply(model.Document{ID: d.event, Text: d.text, Writes: o.plainReading(at).writes})
		outcomes = append(outcomes, fmt.Sprint(d.number, " ", [...]string{"applied", "missed", "duplicate", "failed"}[outcome]))
	}
	for _, table := range []string{mainTable, copiesTable} {
		k := o.history[0].key.in(table)
		text += fmt.Sprintf("%s: stored %v (there %t), the model has %v\n", table, o.stored[k], o.stored[k] != nil, plain.Items[k])
	}
	for _, d := range o.history {
		for _, w := range o.everyUpdateOf(d) {
			if got, want := d.digit.in(o.stored[w.Key]), d.digit.in(plain.Items[w.Key]); got != want {
				text += fmt.Sprintf("%d is added to %v %d times, and in the model %d\n", d.number, w.Key, got, want)
			}
		}
	}
	return text + "in the model: " + strings.Join(outcomes, ", ")
}

// describe lists a history, with what was seen of each document.
func (s *simulation) describe(history []*document, open map[string]bool) (text string) {
	for _, d := range history {
		var notes lines
		notes.add(true, "delivered at %d", d.deliveredAt)
		notes.add(d.total == brokenTotal && s.counters, "adds to the broken total")
		notes.add(d.abandoned, "abandoned")
		notes.add(d.late(), "late until %d", d.lateUntil)
		notes.add(d.kept, "kept")
		notes.add(len(s.revisionsOf(d)) > 1, "under way at the deploy")
		notes.add(d.beforeExpiry == underWay, "under way at the expiry")
		notes.add(d.beforeExpiry == finished, "expired")
		notes.add(d.in(open), "FAILED: %s", d.stillFails)
		text += fmt.Sprintf("  %v: %s\n", d, notes.inline())
	}
	return text
}
