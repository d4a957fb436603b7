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
func (s *story) showsUnreadWrite(stored item.Item) bool {
	return s.latest.PrecedesInStream(stored) || s.latest.Before(writer.LastSetBy(stored))
}

// hasOldsVersion reports whether the item's version is one that the old pipeline gave it.
func (r *repair) hasOldsVersion() bool {
	version := r.stored[guard.VersionMarker]
	return version != nil && (item.Same(version, r.was.Item[guard.VersionMarker]) || r.isOfPast(guard.VersionMarker))
}

// hasOldsTombstone reports whether the tombstone is one that the old pipeline left.
func (r *repair) hasOldsTombstone() bool {
	return guard.Stamped(r.tombstone) && (guard.Of(r.tombstone).IsOn(r.was.Tombstone) || r.inBetween && r.past.hasDelete(r.tombstone))
}

// hasWrongVersion reports whether the item stays, and has another version than today's pipeline would have given it. Later puts
// would be judged by that.
func (r *repair) hasWrongVersion() bool {
	isDecided := r.was != r.now && r.isExact() && (r.now.IsWhole() || r.was.IsWhole()) && !r.isReplacedSince()
	isOlds := r.hasOldsVersion() || !guard.HasVersion(r.stored) && guard.Stamped(r.stored) && !guard.HasVersion(r.was.Item)
	isOutdated := guard.HasVersion(r.stored) && guard.VersionOf(r.stored) < guard.VersionOf(r.now.Item)
	return r.next != nil && isDecided && (isOlds || isOutdated) &&
		guard.VersionOf(r.stored) != guard.VersionOf(r.now.Item) && r.now.Doubts.Any() == ""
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
	isOlds := theirs.IsOn(r.was.Item) || r.inBetween && r.now.Doubts.Any() == "" && !r.showsUnreadWrite(r.stored)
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
	switch isOlds := r.hasOldsTombstone(); {
	case r.was == r.now || !r.isExact() || r.now.Obscured != "" || !r.rules.Traits.Guard || ours == theirs:
		return r.tombstone
	case !ours.IsZero() && (isOlds || !ours.Precedes(r.tombstone)):
		if !isOlds && ours == guard.Of(r.was.Tombstone) && (r.stored == nil || r.next != nil) {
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
