package replay

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file gives a repaired item the attributes of Sluice's own that today's pipeline would have left, so that later and late
// writes meet the guard as they would have.

// showsUnreadWrite reports whether a merge or an update from after all the steps has set attributes of the item.
func (r *repair) showsUnreadWrite() bool {
	return r.latest.PrecedesInStream(r.stored) || r.latest.Before(writer.LastSetBy(r.stored))
}

// hasWrongVersion reports whether the item has a version that only the old pipeline gave it. That could turn later puts away.
func (r *repair) hasWrongVersion() bool {
	version := guard.VersionOf(r.stored)
	isDecided := r.was != r.now && len(r.inexact) == len(r.story.inexact) && (r.now.IsWhole() || r.was.IsWhole())
	return r.next != nil && r.stored != nil && isDecided && version == guard.VersionOf(r.was.Item) && version != guard.VersionOf(r.now.Item) &&
		guard.Stamped(r.stored) && !r.isReplacedSince()
}

// stamp is for an item that is changed, and stays.
func (r *repair) stamp() {
	if !r.repeats {
		writer.AdoptUpdates(r.next, r.now.Item)
	}
	if writer.HasCounters(r.was.Item) && !writer.HasCounters(r.now.Item) {
		writer.ForgetUpdates(r.next)
	}
	if !r.rules.Traits.Guard {
		return
	}
	ours, theirs := guard.Of(r.now.Item), guard.Of(r.stored)
	isOlds := theirs.IsOn(r.was.Item) || r.mended != nil && theirs.IsOn(r.mended.Item)
	isGuards := func(name string, _ item.Value) bool { return item.IsReserved(name) && !writer.IsUpdateNote(name) }
	switch {
	case r.stored == nil, (r.now.IsWhole() || r.was.IsWhole()) && (isOlds || theirs.IsZero() || theirs.Before(ours)):
		maps.DeleteFunc(r.next, isGuards)
		for name, value := range r.now.Item {
			if isGuards(name, value) {
				r.next[name] = value
			}
		}
	case r.hasWrongVersion():
		delete(r.next, guard.VersionMarker)
		guard.SetVersion(r.next, guard.VersionOf(r.now.Item))
	case !ours.IsZero() && (theirs.IsZero() || theirs.Before(ours)):
		ours.IntoMerged(r.next, r.stored, r.rules.Traits.KeepsBase())
	}
}

// nextTombstone is the one that today's pipeline would have left. It is the stored one if that is to stay.
func (r *repair) nextTombstone() item.Item {
	ours, theirs := guard.Of(r.now.Tombstone), guard.Of(r.tombstone)
	isOlds := !theirs.IsZero() && theirs.IsOn(r.was.Tombstone)
	switch isExact := len(r.inexact) == len(r.story.inexact) && r.now.Obscured == ""; {
	case r.was == r.now || !isExact || !r.rules.Traits.Guard || ours == theirs:
		return r.tombstone
	case !ours.IsZero() && (isOlds || !ours.Precedes(r.tombstone)):
		if ours == guard.Of(r.was.Tombstone) && (r.stored == nil || r.next != nil) {
			return r.tombstone // It has only expired, or is from before a cutover.
		}
		return r.now.Tombstone
	case isOlds:
		return writer.EmptyTombstone(r.Target)
	default:
		return r.tombstone
	}
}

// hasDeletes reports whether any step has deleted the item, in any of its states.
func (s *story) hasDeletes() bool {
	return slices.ContainsFunc([]*history.State{s.was, s.now, s.tried}, func(state *history.State) bool {
		return state != nil && state.Tombstone != nil
	})
}
