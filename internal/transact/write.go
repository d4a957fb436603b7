package transact

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file does to an item in memory what the writer does to one in its table.

var errConditionFails = errors.New("the stored item does not pass the write's if at this point in the stream, and the write has else: fail")

const conditionHidden = "a transaction's other writes were made, but perhaps it should have failed: a later write changed its item, " +
	"so its write with else: fail could not be tested"

// make applies one change to an item. decided says that a function gave it.
func (a *attempt) make(c *change.Change, t *touchedItem, table Table, decided bool) {
	if c.Op == change.Update && c.Dependence == nil && !decided && a.Origin.Late() {
		var tombstone item.Item
		if table.HasTombstones {
			tombstone = a.tombstone(t.Target).before
		}
		rest, why := writer.LateUpdate(*c, t.before, tombstone, table.Schema)
		c = &rest
		a.doubt(t.Target, why)
	}
	outcome, err := a.outcomeOf(c, t, table, decided)
	if outcome == change.Written {
		err = a.change(c, t, table, decided)
	}
	switch {
	case err != nil:
		a.effect.Key = c.Key
		a.fail(err, change.Rejected)
	case a.failure != nil: // Its tombstone cannot be read.
	case outcome == change.Skipped:
		a.effect.Missed++
	default:
		a.effect.Outcome, a.effect.Made = min(a.effect.Outcome, outcome), append(a.effect.Made, *c)
	}
}

// outcomeOf says whether a change is written, superseded or skipped, or why it fails.
func (a *attempt) outcomeOf(c *change.Change, t *touchedItem, table Table, decided bool) (change.Outcome, error) {
	if superseded, err := a.superseded(c, t, table, decided); superseded || err != nil {
		if c.MissFails && len(a.Changes) > 1 && !c.Stamp.Outranked(t.after) {
			a.doubt(t.Target, conditionHidden)
		}
		return change.Superseded, err
	}
	d := c.Dependence
	if decided || d != nil {
		a.doubtIfOvertaken(t, table)
	}
	if hasTest(c) {
		t.expected = append(t.expected, d.Tested...)
	}
	lacksItem, failsTest := c.IfExists && t.after == nil, hasTest(c) && !d.If(item.WithoutReserved(t.after))
	switch {
	case failsTest && c.MissFails:
		return change.Rejected, errConditionFails
	case lacksItem && c.MissFails:
		return change.Rejected, writer.ErrMissed
	case failsTest, lacksItem:
		return change.Skipped, nil
	case (c.Op == change.Put || c.Op == change.Delete) && writer.HasCounters(t.after):
		return change.Rejected, transform.ErrErasesCounters
	default:
		return change.Written, nil
	}
}

// superseded reports whether a higher version, or a later put or delete, stands for a change.
//
// What a function has decided gives way to a higher version only. It was decided on the items as they are now, and the
// function's other writes count on it: a debit must not be dropped while its credit is made.
func (a *attempt) superseded(c *change.Change, t *touchedItem, table Table, decided bool) (bool, error) {
	if c.Op == change.Update {
		return false, nil
	}
	var tombstone item.Item
	stored, stamp := t.after, c.Stamp
	if table.HasTombstones && (stamp.Version != "" || a.Origin.Late() && !decided) {
		tombstone = a.tombstone(t.Target).after
	}
	if stamp.Outranked(stored) || stamp.Outranked(tombstone) {
		return true, nil
	}
	if stamp.Version != "" && !byAttribute(c) {
		if outranked, err := writer.OutrankedByOwnVersion(c, stored, a.OnConflict); outranked || err != nil {
			return true, err
		}
	}
	switch overtaken := stamp.Precedes(stored); {
	case decided, hasTest(c) && !a.Origin.Late(): // Even if another shard has written later, judge a test on the stored item.
		return false, nil
	case stamp.Precedes(tombstone) && guard.Transacted(tombstone) && c.Op != change.Delete && a.OnConflict != change.Keep:
		return true, writer.DeletedUnseen(c)
	case stamp.Precedes(tombstone), overtaken && (!guard.Merged(stored) || stamp.ReplacedSince(stored)):
		if c.Op == change.Delete {
			a.bury(c, false)
		}
		return true, nil
	case !overtaken || c.Dependence != nil:
		return false, nil
	case a.Transaction && (!a.Origin.Late() || a.OnConflict == change.Overwrite):
		return false, nil
	case a.Transaction && a.OnConflict == change.Keep:
		return true, nil
	default:
		return true, fmt.Errorf("%w, so this %s was not applied, nor the rest of its transaction", writer.ErrOvertaken, c.Op)
	}
}

