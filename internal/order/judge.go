package order

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// State is how far a write of the window has come.
type State int

// The states.
const (
	Unsent   State = iota // It asks for a verdict.
	Applied               // It succeeded. An update is then owed until its document is settled.
	Parked                // It is going into a parcel.
	Failed                // It failed, or its document did.
	NotKnown              // Its document waits for a call or for its dedupe id, or its result must be stored first: see MustSettleFirst.
)

// Write is one write of the window.
type Write struct {
	// Change is nil for a document whose writes are not known, which may be for any item.
	*change.Change
	State State
	// BesideUpdate says that its document also has an update.
	BesideUpdate bool
}

// Before is the unfinished writes that come before the whole window.
type Before struct {
	Parked change.ParkedPartitions
	// FailingLetters has the items of the dead letters that a redrive has had to leave.
	FailingLetters map[change.Target]bool
	// UnseenLetters says that the redrive did not receive every dead letter.
	UnseenLetters bool
}

// Window is a run of writes, in the order of the stream.
type Window struct {
	Before
	Writes []Write
	Origin change.Origin
	// ChecksTombstones says that the drain of whatever is parked now will look for tombstones.
	ChecksTombstones bool
	// Schema gives the schema of a table that a write names.
	Schema func(table string) item.Schema
}

// Verdict is what an unsent write may do. The zero value is to go at once, without parking.
type Verdict struct {
	// WaitsFor is None for a write that is ready.
	WaitsFor Obstacle
	// MayPark says that a ready write may go into a parcel if its key turns out to be hot.
	MayPark bool
}

// Judge makes one pass over the window, and returns a verdict for each write.
func Judge(w Window) []Verdict {
	j := judge{Window: w, parkedHere: change.ParkedPartitions{}, inItem: map[change.Target]*unfinished{}}
	j.anywhere[UnseenLetter] = w.UnseenLetters
	pinned := j.pinnedPartitions()
	verdicts := make([]Verdict, len(w.Writes))
	for i, write := range w.Writes {
		if write.State == Unsent {
			obstacle := j.obstacleTo(write.Change)
			// A document's updates are summed when its shard's mark passes it, so all its other writes must be done by then.
			mayPark := obstacle == None && !write.BesideUpdate && !pinned[partitionOf(write.Change)]
			verdicts[i] = Verdict{WaitsFor: obstacle, MayPark: mayPark}
		}
		j.note(write, verdicts[i])
	}
	return verdicts
}

// judge remembers the obstacles that the pass has met so far.
type judge struct {
	Window
	anywhere   [obstacles]bool
	parkedHere change.ParkedPartitions
	inItem     map[change.Target]*unfinished
}

// unfinished is the obstacles in one item.
type unfinished struct {
	has [obstacles]bool
	// updated has the attributes that the item's owed updates name.
	updated map[string]bool
}

type partition struct{ table, key string }

func partitionOf(c *change.Change) partition { return partition{c.Table, c.Key.Partition} }

// pinnedPartitions are those in which nothing may park, because some write there would have to wait for the parcel.
func (j *judge) pinnedPartitions() map[partition]bool {
	pinned := map[partition]bool{}
	for _, write := range j.Writes {
		if write.Change != nil && rules[parking(j.ChecksTombstones)][kindOf(write.Change)] != pass {
			pinned[partitionOf(write.Change)] = true
		}
	}
	return pinned
}

func (j *judge) obstacleTo(c *change.Change) Obstacle {
	target, later := c.Target(), kindOf(c)
	met, inItem := j.anywhere, j.inItem[target]
	met[FailingLetter] = j.FailingLetters[target]
	if MayWaitForParked(c) {
		for _, parked := range []change.ParkedPartitions{j.Parked, j.parkedHere} {
			if parcels, found := parked.For(target); found {
				met[parking(parcels.CheckTombstones)] = true
			}
		}
	}
	for obstacle := range obstacles {
		if !met[obstacle] && (inItem == nil || !inItem.has[obstacle]) {
			continue
		}
		rule := rules[obstacle][later]
		if rule == wait || rule == share && slices.ContainsFunc(j.attributes(c), func(name string) bool { return inItem.updated[name] }) {
			return obstacle
		}
	}
	return None
}

func (j *judge) attributes(c *change.Change) []string { return c.Attributes(j.Schema(c.Table)) }

// note records the obstacle that a write is to those after it.
func (j *judge) note(write Write, verdict Verdict) {
	obstacle := None
	switch {
	case write.State == NotKnown, verdict.WaitsFor != None:
		obstacle = Undecided
	case write.Change != nil && write.Op == change.Update:
		// Even if its document has failed: after a crash that may succeed, and the update is then owed.
		j.noteUpdate(write.Change)
	case write.State == Failed:
		obstacle = UnstoredFailure
	case write.State == Parked:
		j.parkedHere[write.Target().Partition()] = change.Parcels{CheckTombstones: j.ChecksTombstones}
	}
	switch {
	case obstacle == None:
	case write.Change == nil:
		j.anywhere[obstacle] = true
	default:
		j.unfinishedIn(write.Target()).has[obstacle] = true
	}
}

func (j *judge) noteUpdate(c *change.Change) {
	inItem := j.unfinishedIn(c.Target())
	if j.Origin.Late() {
		inItem.has[OwedLateUpdate] = true
		return
	}
	inItem.has[OwedUpdate] = true
	for _, name := range j.attributes(c) {
		inItem.updated[name] = true
	}
}

func (j *judge) unfinishedIn(target change.Target) *unfinished {
	if j.inItem[target] == nil {
		j.inItem[target] = &unfinished{updated: map[string]bool{}}
	}
	return j.inItem[target]
}
