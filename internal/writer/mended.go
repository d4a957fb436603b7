package writer

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// A replay rewrites items itself. This file keeps the attributes that updates leave beside their counters right through that.

// IsUpdateNote reports whether a reserved attribute is one that updates leave. The others are the guard's.
func IsUpdateNote(name string) bool {
	notes := []string{hasCountersAttribute, counterNamesAttribute, setNamesAttribute, setByAttribute, lastSetAttribute, oldUpdatesAttribute}
	return slices.Contains(notes, name) || strings.HasPrefix(name, numberPrefix)
}

// SetNames lists the attributes that updates have set or removed.
func SetNames(stored item.Item) []string { return namesIn(stored, setNamesAttribute) }

// AdoptUpdates notes in an item that it has had the updates which another shows.
func AdoptUpdates(next, updated item.Item) {
	if !HasCounters(updated) {
		return
	}
	next[oldUpdatesAttribute], next[hasCountersAttribute] = item.Bool(hadOldUpdates(next)), item.Bool(true)
	for _, attribute := range []string{counterNamesAttribute, setNamesAttribute} {
		addNames(next, attribute, namesIn(updated, attribute))
	}
}

// ForgetUpdates lets an item be put and deleted again, if nothing is left in it that an update has made.
func ForgetUpdates(next item.Item) {
	isLeft := func(name string) bool { return next[name] != nil }
	if !hadOldUpdates(next) && !slices.ContainsFunc(CounterNames(next), isLeft) {
		maps.DeleteFunc(next, func(name string, _ item.Value) bool { return IsUpdateNote(name) })
	}
}

// EmptyTombstone stands in place of a tombstone that is taken back. It turns no write away. An operator may not delete status items.
func EmptyTombstone(of change.Target) item.Item {
	tombstone := TombstoneKey(of)
	tombstone["expiresAt"] = expiry(0)
	return tombstone
}
