package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/transact"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

// A failure is read by someone who has the record. So it names the record's fields and its own item, and not only what was refused.

// ExplainTransaction gives the key and the result by which to report a transaction whose effect is a failure.
func ExplainTransaction(changes []change.Change, e transact.Effect) (item.Key, change.Result) {
	ofItem := slices.DeleteFunc(slices.Clone(changes), func(c change.Change) bool { return c.Op == change.Transact || c.Key != e.Key })
	if e.CallFailed || len(ofItem) == 0 {
		return e.Key, e.Result
	}
	// What needs no stored item was checked before the transaction, so suspect the write that does.
	failed := ofItem[max(slices.IndexFunc(ofItem, func(c change.Change) bool { return c.Dependence != nil }), 0)]
	if failed.Sources != nil && !errors.Is(e.Err, writer.ErrStoredValue) {
		e.Err = failed.Sources.Explain(e.Err)
	}
	_, isOwn := transform.OwnKey(ofItem)
	if own, found := transform.OwnKey(changes); found && !isOwn {
		e.Key, e.Err = own, fmt.Errorf("%w%s", e.Err, cause.NamingCounter(failed.Key.String(), failed.Table))
	}
	return e.Key, e.Result
}

// RefusalOf is the error of a document whose sum or transaction was refused. It names a sum's item, which the failure's key may not.
func RefusalOf(fate counter.Fate) error {
	if !fate.OfSum() {
		return errors.New(fate.Refusal)
	}
	return errors.New(fate.Refusal + cause.NamingCounter(fate.Key.String(), fate.Table))
}

// Explain adds to a task from Refused what a debt does not store: the key of the document's own item, and where its bad value lies.
// committed is the document's task as its commit had it. It is nil if that commit was another delivery's.
func (a *Applier) Explain(ctx context.Context, refused *Task, fate counter.Fate, committed *Task) {
	switch {
	case !fate.OfSum():
		if committed != nil && committed.Outcome.Failed() {
			refused.pointer = committed.Err
		}
	case committed != nil && committed.keyIsOwn:
		refused.Key = committed.Key
	default:
		// The plan of Go code has no writes, and its call is not made again for this. Its failure then keeps the counter's key.
		if own, _ := a.Traits.OwnKeyOf(a.Transform.Plan(refused.Document).Writes, a.Tables.finder(ctx)); own != (item.Key{}) {
			refused.Key = own
		}
	}
}
