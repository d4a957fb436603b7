package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file decides whether an item can be mended at all. A repair does no I/O.

// Why an item is not exact.
const (
	whyEarlier = "the old pipeline overwrote it, and the stream does not show all that it had before; " +
		"if only the stream's records ever wrote to it, give --assume-new"
	whyVersion     = "it may have had a higher version than any that the stream shows for it"
	whyExpired     = "it may have expired, and the stream does not show all that it had"
	whyLeftover    = "only the old pipeline made it, but it has attributes that no record gives"
	whyNeeded      = "a write with if: exists may have missed it"
	whyCounters    = "today's pipeline replaces it, but it has counters"
	whyUnexplained = "it differs from what the records give, " +
		"and its writes have a version or if: exists, whose result depends on what it had before those records"
	whyPartial = "it was missing, and was rebuilt from merges alone, so it may lack older attributes"
	whyZero    = "its counter is back at zero, and the stream does not show whether it had one before; if not, give --assume-new"
	whyTotals  = "it was missing, and its counters cannot be made again"
)

// found is what is stored for an item.
type found struct {
	stored, tombstone item.Item
	// hasTombstones says that the tombstone has been looked for.
	hasTombstones bool
	receipt       ledger.Receipt
}

// assumptions are what a repair may take for granted.
type assumptions struct {
	// nothingEarlier says that no record before the first step has written to the item. assumeNew says that nothing at all has.
	nothingEarlier, assumeNew bool
	// repeats says that there is no old pipeline, so today's writes are made whatever the item has.
	repeats bool
	// inBetween says that the item may be as neither pipeline has left it, but as a mixture: a replay of another range has mended it,
	// or a document has met it before it was mended. Any value of its past then counts as the old pipeline's.
	inBetween bool
	// wasMended says that this replay has written to the item.
	wasMended bool
	// rewritten has values that this replay has given the item.
	rewritten item.Item
}

// repair is what one item needs.
type repair struct {
	*story
	found
	assumptions
	// was stands in for the story's, which it is unless the item shows a step that was only tried.
	was, now *history.State

	// next is the item without add. It is nil if there should be none.
	next item.Item
	// add has the numbers and sets that are added to whatever is stored by then.
	add         item.Item
	differences []history.Difference
	// unreceipted has the corrections whose differences the item's counters are still to get.
	unreceipted []string
	// movesCounters says that those are among the changes.
	movesCounters bool
	// mayReachZero says that a counter which only the old pipeline made stays only because other replays' differences are not in yet.
	mayReachZero bool

	// inexact says why the item may still be wrong afterwards. needsEarlier says that older records may settle that.
	inexact      []string
	needsEarlier bool
	// newer names the attributes that are left as they are, because something else has changed them since. gone says that
	// something has deleted the item.
	newer []string
	gone  bool
}

func (s *story) repairOf(f found, a assumptions) *repair {
	r := &repair{story: s, found: f, assumptions: a, was: s.was, now: cmp.Or(s.now, s.was), next: f.stored, inexact: slices.Clone(s.inexact)}
	if s.showsTried(f) {
		r.was = s.tried
	} else if s.now == nil && a.wasMended { // A document may have lost to a tried write just before that was undone.
		r.now = s.was.Clone()
	}
	r.unreceipted = f.receipt.Lacks(s.corrections)
	switch {
	case r.was == r.now || r.isReplacedSince():
	case s.blocked != "":
		r.cannot(s.blocked)
	case r.now.Obscured != "" && (f.stored == nil || !a.repeats && r.was.Obscured == ""):
		r.cannot(r.now.Obscured)
	case s.mayHaveMissed && (r.now.IsWhole() || !r.hasOthers()):
		r.lacksEarlier(whyNeeded)
	case !a.nothingEarlier && r.needsEarlierVersion():
		r.lacksEarlier(whyVersion)
	case r.isOutranked():
	case f.stored == nil:
		r.repairMissing()
	default:
		r.repairStored()
	}
	if r.was != r.now && !a.nothingEarlier && r.isUnexplained() {
		r.lacksEarlier(whyUnexplained)
	}
	if newer := r.newerText(); newer != "" && s.proven != nil {
		r.cannot(newer + ", or a third pipeline left it that way")
	}
	return r
}

