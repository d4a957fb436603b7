package writer

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// setParked finishes the sum of a parcel, whose adds are made. It sets each attribute that no later update has set.
func (c *chain) setParked(ctx context.Context, sum *change.Change, stored item.Item) change.Result {
	done := change.Result{Outcome: change.Written}
	// Only another shard's put can pass a parked update. In order, it would have been refused.
	if sum.Stamp.Precedes(stored) && !guard.Merged(stored) {
		done.Doubt = addedAfterWrite
	}
	if setsAreMade(sum, stored, c.batch.schema) {
		return done
	}
	names := slices.DeleteFunc(sum.SetAttributes(c.batch.schema), func(name string) bool { return isPassed(sum, name, stored) })
	if len(names) == 0 {
		return done
	}
	if slices.ContainsFunc(names, func(name string) bool { return mayBePassed(sum, name, stored) }) {
		done.Doubt = setOverLater
	}
	e := newExpression()
	e.requireUnchanged(setByAttribute, stored) // If it has changed, an update has passed the sum just now.
	e.setAll(setterOf(sum, names))
	e.addNames(setNamesAttribute, names)
	var remove []string
	for _, name := range names {
		if value := sum.Fields[name]; value != nil {
			e.set(name, value)
		} else {
			remove = append(remove, name)
		}
	}
	if result := c.amend(ctx, sum, e, remove); !result.Outcome.Succeeded() {
		return result
	}
	return done
}

const setOverLater = "a parked update has set an attribute that a later update may have set already"

// isPassed reports whether a later update has set an attribute of a parked sum. The item says only which update last set any,
// and which ones. That is mostly enough: the order table lets an update pass a parked one only if it sets the same ones, or none.
func isPassed(sum *change.Change, name string, stored item.Item) bool {
	return sum.SetBy[name].Before(LastSetBy(stored)) && slices.Contains(namesIn(stored, lastSetAttribute), name)
}

// mayBePassed is for the case that this leaves: the last update was another shard's, which did not know of the parcel, and set
// other attributes. It hides which update has set this one.
func mayBePassed(sum *change.Change, name string, stored item.Item) bool {
	hidden := slices.Contains(namesIn(stored, setNamesAttribute), name) && !slices.Contains(namesIn(stored, lastSetAttribute), name)
	return hidden && !sum.SetBy[name].OfShardOf(LastSetBy(stored)) && !item.Same(sum.Fields[name], stored[name])
}
