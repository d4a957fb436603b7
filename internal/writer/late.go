package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file is about changes that fail their condition, mostly because a later write came first. A later put or delete
// makes them needless. A later merge does not. It has overtaken them, and they belong beneath it: the item should be as if
// they had come first.

var (
	// ErrOvertaken means that the guard turned a change away which later writes do not stand for.
	ErrOvertaken = errors.New("a later write reached the item first")
	// ErrMissed is the failure of a write with else: fail.
	ErrMissed = errors.New("its item does not exist at this point in the stream, and the write has if: exists with else: fail")
)

const existenceUnknown = "a write with if: exists was applied, though the item may have been created only after it"

// isLate reports whether the write that stamped the item may have passed this one. The later merges of a parked write's own shard
// follow it. So if one has stamped the item, the parked write is only being made again, as in a redelivery.
func (b *batch) isLate(write *change.Change, stored item.Item) bool {
	return b.origin.Redriven() || b.origin.Late() && guard.Stamped(stored) && !write.Stamp.SameShard(stored)
}

// turnedAway gives a change that failed its condition its result. overlaid names the attributes that later changes are
// known to have set.
func (c *chain) turnedAway(ctx context.Context, write *change.Change, failed change.Result, overlaid map[string]bool) change.Result {
	result, attempts := failed, failed.Attempts
	for range c.batch.writer.writes.Attempts {
		if buried(result.Err) {
			result = c.againstTombstone(ctx, write)
		} else {
			result = c.against(ctx, write, storedIn(result.Err), overlaid)
		}
		attempts += result.Attempts
		if !retry.ConditionFailed(result.Err) {
			result.Attempts = attempts
			return result
		}
	}
	return change.After(errKeptChanging, attempts)
}

// DeletedUnseen is the failure of a late write whose item a transaction has deleted since, for what it read there.
func DeletedUnseen(write *change.Change) error {
	return fmt.Errorf("%w, so this %s was not applied; a transaction did not see it, and has deleted the item", ErrOvertaken, write.Op)
}

// againstTombstone decides what becomes of a change that a later delete has turned away.
func (c *chain) againstTombstone(ctx context.Context, write *change.Change) change.Result {
	w, superseded := c.batch.writer, change.Result{Outcome: change.Superseded}
	mayMeetTransaction := c.batch.origin.Redriven() && (w.config.Traits.Transacts || write.OtherPipeline)
	if !mayMeetTransaction || write.Op == change.Delete || write.OnConflict == change.Keep {
		return superseded
	}
	switch tombstone, err := w.tombstones.get(ctx, TombstoneKey(write.Target())); {
	case err != nil:
		return change.After(err, 0)
	case guard.Transacted(tombstone) && !write.Stamp.Outranked(tombstone):
		return change.After(DeletedUnseen(write), 0)
	default:
		return superseded
	}
}

// against decides what becomes of a change, given the item that turned it away. It may send what is left of the change,
// and so fail a condition again.
func (c *chain) against(ctx context.Context, write *change.Change, stored item.Item, overlaid map[string]bool) change.Result {
	superseded, stamp := change.Result{Outcome: change.Superseded}, write.Stamp
	overtaken, late := stamp.Precedes(stored), c.batch.isLate(write, stored)
	putIsLater := overtaken && (!guard.Merged(stored) || stamp.ReplacedSince(stored))
	switch {
	case putIsLater && late && write.Op == change.Delete && guard.Conditional(stored):
		return c.deleteBeforeConditionalPut(ctx, write, stored)
	case putIsLater, overtaken && (stamp.Outranked(stored) || stamp.IsBase(stored)):
		return superseded
	case write.Op != change.Merge && HasCounters(stored):
		return c.againstCounters(ctx, write, stored)
	case write.IfExists && stored == nil && late && stamp.Version != "":
		return c.putBeforeOutrankedDelete(ctx, write)
	case write.IfExists && (stored == nil || stamp.StartedSince(stored)):
		return missed(write)
	case stored == nil:
		return superseded // The item was there a moment ago, and has been deleted since.
	case overtaken && !late && stamp.SameShard(stored):
		// This is a redelivery. The order table lets no merge pass an unfinished write, so this one has had its outcome.
		return superseded
	}
	var result change.Result
	if overtaken {
		result = c.beneath(ctx, write, stored, overlaid)
	} else {
		result = c.mergeIntoCounters(ctx, write, stored)
	}
	lastSet := LastSetBy(stored)
	existed := stamp.Follows(stored) || !lastSet.IsZero() && lastSet.Before(stamp)
	if write.IfExists && result.Outcome == change.Written && !existed {
		result.Doubt = existenceUnknown
	}
	return result
}

