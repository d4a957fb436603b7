package transform

import (
	"errors"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

var errCannotFold = errors.New("two writes to one item differ in their version or their condition: make them one")

// fold adds a change to a document's earlier ones. The guard cannot order a document's writes, as they share one stamp.
// So those for one item become at most two: one put, merge or delete, and one update, which is made after it.
func (t Traits) fold(changes []change.Change, next change.Change, schema item.Schema) (_ []change.Change, err error) {
	write := slices.IndexFunc(changes, func(c change.Change) bool { return c.Target() == next.Target() && c.Op != change.Update })
	update := slices.IndexFunc(changes, func(c change.Change) bool { return c.Target() == next.Target() && c.Op == change.Update })
	switch {
	case update < 0:
	case next.Op == change.Update:
		changes[update], err = Sum(&changes[update], &next)
		return changes, err
	case next.Op != change.Merge:
		return nil, ErrErasesCounters
	default:
		// This merge will be made before the update that it follows. That gives the same item if it does not depend on the
		// update to create the item, and if the update leaves the merge's attributes alone.
		next.IfExists, next.MissFails = false, false
		dropAttributes(&changes[update], next.SetAttributes(schema))
	}
	if write < 0 || next.Op == change.Update {
		return append(changes, next), nil
	}
	return changes, t.foldInto(&changes[write], next)
}

func dropAttributes(update *change.Change, names []string) {
	for _, name := range names {
		for _, attributes := range []item.Item{update.Fields, update.Add, update.Max, update.Min, update.Union} {
			delete(attributes, name)
		}
		delete(update.SetBy, name)
	}
	update.Remove = slices.DeleteFunc(update.Remove, func(name string) bool { return slices.Contains(names, name) })
}

// foldInto makes one change of two puts, merges or deletes.
func (t Traits) foldInto(c *change.Change, next change.Change) (err error) {
	// Whether a conditional write finds its item is known only when it is made, so nothing else may depend on that.
	dependsOnMiss := c.IfExists && !next.IfExists && (c.MissFails || !next.Replaces())
	switch {
	case c.Stamp.Version != next.Stamp.Version, dependsOnMiss, c.Op == change.Delete && next.MissFails:
		return errCannotFold
	case c.Op == change.Delete && next.IfExists:
		return nil // The item is gone, so the next write is skipped.
	}
	ifExists := c.IfExists && next.IfExists
	missFails := ifExists && (c.MissFails || next.MissFails)
	if next.Op == change.Merge {
		mergeInto(c, next)
	} else {
		*c = next
	}
	c.IfExists, c.MissFails = ifExists, missFails
	c.Size, err = t.measure(*c)
	return err
}

func mergeInto(c *change.Change, merge change.Change) {
	if c.Op == change.Delete {
		c.Op = change.Put
	}
	maps.Copy(c.Fields, merge.Fields)
	for _, name := range merge.Remove {
		delete(c.Fields, name)
	}
	if c.Op == change.Merge {
		removed := slices.Sorted(slices.Values(append(c.Remove, merge.Remove...)))
		c.Remove = slices.DeleteFunc(slices.Compact(removed), func(name string) bool { return c.Fields[name] != nil })
	}
}
