package pipeline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
)

// deleteAction is what a write does when its source row is deleted. It is empty until link has given it its default.
type deleteAction string

const (
	deleteItem  deleteAction = "delete"
	writeOldRow deleteAction = "write"
	skipWrite   deleteAction = "skip"
)

func (c *compiler) onDelete(k key, s scalar) deleteAction {
	if !s.given() {
		return ""
	}
	action := c.choice(k, s, string(deleteItem), string(writeOldRow), string(skipWrite))
	c.shapes(k, action)
	return deleteAction(action)
}

// seesDeletes reports whether a document can say that its row was deleted.
func (p *Pipeline) seesDeletes() bool { return p.deleteWhen != nil || p.format.HasChanges() }

// settleOnDelete checks a write's on_delete against the rest of the file, or gives it its default.
func (c *compiler) settleOnDelete(p *Pipeline, r *route, w *write) {
	switch {
	case w.onDelete != "":
		if !p.seesDeletes() {
			c.fail(w.key.child("on_delete"), "needs format: debezium, dms or dynamodb, or delete_when, which say that a row is deleted")
		}
	case w.op != change.Update && w.append != nil && p.seesDeletes():
		c.fail(w.key.child("append"), "needs on_delete, because one deleted row would delete the item with all that other rows have appended; "+
			"give on_delete: skip to keep the item, or on_delete: delete if it belongs to that row alone")
	case w.op != change.Update:
		w.onDelete, w.mayShareItem = deleteItem, w.condition.exists || w.condition.absent
	case p.deleteWhen != nil && !w.track:
		c.fail(key{"delete_when"}, "cannot go with write: update, because a delete would erase sums that other shards are adding to; "+
			"give the update on_delete: skip or write")
	case w.gate.passesOnlyDeletes(p.format):
		w.onDelete = writeOldRow // It would otherwise never be made.
	case w.track:
		w.onDelete = skipWrite // takeBack deals with a deleted row.
	case r.alwaysDeletes() && w.gate.tellsDeletesFromInserts(p.format):
		// Both are needed. A route such as when: {status: cancelled} also deletes an item, but it has counted its row already
		// by the time that the row is deleted.
		w.onDelete = writeOldRow
	default:
		w.onDelete, w.skipsDeletesUnasked = skipWrite, true
	}
}

// alwaysDeletes reports whether the route has a write: delete that all its documents get.
func (r *route) alwaysDeletes() bool {
	return slices.ContainsFunc(r.writes, func(w *write) bool { return w.op == change.Delete && w.when == nil && w.onDelete != skipWrite })
}

// isDeleted reports whether a document says that its row was deleted.
func (p *Pipeline) isDeleted(r *reading) bool {
	return r.row.State == format.Deleted || p.deleteWhen.matches(r.Scope)
}

// checkOldRow refuses to store a deleted row as a whole if the change brings little more than its key.
func (p *Pipeline) checkOldRow(w *write, r *reading) error {
	if w.pick != nil || w.op != change.Put && w.op != change.Merge {
		return nil
	}
	columns := slices.Sorted(maps.Keys(item.Fields(r.row.Fields)))
	if _, err := r.row.OldRow(columns); err != nil {
		return fmt.Errorf("on_delete: write stores the old row, and %w", err)
	}
	return nil
}
