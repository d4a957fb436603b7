package simulation

import (
	"slices"

	"github.com/sluice/sluice/test/internal/model"
)

// checkStep checks what must be true between any two steps.
func (s *simulation) checkStep() {
	tables, parked := s.readTables(), s.readParked()
	s.checkNothingIsLost(tables, parked)
	s.checkNothingGoesBackwards(tables)
	s.checkNoMergePassesParked(tables, parked)
	s.checkAddsAreMadeOnce(tables)
	s.checkAddsLeadCounts(tables)
	s.checkJobsProgress()
}

// checkNothingIsLost wants each checkpointed document to be applied, superseded, parked, in the bucket or a dead letter.
func (s *simulation) checkNothingIsLost(tables tables, parked map[string]bool) {
	for _, d := range s.documents {
		if d.unread > 0 || d.inBucket || d.in(s.queued) || d.in(parked) || s.accountsFor(tables, d) {
			continue
		}
		s.readLetters()
		if !d.in(s.queued) && !s.accountsFor(tables, d) {
			s.T.Fatalf("lost: %v is checkpointed, and neither in the table nor in the queue; the item is %v\n%s",
				d, tables[d.key.in(mainTable)], s.describe(s.history(d.key), nil))
		}
	}
}

// accountsFor reports whether the tables are as they may be once a document has succeeded. Whether it was right to
// skip a conditional write or a copy is for the oracle to say.
func (s *simulation) accountsFor(tables tables, d *document) bool {
	switch {
	case d.flaw == invalid:
		return s.mayPassAsDuplicate(d)
	// Unguarded, a redelivery takes the table back for a while.
	case !s.revision.guard, s.hasCopies(d):
		return true
	}
	return slices.ContainsFunc(s.revisionsOf(d), func(r revision) bool {
		return !slices.ContainsFunc(s.writes(d.content, r), func(w model.Write) bool { return !s.shows(tables[w.Key], d, w) })
	})
}

// mayPassAsDuplicate is about a document whose write is invalid, or that has none. With Go code only the call shows that.
// If the call fails, nobody knows, and the document is a duplicate as any other copy would be.
func (w *workload) mayPassAsDuplicate(d *document) bool { return w.form == coded && w.hasCopies(d) }

// hasCopies reports whether another document has the same id.
func (w *workload) hasCopies(d *document) bool {
	return d.event != "" && slices.ContainsFunc(w.documents, func(e *document) bool { return e != d && e.event == d.event })
}

// shows reports whether an item shows one of a document's writes, or a later write that stands for it.
func (s *simulation) shows(stored model.Item, d *document, w model.Write) bool {
	switch {
	case w.Key.Table == mainTable && d.beforeExpiry != notBegun:
		return true
	case w.Kind == model.Update:
		return d.digit.in(stored) > 0
	case stored[d.field()] != nil, w.If == model.ExistsSkip:
		return true
	}
	history := s.history(d.key)
	// What an exact repeat sets may have been set at the repeat's place.
	showsOlderThan := func(rank int) bool {
		return slices.ContainsFunc(history, func(e *document) bool { return stored[e.field()] != nil && lastRank(history, e) < rank })
	}
	if w.Kind == model.Delete && !showsOlderThan(d.rank) {
		return true
	}
	return slices.ContainsFunc(history, func(e *document) bool {
		switch {
		case e.rank <= d.rank || e.deliveredAt == 0:
			return false
		// A delete stands for a write only if it has removed what was there.
		case e.op == opDelete:
			return !showsOlderThan(e.rank)
		default:
			return stored[e.field()] != nil && (e.op == opPut || w.Key.Table == copiesTable)
		}
	})
}

// lastRank is the rank of a document's last exact repeat, or else its own.
func lastRank(history []*document, d *document) int {
	rank := d.rank
	for _, e := range history {
		if e.content == d.content {
			rank = max(rank, e.rank)
		}
	}
	return rank
}

// shown is the lowest rank that an item may still show, as its newest field and as its shared attribute.
type shown struct {
	field, shared int
	present       bool
}

// checkNothingGoesBackwards wants no item to show an older write than it has shown, also after a delete.
func (s *simulation) checkNothingGoesBackwards(tables tables) {
	if !s.revision.guard {
		return
	}
	for _, k := range s.keys {
		if s.shown[k] == nil {
			s.shown[k] = new(shown)
		}
		stored, before, history := tables[k.in(mainTable)], s.shown[k], s.history(k)
		// An item that was there and is gone has been deleted, by a delete that is later than what it showed.
		if before.present && stored == nil {
			before.field++
			before.shared = before.field
		}
		before.present = stored != nil
		advance := func(lowest *int, d *document) {
			if lastRank(history, d) < *lowest {
				s.T.Fatalf("backwards: %v has gone from %d to %v\n%s", k, *lowest, stored, s.describe(history, nil))
			}
			*lowest = max(*lowest, d.number)
		}
		if d := newest(history, stored); d != nil {
			advance(&before.field, d)
		}
		for _, d := range history {
			// A redriven update fills in what the item lacks, and the redrive warns of that.
			if stored["shared"] == model.Number(d.number) || stored["shared"] == model.Number(-d.number) && !s.warned[k] {
				advance(&before.shared, d)
			}
		}
	}
}

// newest is the latest document whose field an item shows, or nil.
func newest(history []*document, stored model.Item) (latest *document) {
	for _, d := range history {
		if stored[d.field()] != nil && (latest == nil || d.rank > latest.rank) {
			latest = d
		}
	}
	return latest
}

// checkNoMergePassesParked applies where shards are read in order. Nothing waits for a parcel that is days old.
func (s *simulation) checkNoMergePassesParked(tables tables, parked map[string]bool) {
	for _, d := range s.documents {
		if s.childFirst || d.op != opPut || d.flaw != sound || !d.in(parked) || s.hasCopies(d) || s.isDaysOld(d) {
			continue
		}
		stored := tables[d.key.in(mainTable)]
		latest := newest(s.history(d.key), stored)
		if latest != nil && latest.number > d.rank && !s.shows(stored, d, s.mainWrite(d.content, s.revision)) {
			s.T.Fatalf("backwards: %v has passed %v, which is parked", latest, d)
		}
	}
}

func (s *simulation) isDaysOld(d *document) bool {
	const longestParkedHours = 3 * 24
	return s.eras[s.now].Sub(d.arrival).Hours() >= longestParkedHours
}