// isUnexplained reports whether the item is not as the steps say, in a way that its earlier state may be the cause of.
func (r *repair) isUnexplained() bool {
	put := r.was.Replacement
	showsPut := put != nil && (put.Stamp.IsOn(r.stored) || put.Stamp.IsBase(r.stored))
	outlivesDelete := r.was.Existence == history.Absent && guard.Stamped(r.stored) && !r.showsUnreadWrite(r.stored) && r.hasUndone
	return r.hasConditions && !showsPut && (r.newerText() != "" || outlivesDelete)
}

func (r *repair) cannot(why string) {
	if !slices.Contains(r.inexact, why) {
		r.inexact = append(r.inexact, why)
	}
}

// isExact reports whether the repair itself has met nothing that it cannot do.
func (r *repair) isExact() bool { return len(r.inexact) == len(r.story.inexact) }

// lacksEarlier notes that the item's state before the first step is needed.
func (r *repair) lacksEarlier(why string) {
	r.needsEarlier = true
	r.cannot(why)
}

// isReplacedSince reports whether a put or a delete from after all the steps has made them void.
func (r *repair) isReplacedSince() bool {
	last := r.stored
	if last == nil {
		last = r.tombstone
	}
	// A later write with a lower version would have lost to today's.
	losesToOurs := r.now.IsWhole() && guard.HasVersion(last) && guard.VersionOf(last) < r.now.Replacement.Stamp.Version
	isMadeAgain := r.latest.StartedSince(last) && r.was.Existence == history.Present && r.replayed == nil
	return !losesToOurs && r.latest.PrecedesInStream(last) && (!guard.Merged(last) || r.latest.ReplacedSince(last) || isMadeAgain)
}

// needsEarlierVersion reports whether either pipeline's puts may have met a version that the steps do not show.
func (r *repair) needsEarlierVersion() bool {
	isOutranked := r.was.IsOutranked(r.stored) && !r.hasOldsVersion() || r.was.IsOutranked(r.tombstone) && !r.hasOldsTombstone()
	oldsPutLost := isOutranked && r.now.IsWhole() && r.now.Replacement.Stamp.Version == ""
	return oldsPutLost || r.was.NeedsEarlierVersion(r.stored) || r.now.NeedsEarlierVersion(r.stored)
}

// isOutranked reports whether the item has a version that no step gives, and that the steps' puts and deletes have lost to.
func (r *repair) isOutranked() bool {
	isOldsPut := r.was.IsWhole() && r.was.Replacement.Stamp.Version == "" && guard.Of(r.was.Item).IsOn(r.stored)
	outranked := r.now.IsOutranked(r.stored) && !r.hasOldsVersion() && !isOldsPut || r.now.IsOutranked(r.tombstone) && !r.hasOldsTombstone()
	if !outranked {
		outranked = r.was.IsOutranked(r.stored) && !r.now.IsWhole() && guard.HasVersion(r.stored) && !r.hasOldsVersion()
	}
	if outranked && r.hasMerges {
		r.lacksEarlier(whyVersion) // The merges were made all the same, on top of what that version has.
	}
	return outranked
}

// losesEarlier reports whether the old pipeline has put or deleted an item that should have kept what it had.
//
// Another program may have written that, so even the whole stream cannot show it. Only an item that today's pipeline leaves
// alone is taken to have had nothing, as under a wrong key.
func (r *repair) losesEarlier() bool {
	if r.now.IsWhole() { // An earlier item would have stayed only if it had a higher version.
		return r.ignoredVersion && !r.nothingEarlier
	}
	return r.was.IsWhole() && !r.assumeNew && (r.wronglyDeleted || r.now.Item != nil || !r.nothingEarlier)
}

// surelyWas is the item as the old pipeline has left it, without what a third pipeline is only taken to have written.
func (r *repair) surelyWas() *history.State { return cmp.Or(r.proven, r.was) }

func (r *repair) set(name string, value item.Value, from history.Attribute) {
	if item.Same(r.next[name], value) {
		return
	}
	r.differences = append(r.differences, history.DifferenceOf(name, r.stored[name], value, from.By))
	if value == nil {
		delete(r.next, name)
	} else {
		r.next[name] = value
	}
}

// newerText says what has been left, for people.
func (r *repair) newerText() string {
	switch {
	case r.gone:
		return "it has been deleted since, and is not brought back"
	case len(r.newer) > 0:
		return "something else has changed " + strings.Join(r.newer, ", ") + " since"
	default:
		return ""
	}
}