// againstCounters refuses a put or a delete of an item with counters. The exception is a write that an earlier attempt
// made before the item had them: it is superseded.
func (c *chain) againstCounters(ctx context.Context, write *change.Change, stored item.Item) change.Result {
	refused := change.After(transform.ErrErasesCounters, 0)
	// Another pipeline, or a dead letter that was edited, can make a different write with the same stamp.
	mayDiffer := write.OtherPipeline || c.batch.origin.Kind == change.FromLetter
	if mayDiffer && write.Op == change.Put && !isBeneathUpdates(write, stored) {
		return refused
	}
	stamped := stored
	if write.Op == change.Delete {
		tombstone, err := c.batch.writer.tombstones.of(ctx, write.Key)
		if err != nil {
			return change.After(err, 0)
		}
		stamped = tombstone
	}
	if write.Guarded() && write.Stamp.IsOn(stamped) {
		return change.Result{Outcome: change.Superseded}
	}
	return refused
}

// deleteBeforeConditionalPut leaves a late delete to the operator. The put after it would have been skipped, unless another
// write created the item again in between, which the item does not show.
func (c *chain) deleteBeforeConditionalPut(ctx context.Context, write *change.Change, stored item.Item) change.Result {
	switch {
	case write.OnConflict == change.Keep:
		return change.Result{Outcome: change.Superseded}
	case HasCounters(stored):
		return change.After(transform.ErrErasesCounters, 0)
	case write.OnConflict == change.Overwrite:
		return c.delete(ctx, write, guard.Unchanged(stored))
	default:
		return change.After(fmt.Errorf("%w, so this delete was not applied; a put with if: exists has replaced the item since", ErrOvertaken), 0)
	}
}

// putBeforeOutrankedDelete is for a late put with a version and if: exists, whose item is missing. If a later delete with a
// lower version has removed the item, the put is made: in order, it would have come first and outranked that delete.
func (c *chain) putBeforeOutrankedDelete(ctx context.Context, write *change.Change) change.Result {
	tombstone, err := c.batch.writer.tombstones.of(ctx, write.Key)
	if err != nil {
		return change.After(err, 0)
	}
	if !write.Stamp.PrecedesInStream(tombstone) {
		return missed(write)
	}
	unconditional := *write
	unconditional.IfExists = false
	return c.sendWhole(ctx, &unconditional)
}

func missed(write *change.Change) change.Result {
	if write.MissFails {
		return change.After(ErrMissed, 0)
	}
	return change.SkippedFor(change.Missed)
}

// mergeIntoCounters makes a late merge that no put or merge has overtaken, into an item that later updates may have reached.
func (c *chain) mergeIntoCounters(ctx context.Context, write *change.Change, stored item.Item) change.Result {
	if write.Op != change.Merge {
		return c.sendWhole(ctx, write) // The item has changed since it turned the write away.
	}
	conflicts := conflictsWithUpdates(write, stored, c.batch.schema)
	switch {
	case len(conflicts) == 0, write.OnConflict == change.Overwrite:
	case write.OnConflict == change.Leave:
		return conflictError(write, stored, conflicts)
	default:
		rest := *write
		rest.Fields, rest.Remove = maps.Clone(write.Fields), slices.Clone(write.Remove)
		maps.DeleteFunc(rest.Fields, func(name string, _ item.Value) bool { return slices.Contains(conflicts, name) })
		rest.Remove = slices.DeleteFunc(rest.Remove, func(name string) bool { return slices.Contains(conflicts, name) })
		write = &rest
	}
	return c.sendMerge(ctx, write, write, false)
}

// mergeBeneath applies late merges, of which the first ones are older than the item's stamp. The newer ones go first, and then
// the older ones from the newest back, so that each yields to what the later ones set. It returns how many links it handled.
func (c *chain) mergeBeneath(ctx context.Context, links []link, failed change.Result) int {
	if end := slices.IndexFunc(links, func(l link) bool { return l.Op != change.Merge }); end >= 0 {
		links = links[:end]
	}
	overtaken := 0
	for overtaken < len(links) && links[overtaken].Stamp.Precedes(storedIn(failed.Err)) {
		overtaken++
	}
	if result := c.moveStart(ctx, links[0].Change, storedIn(failed.Err)); !result.Outcome.Succeeded() {
		conclude(links, result)
		return len(links)
	}
	c.write(ctx, links[overtaken:])
	overlaid := map[string]bool{}
	for i, l := range slices.Backward(links) {
		if i < overtaken {
			*l.result = c.placeMerge(ctx, l.Change, overlaid)
			l.result.Attempts += failed.Attempts
		}
		if outcome := l.result.Outcome; outcome == change.Written || outcome == change.Superseded {
			for _, name := range l.SetAttributes(c.batch.schema) {
				overlaid[name] = true
			}
		}
	}
	return len(links)
}

