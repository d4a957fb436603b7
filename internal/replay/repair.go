package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file works out what one stored item needs. It does no I/O.

// Why an item is not exact.
const (
	whyEarlier  = "the old pipeline overwrote it, and the stream does not show what it had before; if that was nothing, give --assume-new"
	whyVersion  = "it has a higher version than any that the stream shows for it"
	whyExpired  = "it may have expired, and the stream does not show all that it had"
	whyLeftover = "only the old pipeline made it, but it has attributes that no record gives"
	whyNeeded   = "a write with if: exists may have missed it"
	whyCounters = "today's pipeline replaces it, but it has counters"
	whyTotals   = "it was missing, and its counters cannot be made again"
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
	}
	r.unreceipted = f.receipt.Lacks(s.corrections)
	switch {
	case r.was == r.now || r.isReplacedSince():
	case s.blocked != "":
		r.cannot(s.blocked)
	case r.now.Obscured != "":
		if f.stored == nil || !a.repeats && r.was.Obscured == "" {
			r.cannot(r.now.Obscured)
		}
	case r.isOutranked():
	case f.stored == nil:
		r.repairMissing()
	default:
		r.repairStored()
	}
	return r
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

// isOutranked reports whether the item has a version that no step gives, and that the steps' puts and deletes have lost to.
func (r *repair) isOutranked() bool {
	outranked := r.now.IsOutranked(r.stored) && !r.hasOldsVersion() && !guard.Of(r.was.Item).IsOn(r.stored) ||
		r.now.IsOutranked(r.tombstone) && !r.hasOldsTombstone()
	if !outranked {
		outranked = r.was.IsOutranked(r.stored) && !r.now.IsWhole() && guard.HasVersion(r.stored) && !r.hasOldsVersion()
	}
	if outranked && (guard.Merged(r.was.Item) || guard.Merged(r.now.Item) || r.now.IsWhole() && !r.was.IsWhole() && r.was.Item != nil) {
		r.lacksEarlier(whyVersion) // The merges were made all the same, on top of what that version has.
	}
	return outranked
}

// losesEarlier reports whether the old pipeline has put or deleted an item that should have kept what it had.
//
// Another program may have written that, so even the whole stream cannot show it. Only an item that today's pipeline leaves
// alone is taken to have had nothing, as under a wrong key.
func (r *repair) losesEarlier() bool {
	return r.was.IsWhole() && !r.now.IsWhole() && !r.assumeNew && (r.wronglyDeleted || r.now.Item != nil || !r.nothingEarlier)
}

func (r *repair) repairMissing() {
	replayed := cmp.Or(r.replayed, r.was)
	hasBeenThere := r.was.Existence == history.Present && replayed.Existence == history.Present ||
		!r.hasUndone && replayed.Existence == history.Present || len(r.unreceipted) < len(r.corrections)
	deletedByStep := r.inBetween && r.past.hasDelete(r.tombstone)
	expiredEarly := r.was.Existence == history.Present && r.Table.HasExpired(r.was.Item)
	switch why := r.now.Doubts.Explain(nil); {
	case r.losesEarlier() && r.was.Existence == history.Absent:
		r.lacksEarlier(whyEarlier)
	case r.now.Existence != history.Present || r.Table.HasExpired(r.now.Item):
	case why != "":
		r.cannot(why)
	case r.repeats:
		r.create(false)
	case expiredEarly && (r.now.IsWhole() || r.nothingEarlier):
		r.create(true)
	case expiredEarly:
		r.lacksEarlier(whyExpired)
	case hasBeenThere && !deletedByStep:
		r.gone = true
	default:
		r.create(false)
	}
}

// create makes a missing item. With wholeTotals its counters get all their adds, and not only this replay's differences.
func (r *repair) create(wholeTotals bool) {
	r.next = maps.Clone(r.Key)
	for _, name := range r.now.Names() {
		a := r.now.Attribute(name)
		switch {
		case a.Unknown != "":
			r.next, r.differences = nil, nil
			r.cannot(a.Unknown)
			return
		case r.repeats && (a.Use != history.NoCounter || a.ByUpdate):
			r.cannot(whyTotals)
		case a.IfExisted && !r.repeats: // The item was not there.
		case a.Use == history.Add && !wholeTotals:
			r.set(name, counter.Total(a.Base, r.differenceIn(name)), a)
		default:
			r.set(name, a.Value, a)
		}
		r.movesCounters = r.movesCounters || a.Use != history.NoCounter
	}
	if r.repeats && !guard.Stamped(r.now.Item) { // Only updates have written to it.
		r.next, r.differences = nil, nil
	}
}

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

