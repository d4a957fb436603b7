package writer

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// A transaction's writes are made in its commit, and not by the writer. This file has what they must share with the writer's.

// ChangeMarkers lists the attributes that show whether Sluice has written an item since it was read. A further update of its
// counters shows only in those.
func ChangeMarkers() []string {
	return append(guard.ChangeMarkers(), hasCountersAttribute, counterNamesAttribute, setByAttribute)
}

// CounterNames lists the attributes that updates have used as counters.
func CounterNames(stored item.Item) (names []string) {
	for _, use := range namesIn(stored, counterNamesAttribute) {
		names = append(names, use[1:])
	}
	return names
}

// LateUpdate takes out of a late update the set attributes that a later write may have set, as setLate does for a sum.
// doubt says why the item may then differ from the one-by-one result.
func LateUpdate(update change.Change, stored, tombstone item.Item, schema item.Schema) (_ change.Change, doubt string) {
	switch {
	case update.Stamp.Precedes(stored):
		doubt = addedAfterWrite
	case dependsOnOrder(&update, stored):
		doubt = addedOutOfOrder
	case update.Stamp.Precedes(tombstone):
		doubt = addedAfterDelete
	}
	update.Fields, update.Remove = maps.Clone(update.Fields), slices.Clone(update.Remove)
	for _, name := range update.SetAttributes(schema) {
		differs := !item.Same(update.Fields[name], stored[name]) && (stored[name] != nil || mayBeRemoved(stored, schema, name))
		if isCounter(stored, name) || differs && (update.Stamp.Precedes(stored) || setByLaterUpdate(stored, name, update.Stamp)) {
			delete(update.Fields, name)
			update.Remove, doubt = slices.DeleteFunc(update.Remove, func(removed string) bool { return removed == name }), keptStoredValues
		}
	}
	return update, doubt
}

// NoteUpdate gives an item in memory the attributes that an update leaves beside its counters.
func NoteUpdate(next item.Item, update *change.Change, schema item.Schema) {
	next[oldUpdatesAttribute], next[hasCountersAttribute] = item.Bool(hadOldUpdates(next)), item.Bool(true)
	addNames(next, counterNamesAttribute, usesOf(update))
	addNames(next, setNamesAttribute, update.SetAttributes(schema))
	if !newestSet(update).Before(LastSetBy(next)) {
		maps.Copy(next, setterOf(update, update.SetAttributes(schema)))
	}
}

// NoteRemoved gives an item in memory the note that a merge leaves of what it removes.
func NoteRemoved(next item.Item, merge *change.Change, schema item.Schema) {
	addNames(next, removedAttribute, namesToNote(merge.Remove, schema))
}

func addNames(attributes item.Item, attribute string, names []string) {
	if len(names) > 0 {
		attributes[attribute] = item.Union(attributes[attribute], &types.AttributeValueMemberSS{Value: names})
	}
}

// HasTombstones reports whether the table may have any.
func (w *Writer) HasTombstones(ctx context.Context) (bool, error) {
	if w.config.Traits.Code {
		return true, nil // Go code may make its first delete at any time.
	}
	err := w.tombstones.readFlag(ctx)
	return w.tombstones.exist, err
}

// NoteDeletes must succeed before a transaction leaves a tombstone for the table.
func (w *Writer) NoteDeletes(ctx context.Context) error { return w.tombstones.writeFlag(ctx) }

// AwaitRate returns once the pipeline's rate allows another write, or ctx has ended.
func (w *Writer) AwaitRate(ctx context.Context) {
	if w.rate != nil {
		w.rate.Wait(ctx, 0, 0)
	}
}

// ChargeRate has later writes wait for the write units that a transaction has used.
func (w *Writer) ChargeRate(units int) {
	if w.rate != nil {
		w.rate.Charge(units)
	}
}
