// Package model states Sluice's one rule: the tables end as if each document had been applied alone, in order.
// It shares no code with the engine, and knows nothing of batches, retries or crashes.
package model

import (
	"maps"
	"slices"
)

// Kind is a kind of write.
type Kind int

// The kinds of write.
const (
	Put Kind = iota
	Merge
	Delete
	Update
	Transact
)

// Condition is what a write does when its item is missing, or fails its Test.
type Condition int

// The conditions.
const (
	Always     Condition = iota // It creates the item.
	ExistsSkip                  // if: exists
	ExistsFail                  // if: exists, with else: fail
)

// Key names an item of a table.
type Key struct{ Table, Partition, Sort string }

// Write is one change to one item.
type Write struct {
	Kind Kind
	Key  Key
	If   Condition
	// Version orders a put or a delete in place of its position. Zero means none.
	Version int64
	// Refused says that DynamoDB refuses it for good, for what it has.
	Refused bool
	// Set has the attributes that a put, a merge or an update sets.
	Set map[string]Value
	// Remove names the attributes that a merge removes.
	Remove []string
	// The counters of an update.
	Add, Max, Min map[string]int64
	Union         map[string]string
	Dependence
	// Function is all that a Transact has.
	Function func(Tx) error
}

// Document is what one document asks for.
type Document struct {
	// ID is what dedupe knows it by. Empty means that dedupe does not apply.
	ID string
	// Text stands for its bytes. Two documents with one ID and one Text are exact repeats.
	Text   string
	Writes []Write
}

// Outcome is what became of a document.
type Outcome int

// The outcomes. All but Failed count as succeeded.
const (
	Applied   Outcome = iota
	Missed            // A write was skipped because its item was missing.
	Duplicate         // Dedupe skipped it.
	Failed            // It is a dead letter.
)

// Tables is the state of all tables. The zero value is not usable: see New.
type Tables struct {
	Items map[Key]Item
	// counted has the items that an update has reached.
	counted map[Key]bool
	// versions has each item's versions, and outlives a delete.
	versions map[Key]versions
	// owners has the documents that have had each dedupe id, in order.
	owners map[string][]owner
	// history has the writes of the items that go by the versions of attributes.
	history map[Key][]Write
}

// versions are those of an item's last put and last delete. Either is zero if that write had none.
type versions struct{ put, deleted int64 }

// after gives the versions after a write, and reports whether a higher version stands for that write.
func (v versions) after(w Write) (next versions, outranked bool) {
	outranked = w.Version != 0 && w.Version < max(v.put, v.deleted)
	switch w.Kind {
	case Put:
		v.put = w.Version
	case Delete:
		v = versions{deleted: w.Version}
	case Merge, Update, Transact:
	}
	return v, outranked
}

type owner struct {
	text string
	// leftNothing says that the document failed without changing any item.
	leftNothing bool
}

// New returns empty tables.
func New() *Tables {
	return &Tables{
		Items: map[Key]Item{}, counted: map[Key]bool{}, versions: map[Key]versions{}, owners: map[string][]owner{}, history: map[Key][]Write{},
	}
}

// Expire removes an item as DynamoDB's time to live does, with all that Sluice kept in it.
func (t *Tables) Expire(key Key) {
	if t.Items[key] != nil {
		delete(t.Items, key)
		delete(t.counted, key)
		delete(t.versions, key)
		delete(t.history, key)
	}
}

// Apply applies one document. If any of its writes depends on what is stored, they are all one transaction.
func (t *Tables) Apply(d Document) Outcome {
	if len(d.Writes) == 0 {
		return Applied
	}
	// Only a corrected copy of documents that all failed, and left nothing behind, may have the same id.
	if slices.ContainsFunc(t.owners[d.ID], func(o owner) bool { return !o.leftNothing || o.text == d.Text }) {
		return Duplicate
	}
	var outcomes []Outcome
	if slices.ContainsFunc(d.Writes, Write.depends) {
		outcomes = []Outcome{t.transact(d.Writes)}
	} else {
		outcomes = t.writeEach(d)
	}
	if d.ID != "" {
		succeeded := func(o Outcome) bool { return o != Failed }
		t.owners[d.ID] = append(slices.Clip(t.owners[d.ID]), owner{text: d.Text, leftNothing: !slices.ContainsFunc(outcomes, succeeded)})
	}
	return slices.Max(outcomes)
}

// writeEach is for a document that is no transaction. Its puts, merges and deletes of one item fail together. Those of other
// items are then still made, but its updates are not. If an update fails, all its other writes are still made.
func (t *Tables) writeEach(d Document) (outcomes []Outcome) {
	failing := t.Clone().failingItems(d)
	for _, w := range d.Writes {
		switch {
		case w.Kind != Update && failing[w.Key]:
			outcomes = append(outcomes, Failed)
		case w.Kind != Update || len(failing) == 0:
			outcomes = append(outcomes, t.write(w))
		}
	}
	return outcomes
}

// failingItems applies the document's writes, and returns the items for which a put, a merge or a delete failed.
func (t *Tables) failingItems(d Document) map[Key]bool {
	failing := map[Key]bool{}
	for _, w := range d.Writes {
		if t.write(w) == Failed && w.Kind != Update {
			failing[w.Key] = true
		}
	}
	return failing
}

// Clone returns a copy. It shares the items, which is safe because write replaces an item and never changes one.
func (t *Tables) Clone() *Tables {
	return &Tables{maps.Clone(t.Items), maps.Clone(t.counted), maps.Clone(t.versions), maps.Clone(t.owners), maps.Clone(t.history)}
}

func (t *Tables) write(w Write) Outcome {
	stored, holds := t.Items[w.Key]
	if w.Test != nil {
		holds = w.Test(stored)
	}
	nextVersions, outranked := t.versions[w.Key].after(w)
	switch {
	case w.Refused:
		return Failed
	case outranked:
		return Applied
	case !holds && w.If == ExistsSkip:
		return Missed
	case !holds && w.If == ExistsFail:
		return Failed
	case t.counted[w.Key] && (w.Kind == Put || w.Kind == Delete):
		return Failed // It would erase the counters.
	}
	next, fits := stored.after(w)
	if !fits {
		return Failed
	}
	if w.ByAttribute {
		next = t.byVersion(w)
	}
	if w.Kind == Update {
		t.counted[w.Key] = true
	}
	t.Items[w.Key], t.versions[w.Key] = next, nextVersions
	if next == nil {
		delete(t.Items, w.Key)
	}
	return Applied
}