func (r *repair) repairStored() {
	r.next = maps.Clone(r.stored)
	names := r.Own(slices.Concat(r.was.Names(), r.now.Names(), slices.Collect(maps.Keys(r.stored))))
	hasOthers := slices.ContainsFunc(names, func(name string) bool {
		isExplained := r.was.Item[name] != nil || r.was.Attribute(name).Unknown != "" || r.now.Item[name] != nil || r.isOfPast(name)
		return r.stored[name] != nil && !isExplained
	})
	if !r.repeats && r.now.IsWhole() && !r.was.IsWhole() && r.hasOtherCounters() {
		r.cannot(whyCounters)
		return
	}
	if r.losesEarlier() {
		r.lacksEarlier(whyEarlier)
	}
	// Totals come first: one that is back at zero shows that the old pipeline made the item.
	for _, name := range names {
		if r.isTotal(name) {
			r.repairTotal(name)
		}
	}
	for _, name := range names {
		switch was, now := r.was.Attribute(name), r.now.Attribute(name); {
		case r.repeats:
			r.repeat(name, now)
		case r.isTotal(name):
		case was.Use != history.NoCounter || now.Use != history.NoCounter:
			r.repairCounter(name, was, now)
		default:
			r.repairValue(name, was, now, hasOthers)
		}
	}
	r.repairExistence(hasOthers)
}

// isOfPast reports whether an attribute is as the item may have had it at some step, under either pipeline.
func (r *repair) isOfPast(name string) bool {
	return r.inBetween && (r.stored[name] == nil || r.past.has(name, r.stored[name]))
}

// hasOtherCounters reports whether the item has counters that the steps do not explain.
func (r *repair) hasOtherCounters() bool {
	return slices.ContainsFunc(writer.CounterNames(r.stored), func(name string) bool {
		return r.stored[name] != nil && r.was.Attribute(name).Use == history.NoCounter && r.now.Attribute(name).Use == history.NoCounter
	})
}

// repeat gives an attribute the value of the put or merge that last wrote it.
func (r *repair) repeat(name string, now history.Attribute) {
	byUpdates := slices.Contains(writer.CounterNames(r.stored), name) || now.Value == nil && slices.Contains(writer.SetNames(r.stored), name)
	missed := now.IfExisted && guard.At(now.By, "").StartedSince(r.stored)
	isRepeatable := now.IsSet && now.Use == history.NoCounter && !now.ByUpdate && now.Unknown == ""
	if byUpdates || missed || !isRepeatable || r.now.Doubts.About(name, r.stored) != "" {
		return
	}
	if r.rules.Traits.Code && guard.Transacted(r.stored) && !item.Same(r.stored[name], now.Value) {
		r.cannot(history.FromTransaction)
	} else {
		r.set(name, now.Value, now)
	}
}

// repairValue is for an attribute that is no counter, or whose counter can only be set. hasOthers says that the item has
// attributes which no step gives.
func (r *repair) repairValue(name string, was, now history.Attribute, hasOthers bool) {
	stored := r.stored[name]
	if now.IfExisted && !was.IfExisted && was.By == now.By && !hasOthers {
		now = history.Attribute{} // Only the old pipeline made the item that this write needs.
	}
	rewritten, wasRewritten := r.rewritten[name]
	isRewritten, isOfPast := wasRewritten && item.Same(stored, rewritten), r.isOfPast(name) && now.Use == history.NoCounter
	needsEarlier := !now.IsSet && now.Unknown == ""
	switch why := r.now.Doubts.About(name, r.stored); {
	case agree(was, now) && (now.Unknown != "" || why != "" || item.Same(stored, now.Value) || !isRewritten && !isOfPast):
		return
	case now.Unknown != "":
		r.cannot(now.Unknown)
		return
	case needsEarlier && !r.nothingEarlier:
		r.lacksEarlier(whyEarlier)
		return
	case item.Same(stored, now.Value):
		return
	case why != "":
		r.cannot(why)
		return
	case now.IfExisted && was.IsUntouched() && !guard.At(now.By, "").Follows(r.stored):
		r.cannot(whyNeeded)
		return
	}
	// The old pipeline says nothing of some attributes, so what they have is older than today's write, unless a replay has made that.
	isOlder := was.Unknown != "" || was.IsUntouched() && (r.hasUndone || stored == nil)
	isOlds := !was.IsUntouched() && item.Same(stored, was.Value)
	switch {
	case isOlder || isOlds || isRewritten || isOfPast:
		r.set(name, now.Value, now)
	case was.Use != history.NoCounter || now.Use != history.NoCounter:
		r.cannot("its counter " + name + " is used in several ways, and has changed since")
	default:
		r.newer = append(r.newer, name)
	}
}

// repairExistence deletes the item if nothing should be left of it.
func (r *repair) repairExistence(hasOthers bool) {
	left := r.Own(slices.AppendSeq(slices.Collect(maps.Keys(r.next)), maps.Keys(r.add)))
	isOlds := (r.was.Existence != history.Unseen || r.inBetween) && r.nothingEarlier
	switch why := r.now.Doubts.Explain(r.stored); {
	case r.now.Existence == history.Present || r.was.Existence == r.now.Existence && !r.repeats && !r.setsValues():
	case r.now.Existence == history.Unseen && (r.repeats || !isOlds):
	case !r.isExact():
	case why != "":
		r.cannot(why)
	case len(left) == 0, r.now.Existence == history.Absent && !r.repeats && len(r.newer) == 0 && guard.Stamped(r.stored):
		for _, name := range left {
			r.set(name, nil, history.Attribute{})
		}
		r.next = nil
	case r.was.IsWhole() && !r.repeats && (hasOthers || len(r.newer) > 0):
		r.cannot(whyLeftover)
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
