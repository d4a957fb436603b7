package transact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

var (
	errTooManyItems  = fmt.Errorf("the transaction touches more than %d items, counters included, which is the limit", MaxItems)
	errTooManyWrites = fmt.Errorf("the transaction makes more than %d writes, which is the limit", transform.MaxWrites)
	errStrongTable   = errors.New("it is a global table with strong consistency, and DynamoDB refuses transactions on those")
	errUndescribed   = errors.New("the table has not been described yet")
)

const ranAfterLaterWrites = "a transaction ran out of order: later records had already changed its item, " +
	"without seeing the transaction's writes"

// attempt is one document being applied once.
type attempt struct {
	Document
	traits transform.Traits
	// findTable and findItem report false for what is not known yet. Their errors are those of calls.
	findTable func(name string) (_ Table, known bool, _ error)
	findItem  func(Address) (_ item.Item, read bool, _ error)

	effect Effect
	// failure is the first. Nothing is done after it, even if a function ignores it.
	failure error
	targets map[change.Target]bool
	writes  int
	// unread and undescribed are what it has had to do without.
	unread      []Unread
	undescribed *string
}

func newAttempt(
	d Document, traits transform.Traits, findTable func(string) (Table, bool, error), findItem func(Address) (item.Item, bool, error),
) *attempt {
	return &attempt{Document: d, traits: traits, findTable: findTable, findItem: findItem, targets: map[change.Target]bool{}}
}

// run gives the document's effect. It returns an error only if time runs out.
func (a *attempt) run(ctx context.Context) (Effect, error) {
	a.effect.Outcome = change.Skipped
	for i := 0; i < len(a.Changes) && a.failure == nil; i++ {
		if c := a.Changes[i]; c.Op != change.Transact {
			a.write(c, a.table(c.Table), false)
		} else if err := a.call(ctx, c.Function); err != nil {
			return Effect{}, err
		}
	}
	if a.failure == nil {
		a.fail(cmp.Or(a.checkSize(), transform.CheckCounterBytes(a.effect.Owed)), change.Invalid)
	}
	e := a.effect
	switch {
	case a.failure != nil:
		e.Made, e.Owed, e.Missed, e.Doubts = nil, nil, 0, nil
		for _, t := range e.touched {
			t.after = t.before
		}
	case e.Missed > 0:
		e.Skip = change.Missed
	case a.writes == 0:
		e.Skip = change.ByRule
	}
	return e, nil
}

// fail keeps the first failure. It does nothing with nil.
func (a *attempt) fail(err error, outcome change.Outcome) {
	if err == nil || a.failure != nil {
		return
	}
	if retry.Classify(err) == retry.Deployment {
		outcome = change.Pending
	}
	a.failure, a.effect.Result = err, change.Result{Outcome: outcome, Err: err, Attempts: 1}
}

func (a *attempt) failCall(err error) {
	if err != nil && a.failure == nil {
		a.failure, a.effect.Result, a.effect.CallFailed = err, change.After(err, 1), true
	}
}

func (a *attempt) table(name string) Table {
	table, known, err := a.findTable(name)
	switch {
	case err != nil:
		a.failCall(err)
	case !known:
		a.undescribed = &name
		a.fail(errUndescribed, change.Invalid)
	case table.RefusesTransactions:
		a.fail(transform.InTable(table.Name, errStrongTable), change.Invalid)
	}
	return table
}

// count adds an item to those that the limit applies to.
func (a *attempt) count(target change.Target) {
	if len(a.targets) == 0 {
		a.effect.Key = target.Key
	}
	a.targets[target] = true
	if len(a.targets) > MaxItems {
		a.fail(errTooManyItems, change.Invalid)
	}
}

func (a *attempt) touched(at Address) *touchedItem {
	if i := slices.IndexFunc(a.effect.touched, func(t *touchedItem) bool { return t.Address == at }); i >= 0 {
		return a.effect.touched[i]
	}
	return nil
}

