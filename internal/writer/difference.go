package writer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// difference is how an overtaken change and its item differ, by attribute.
type difference struct {
	// lacking attributes are missing from the item, so no later write has set them, and the change's values are right.
	lacking []string
	// conflicts have another value in the item, which may be older or newer than the change's.
	conflicts []string
}

func differenceOf(write *change.Change, stored item.Item, schema item.Schema, overlaid map[string]bool) (d difference) {
	// If a later merge created the item, all that it has is newer than the change.
	allNewer := write.Stamp.StartedSince(stored)
	names := write.SetAttributes(schema)
	if write.Op != change.Merge && !allNewer {
		names = slices.AppendSeq(names, maps.Keys(stored)) // A put or a delete also removes what came before it.
	}
	slices.Sort(names)
	withUpdates := conflictsWithUpdates(write, stored, schema)
	for _, name := range slices.Compact(names) {
		ours, theirs := write.Fields[name], stored[name]
		switch {
		case overlaid[name] || item.IsReserved(name):
		case slices.Contains(withUpdates, name):
			d.conflicts = append(d.conflicts, name)
		case item.Same(ours, theirs):
		case theirs == nil && !mayBeRemoved(stored, schema, name):
			d.lacking = append(d.lacking, name)
		case allNewer && write.Op == change.Put && theirs != nil:
		default:
			d.conflicts = append(d.conflicts, name)
		}
	}
	return d
}

// conflictsWithUpdates lists the attributes of a late merge that an update may have changed after it.
func conflictsWithUpdates(write *change.Change, stored item.Item, schema item.Schema) (conflicts []string) {
	if !HasCounters(stored) {
		return nil
	}
	for _, name := range write.SetAttributes(schema) {
		differs := !item.Same(write.Fields[name], stored[name]) && (stored[name] != nil || indexed(schema, name))
		// An equal counter proves nothing: 5 may be the sum of later adds, which belong on top of this merge's 5.
		if isCounter(stored, name) || differs && setByLaterUpdate(stored, name, write.Stamp) {
			conflicts = append(conflicts, name)
		}
	}
	slices.Sort(conflicts)
	return conflicts
}

// removedAttribute names the attributes that merges have removed since the last put, but for index keys.
// It is a stored format: see docs/formats.md.
const removedAttribute = item.ReservedPrefix + "Removed"

// mayBeRemoved reports whether the item may lack an attribute because a write has removed it.
func mayBeRemoved(stored item.Item, schema item.Schema, name string) bool {
	return indexed(schema, name) || guard.Transacted(stored) || slices.Contains(namesIn(stored, removedAttribute), name)
}

// namesToNote leaves index keys out of the attributes that a merge removes. Any merge may remove those, by a null.
func namesToNote(removed []string, schema item.Schema) []string {
	return slices.DeleteFunc(slices.Clone(removed), func(name string) bool { return indexed(schema, name) })
}

// indexed reports whether an attribute is an index's key.
func indexed(schema item.Schema, name string) bool {
	return slices.ContainsFunc(schema.Indexed, func(a item.KeyAttribute) bool { return a.Name == name })
}

// same reports whether two values are equal, or both missing.
// conflictError quotes the values, so that they stay out of logs, and so that a report groups all conflicts as one cause.
func conflictError(write *change.Change, stored item.Item, conflicts []string) change.Result {
	const shown = 5
	show := func(value item.Value) string {
		if value == nil {
			return "absent"
		}
		return fmt.Sprintf("%.60q", fmt.Sprint(item.Plain(value)))
	}
	var parts []string
	for _, name := range conflicts[:min(len(conflicts), shown)] {
		parts = append(parts, fmt.Sprintf("%.60s (stored %s, here %s)", name, show(stored[name]), show(write.Fields[name])))
	}
	if more := len(conflicts) - shown; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	return change.After(fmt.Errorf("%w, so this %s was not applied; they differ in %s", ErrOvertaken, write.Op, strings.Join(parts, ", ")), 0)
}
