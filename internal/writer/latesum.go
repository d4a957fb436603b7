package writer

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// The adds of a late sum are always made: a total is the sum over the documents that succeeded. These are the ways in which
// the item may then differ from the one-by-one result.
const (
	addedAfterWrite  = "an update was applied after a later put or merge, which may have been meant to replace its values"
	addedAfterDelete = "an update was applied after a later delete, so the item is there again"
	addedOutOfOrder  = "an update was applied to a counter that other updates set, or change in another way, so their order may matter"
	keptStoredValues = "an update's set attributes differ from the item's, which were kept because a later write may have set them"
)

// setLate finishes a late sum, whose adds are made. The result's Doubt says whether the item may differ from the
// one-by-one result.
func (c *chain) setLate(ctx context.Context, sum *change.Change, stored item.Item, payment Payment) change.Result {
	overtaken := mayBeOvertaken(sum, stored, payment)
	doubt, err := c.doubtAboutAdds(ctx, sum, stored, overtaken)
	if err != nil {
		return change.Result{Err: err}
	}
	result, kept := c.setWhatIsNewest(ctx, sum, stored, overtaken)
	if kept {
		doubt = keptStoredValues
	}
	if result.Outcome == change.Written {
		result.Doubt = doubt
	}
	return result
}

// mayBeOvertaken reports whether a later write may have reached the item.
// It can return false only for a shard's own debt.
func mayBeOvertaken(sum *change.Change, stored item.Item, payment Payment) bool {
	if !payment.OfShard || sum.Stamp.Precedes(stored) {
		return true
	}
	// A debt's number is the time of its commit, by the clock of the machine that made it.
	// Clocks differ, so another payer's debt is taken for earlier only if it is at least this much older.
	const clockSkew = 15 * time.Minute
	for attribute, value := range stored {
		payer, isNumber := strings.CutPrefix(attribute, numberPrefix)
		laterThan := payment.Number
		if payer != payment.Payer {
			laterThan -= clockSkew.Milliseconds()
		}
		if isNumber && debtNumber(value) > laterThan {
			return true
		}
	}
	return false
}

// setWhatIsNewest sets those of a sum's attributes that no later write can have set. kept says that it left a stored value
// in place of the sum's.
func (c *chain) setWhatIsNewest(ctx context.Context, sum *change.Change, stored item.Item, overtaken bool) (_ change.Result, kept bool) {
	e, lastSet := &expression{Condition: guard.Unchanged(stored)}, LastSetBy(stored)
	var remove, unnamed []string
	differs := false
	for _, name := range sum.SetAttributes(c.batch.schema) {
		if !slices.Contains(namesIn(stored, setNamesAttribute), name) {
			unnamed = append(unnamed, name)
		}
		// A debt of format 2 has no stamps, so any stored value may be newer.
		stamp, stamped := sum.SetBy[name]
		switch value := sum.Fields[name]; {
		case overtaken && isCounter(stored, name): // Its total may have later adds in it, even if it equals the value.
			kept = true
		case item.Same(value, stored[name]):
		case overtaken && (!stamped || stamp.Precedes(stored) || setByLaterUpdate(stored, name, stamp)):
			kept = true
		case value == nil:
			remove, differs = append(remove, name), true
		default:
			e.set(name, value)
			differs = true
		}
		if !overtaken && isCounter(stored, name) {
			e.requireUnchanged(name, stored) // An add leaves no stamp, so the other conditions would not notice one.
		}
	}
	if newest := newestSet(sum); !newest.IsZero() && (lastSet.IsZero() || lastSet.Before(newest)) {
		e.setAll(setterOf(sum, sum.SetAttributes(c.batch.schema)))
	}
	e.addNames(setNamesAttribute, unnamed)
	if len(e.sets)+len(e.adds)+len(remove) > 0 {
		e.requireUnchanged(setByAttribute, stored)
		switch result := c.amend(ctx, sum, e, remove); {
		case !result.Outcome.Succeeded():
			return result, kept
		case result.Outcome == change.Superseded && differs: // The worker has written to the item just now.
			kept = true
		}
	}
	return change.Result{Outcome: change.Written}, kept
}

func (c *chain) doubtAboutAdds(ctx context.Context, sum *change.Change, stored item.Item, overtaken bool) (string, error) {
	if !sum.Guarded() {
		return "", nil
	}
	if sum.Stamp.Precedes(stored) {
		return addedAfterWrite, nil
	}
	if overtaken && dependsOnOrder(sum, stored) {
		return addedOutOfOrder, nil
	}
	tombstone, err := c.batch.writer.tombstones.of(ctx, sum.Key)
	if err != nil || !sum.Stamp.Precedes(tombstone) {
		return "", err
	}
	return addedAfterDelete, nil
}