func hasTest(c *change.Change) bool { return c.Dependence != nil && c.Dependence.If != nil }

func byAttribute(c *change.Change) bool {
	return c.Dependence != nil && c.Dependence.ByAttribute && c.Stamp.Version != ""
}

// change gives the item its next attributes.
func (a *attempt) change(c *change.Change, t *touchedItem, table Table, decided bool) error {
	stored, depends := t.after, decided || c.Dependence != nil
	next, err := attributesAfter(c, stored, table.Schema)
	if err != nil {
		return err
	}
	if c.Op == change.Delete {
		a.bury(c, decided || hasTest(c))
	}
	if next == nil {
		t.after = nil
		return nil
	}
	if c.Op == change.Update {
		writer.NoteUpdate(next, c, table.Schema)
	}
	switch {
	case c.Op == change.Update && !depends: // An update leaves no stamp.
	case depends || c.Stamp.Precedes(stored):
		c.Stamp.IntoTransacted(next, stored)
	case c.Op == change.Merge:
		c.Stamp.IntoMerged(next, stored, a.traits.KeepsBase())
		writer.NoteRemoved(next, c, table.Schema)
	default:
		c.Stamp.IntoPut(next, c.IfExists)
	}
	_, err = item.Measure(next, 0)
	t.after = next
	return err
}

// bury leaves a delete's tombstone, unless a later delete has. onRead says that the delete was decided on what the item had.
func (a *attempt) bury(c *change.Change, onRead bool) {
	tombstone := a.tombstone(c.Target())
	if c.Stamp.Precedes(tombstone.after) {
		return
	}
	tombstone.after = writer.TombstoneOf(c)
	if onRead {
		c.Stamp.NoteTransacted(tombstone.after)
	}
}

// attributesAfter returns a new item, which has not been stamped yet. It is nil if the change deletes the item.
func attributesAfter(c *change.Change, stored item.Item, schema item.Schema) (next item.Item, err error) {
	switch {
	case byAttribute(c):
		next = withNewestValues(c, stored, schema)
	case c.Op == change.Delete:
	case c.Op == change.Put:
		next = item.WithoutReserved(c.Fields)
		guard.SetVersion(next, c.Stamp.Version)
	default:
		next = merged(stored, c.Fields, c.Dependence != nil && c.Dependence.Deep)
		for _, name := range c.Remove {
			delete(next, name)
		}
	}
	if next == nil {
		return nil, nil
	}
	if c.Op == change.Update {
		err = counter.Apply(next, c.Counters)
	}
	if c.Dependence != nil && err == nil {
		err = buildOn(next, stored, c.Dependence, schema)
	}
	return next, err
}

// merged returns a copy of stored with the fields. With deep, a map is merged into a stored map in the same way.
func merged(stored, fields item.Item, deep bool) item.Item {
	next := make(item.Item, len(stored)+len(fields))
	maps.Copy(next, stored)
	for name, value := range fields {
		if ours, theirs := item.Fields(value), item.Fields(stored[name]); deep && ours != nil && theirs != nil {
			value = item.Object(merged(theirs, ours, true))
		}
		next[name] = value
	}
	return next
}

// buildOn sets the attributes of once and append, from their stored values.
func buildOn(next, stored item.Item, d *change.Dependence, schema item.Schema) error {
	for name, value := range d.Once {
		if kept := stored[name]; kept != nil && !item.IsNull(kept) {
			value = kept
		}
		next[name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(d.Append)) {
		var elements []item.Value
		if list, isList := stored[name].(*types.AttributeValueMemberL); isList {
			elements = list.Value
		} else if stored[name] != nil && !item.IsNull(stored[name]) {
			problem := "is stored as " + item.Kind(stored[name]) + ", and append needs a list"
			return fmt.Errorf("%w; %w", &item.FieldError{Field: name, Problem: problem}, writer.ErrStoredValue)
		}
		elements = append(slices.Clip(elements), d.Append[name])
		if d.Keep > 0 {
			elements = elements[max(len(elements)-d.Keep, 0):]
		}
		next[name] = &types.AttributeValueMemberL{Value: elements}
	}
	_, err := schema.ConformIndexes(next)
	return err
}
