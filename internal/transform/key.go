package transform

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// A document's own item is the one that it puts or merges, or else deletes. Its counters are shared with many other documents,
// so their keys would not help anyone to find it.

func indexOfOwn[W any](writes []W, opOf func(W) change.Op) int {
	if at := slices.IndexFunc(writes, func(w W) bool { return opOf(w) == change.Put || opOf(w) == change.Merge }); at >= 0 {
		return at
	}
	return slices.IndexFunc(writes, func(w W) bool { return opOf(w) == change.Delete })
}

// OwnKey gives the key of a document's own item, if it has one.
func OwnKey(changes []change.Change) (_ item.Key, found bool) {
	if at := indexOfOwn(changes, func(c change.Change) change.Op { return c.Op }); at >= 0 {
		return changes[at].Key, true
	}
	return item.Key{}, false
}

// OwnKeyOf is OwnKey for writes that have not been checked. The key is zero if it is not valid, or its table cannot be described.
func (t Traits) OwnKeyOf(writes []change.Write, tables Tables) (_ item.Key, found bool) {
	at := indexOfOwn(writes, func(w change.Write) change.Op { return w.Op })
	if at < 0 {
		return item.Key{}, false
	}
	// Ignore the errors: the key only describes a failure, which stands whatever else is wrong.
	table, err := tables(writes[at].Table)
	if err != nil {
		return item.Key{}, true
	}
	c, _ := t.conform(record.Position{}, writes[at], table)
	return c.Key, true
}