// touch returns an item as the document has left it so far. The commit then depends on it.
func (a *attempt) touch(at Address, key item.Item) *touchedItem {
	if t := a.touched(at); t != nil {
		return t
	}
	stored, read, err := a.findItem(at)
	t := &touchedItem{Address: at, key: key, before: stored, after: stored}
	switch {
	case err != nil:
		a.failCall(err)
		return t
	case !read:
		a.unread = append(a.unread, Unread{at, key})
	}
	a.effect.touched = append(a.effect.touched, t)
	return t
}

// item touches an item of a table. An update of it that was to be owed is made first, as the document must see its own writes.
func (a *attempt) item(target change.Target, fields item.Item, table Table) *touchedItem {
	t := a.touch(Address{Target: target}, table.KeyAttributes(fields))
	if at := a.owedTo(target); at >= 0 {
		update := a.effect.Owed[at]
		a.effect.Owed = slices.Delete(a.effect.Owed, at, at+1)
		a.make(&update, t, table, false)
	}
	return t
}

func (a *attempt) tombstone(target change.Target) *touchedItem {
	return a.touch(Address{Target: target, Tombstone: true}, writer.TombstoneKey(target))
}

func (a *attempt) owedTo(target change.Target) int {
	return slices.IndexFunc(a.effect.Owed, func(c change.Change) bool { return c.Target() == target })
}

// write makes a change, or leaves it to the debt. decided says that a function gave it.
func (a *attempt) write(c change.Change, table Table, decided bool) {
	a.count(c.Target())
	a.writes++
	if a.writes > transform.MaxWrites {
		a.fail(errTooManyWrites, change.Invalid)
	}
	if a.failure != nil {
		return
	}
	if c.Op == change.Update && c.Dependence == nil && a.touched(Address{Target: c.Target()}) == nil {
		// A redrive of letters makes every update in its commit, as that also closes the letter.
		if a.Origin.Kind != change.FromLetter {
			a.owe(c)
			return
		}
		decided = false // No function has read this item, so it is an ordinary late update.
	}
	t := a.item(c.Target(), c.Fields, table)
	if a.failure == nil {
		a.make(&c, t, table, decided)
	}
}

// owe leaves to the debt an update of an item that the document has not touched. Shards then do not conflict over a shared total.
func (a *attempt) owe(update change.Change) {
	a.effect.Outcome = change.Written
	at := a.owedTo(update.Target())
	if at < 0 {
		a.effect.Owed = append(a.effect.Owed, update)
		return
	}
	var err error
	a.effect.Owed[at], err = transform.Sum(&a.effect.Owed[at], &update)
	a.fail(err, change.Invalid)
}

func (a *attempt) doubt(target change.Target, why string) {
	if doubt := (change.Doubt{Target: target, Why: why}); why != "" && !slices.Contains(a.effect.Doubts, doubt) {
		a.effect.Doubts = append(a.effect.Doubts, doubt)
	}
}

// doubtIfOvertaken notes that the document has read an item which shows a write that it should have come before.
// Another shard's write is no cause for that, unless the document is late: shards take turns in any order.
func (a *attempt) doubtIfOvertaken(t *touchedItem, table Table) {
	stamp, late := guard.At(a.Position, ""), a.Origin.Late()
	overtaken := stamp.PrecedesInStream(t.before) && (late || stamp.SameShard(t.before))
	if late && !overtaken {
		// Updates leave no stamp, so any may be later.
		overtaken = writer.HasCounters(t.before) || table.HasTombstones && stamp.PrecedesInStream(a.tombstone(t.Target).before)
	}
	if overtaken {
		a.doubt(t.Target, ranAfterLaterWrites)
	}
}

func (a *attempt) checkSize() error {
	bytes := 0
	for _, t := range a.effect.touched {
		bytes += item.Size(t.before)
		if !maps.EqualFunc(t.before, t.after, item.Equal) {
			bytes += item.Size(t.after)
		}
		if differsTooMuch(t.before, t.after) {
			a.effect.Key = t.Key
			return fmt.Errorf("the transaction sets or removes more than %d attributes of a stored item, which is the limit", MaxChanges)
		}
	}
	if bytes <= MaxBytes {
		return nil
	}
	a.effect.touched = nil // No commit could compare them.
	return fmt.Errorf("the transaction's items take %d bytes as read and as written, over the limit of %d MB", bytes, MaxBytes>>20)
}
