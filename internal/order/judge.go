package order

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// State is how far a write of the window has come.
type State int

// The states.
const (
	Unsent      State = iota // It asks for a verdict.
	Applied                  // It succeeded. An update is then owed until its document is settled.
	Parked                   // It is going into a parcel.
	Failed                   // It failed, or its document did.
	NotKnown                 // Its document waits for a call or for its dedupe id, or its result must be stored first: see MustSettleFirst.
	Transacting              // It stands for a transaction that is not settled.
)

// Write is one write of the window.
type Write struct {
	// Change is nil for a document whose writes are not known, which may be for any item.
	*change.Change
	State State
	// Document tells its document from the window's others. A document's updates come after its other writes.
	Document int
	// Crowded says that it is an update whose hot key has no room for it.
	Crowded bool
}

// Before is the unfinished writes that come before the whole window.
type Before struct {
	Parcels []change.OpenParcel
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
	// CanPark says that writes can go into a parcel.
	CanPark bool
	// AfterSending says that the round's puts, merges and deletes have been sent. One that is still unsent is for a later round.
	AfterSending bool
	// ChecksTombstones says that the drain of whatever is parked now will look for tombstones.
	ChecksTombstones bool
	// Schema gives the schema of a table that a write names.
	Schema func(table string) item.Schema
}

// Verdict is what an unsent write may do. The zero value is to go at once.
type Verdict struct {
	// WaitsFor is None for a write that is ready, or that parks.
	WaitsFor Obstacle
	// Parks says that the write must go into a parcel.
	Parks bool
}

// Judge makes one pass over the window, and returns a verdict for each write.
func Judge(w Window) []Verdict {
	j := judge{Window: w, parked: change.ParkedAmong(w.targets, w.Parcels), inItem: map[change.Target]*unfinished{}}
	j.anywhere[UnseenLetter] = w.UnseenLetters
	verdicts := make([]Verdict, len(w.Writes))
	for start, end := 0, 0; start < len(w.Writes); start = end {
		for end < len(w.Writes) && w.Writes[end].Document == w.Writes[start].Document {
			end++
		}
		j.judgeDocument(w.Writes[start:end], verdicts[start:end])
	}
	return verdicts
}

func (w Window) targets(yield func(change.Target) bool) {
	for _, write := range w.Writes {
		if write.State == Unsent && !yield(write.Target()) {
			return
		}
	}
}

// judge remembers the obstacles that the pass has met so far.
type judge struct {
	Window
	anywhere [obstacles]bool
	parked   change.ParkedItems
	inItem   map[change.Target]*unfinished
}

// judgeDocument gives all of a document's updates one fate. They are made only if its other writes succeed, and are summed in
// one debt. So they wait if any of its writes does, and otherwise park if any of its writes does.
func (j *judge) judgeDocument(writes []Write, verdicts []Verdict) {
	waits, parks := false, false
	for i, write := range writes {
		if write.State == Unsent {
			verdicts[i] = j.verdictOn(write)
		}
		if !write.isUpdate() {
			j.note(write, verdicts[i])
		}
		waits, parks = waits || verdicts[i].WaitsFor != None, parks || verdicts[i].Parks || write.State == Parked
	}
	for i, write := range writes {
		if !write.isUpdate() {
			continue
		}
		if write.State == Unsent && waits {
			verdicts[i] = Verdict{WaitsFor: cmp.Or(verdicts[i].WaitsFor, Undecided)}
		} else if write.State == Unsent {
			verdicts[i].Parks = parks
		}
		j.note(write, verdicts[i])
	}
}

func (w Write) isUpdate() bool { return w.Change != nil && w.Op == change.Update }

func (j *judge) verdictOn(write Write) Verdict {
	switch obstacle := j.obstacleTo(write.Change); {
	case j.CanPark && (obstacle.Parked() || obstacle == None && write.Crowded):
		return Verdict{Parks: true}
	case obstacle == None && j.AfterSending && !write.isUpdate():
		return Verdict{WaitsFor: Undecided}
	default:
		return Verdict{WaitsFor: obstacle}
	}
}

// unfinished is the obstacles in one item.
type unfinished struct {
	has [obstacles]bool
	// updated has the attributes that the item's owed updates name.
	updated map[string]bool
	// parked has the kinds of the item's writes that this window parks.
	parked []change.ParkedKind
}

func (j *judge) obstacleTo(c *change.Change) Obstacle {
	target, later := c.Target(), kindOf(c)
	met, inItem := j.anywhere, j.inItem[target]
	met[FailingLetter] = j.FailingLetters[target]
	for obstacle := range ParkedWrite {
		if !met[obstacle] && (inItem == nil || !inItem.has[obstacle]) {
			continue
		}
		rule := rules[obstacle][later]
		if rule == wait || rule == share && slices.ContainsFunc(j.attributes(c), func(name string) bool { return inItem.updated[name] }) {
			return obstacle
		}
	}
	for _, writes := range j.parked.For(target) {
		if Follows(c, writes.Kind) {
			return obstacleOf(writes.Kind)
		}
	}
	if inItem != nil {
		if at := slices.IndexFunc(inItem.parked, func(kind change.ParkedKind) bool { return Follows(c, kind) }); at >= 0 {
			return obstacleOf(inItem.parked[at])
		}
	}
	return None
}

func (j *judge) attributes(c *change.Change) []string { return c.Attributes(j.Schema(c.Table)) }

// note records the obstacle that a write is to those after it.
func (j *judge) note(write Write, verdict Verdict) {
	obstacle := None
	switch {
	case write.State == Transacting:
		obstacle = Uncommitted
	case write.State == NotKnown, verdict.WaitsFor != None:
		obstacle = Undecided
	case write.State == Parked, verdict.Parks:
		inItem, kind := j.unfinishedIn(write.Target()), write.KindWhenParked(j.ChecksTombstones)
		if !slices.Contains(inItem.parked, kind) {
			inItem.parked = append(inItem.parked, kind)
		}
	case write.isUpdate():
		// Even if its document has failed: after a crash that may succeed, and the update is then owed.
		j.noteUpdate(write.Change)
	case write.State == Failed:
		obstacle = UnstoredFailure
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
	if j.Origin.Redriven() {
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