// moveStart notes that an item was created by an overtaken merge, and not by the newer merge that reached the table first.
// Otherwise a late write with if: exists that lies between the two would miss.
func (c *chain) moveStart(ctx context.Context, write *change.Change, stored item.Item) change.Result {
	if !write.Stamp.StartedSince(stored) {
		return change.Result{Outcome: change.Superseded}
	}
	fields := c.batch.schema.KeyAttributes(write.Fields)
	write.Stamp.IntoStart(fields)
	update := c.update(&expression{Condition: guard.Unchanged(stored)}, fields, nil)
	result := c.sendAction(ctx, write, write, types.TransactWriteItem{Update: update})
	if retry.ConditionFailed(result.Err) {
		return change.After(errKeptChanging, result.Attempts)
	}
	return result
}

// placeMerge reads the item again, as the merges after this one have just changed it.
func (c *chain) placeMerge(ctx context.Context, write *change.Change, overlaid map[string]bool) change.Result {
	stored, err := c.read(ctx, write.Fields)
	if err != nil {
		return change.After(err, 0)
	}
	result := c.against(ctx, write, stored, overlaid)
	if retry.ConditionFailed(result.Err) {
		return c.turnedAway(ctx, write, result, overlaid)
	}
	return result
}

// beneath applies an overtaken change as far as that is exact, or as the operator has chosen. The item keeps its stamp.
func (c *chain) beneath(ctx context.Context, write *change.Change, stored item.Item, overlaid map[string]bool) change.Result {
	d := differenceOf(write, stored, c.batch.schema, overlaid)
	switch late := c.batch.isLate(write, stored); {
	case !late && len(d.lacking)+len(d.conflicts) == 0:
		return change.Result{Outcome: change.Superseded}
	case !late:
		return change.After(fmt.Errorf("this %s was not applied: %w", write.Op, ErrOvertaken), 0)
	case len(d.conflicts) > 0 && write.OnConflict == change.Leave:
		return conflictError(write, stored, d.conflicts)
	case guard.Transacted(stored) && write.OnConflict == change.Leave:
		// Equal values prove nothing: the transaction may have added its 5 to nothing, where this write's 5 should have been.
		return change.After(fmt.Errorf("%w, so this %s was not applied; a transaction did not see it", ErrOvertaken, write.Op), 0)
	case len(d.conflicts) > 0 && write.Op == change.Delete && write.OnConflict == change.Overwrite:
		return c.delete(ctx, write, guard.Unchanged(stored))
	}
	names := d.lacking
	if write.OnConflict == change.Overwrite {
		names = append(names, d.conflicts...)
	}
	// A put can have more attributes than one expression takes. Its base goes with the last, to say that it is applied whole.
	for len(names) > change.MaxMergeFields {
		result := c.setBeneath(ctx, write, stored, names[:change.MaxMergeFields], false)
		if !result.Outcome.Succeeded() {
			return result
		}
		names = names[change.MaxMergeFields:]
	}
	return c.setBeneath(ctx, write, stored, names, write.Op == change.Put)
}

// setBeneath gives some attributes the change's values. asBase also makes it the item's base, which a put needs even if it has
// nothing to set: the item then shows that it existed from there on, and that older writes are superseded.
func (c *chain) setBeneath(ctx context.Context, write *change.Change, stored item.Item, names []string, asBase bool) change.Result {
	fields, remove := c.batch.schema.KeyAttributes(write.Fields), []string(nil)
	for _, name := range names {
		if value := write.Fields[name]; value != nil {
			fields[name] = value
		} else if write.Op == change.Merge {
			remove = append(remove, name)
		}
	}
	if asBase {
		write.Stamp.IntoBase(fields)
	}
	e := &expression{Condition: guard.Unchanged(stored)}
	e.addNames(removedAttribute, namesToNote(write.Remove, c.batch.schema))
	if len(fields)+len(remove)+len(e.adds) == len(c.batch.schema.Key) {
		return change.Result{Outcome: change.Superseded}
	}
	update := c.update(e, fields, remove)
	return c.sendAction(ctx, write, write, types.TransactWriteItem{Update: update})
}
