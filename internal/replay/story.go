package replay

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer/guard"
)

// story is one item's steps, applied in each of the ways that matter.
type story struct {
	history.Item
	rules *history.Rules
	// was is the item as the old pipeline has left it. now is as it should be, and is nil until a step makes the two differ.
	was, now *history.State
	// replayed is as earlier replays may have left it, and tried as the old pipeline may have with the steps that it only tried.
	// Each is nil without such steps.
	replayed, tried *history.State
	// proven is was without the steps of a third pipeline, which may have written elsewhere. It is nil without such steps.
	proven *history.State

	// past has the values of both pipelines, unless it is nil. triedPast has those that the old one may have given in tried steps,
	// and triedOnly the stamps of such steps.
	past, triedPast past
	triedOnly       []guard.Stamp

	// latest is the stamp of the last step, whatever became of it.
	latest guard.Stamp
	// corrections names those that have steps here.
	corrections []string
	// hasUndone says that a step differs whose correction no replay has been through yet.
	hasUndone bool
	// hasMerges says that either pipeline has a merge or an update among the steps.
	hasMerges bool
	// hasConditions says that some step has a version or if: exists, so that its outcome depends on what came before the steps.
	hasConditions bool
	// wronglyDeleted says that the old pipeline's first put or delete was a delete that today's does not make under another key.
	// The item that such a delete is meant for was most likely there.
	wronglyDeleted bool
	// ignoredVersion says that the old pipeline has overwritten a version that today's would have judged by.
	ignoredVersion bool
	// mayHaveMissed says that a write with if: exists may have missed under today's pipeline, and that the old one has made
	// or deleted the item, so that it no longer shows whether it was there.
	mayHaveMissed bool
	// blocked, if not empty, says why the item cannot be mended at all. A later put or delete ends that.
	blocked string
	// inexact says what keeps it from being exact even after it is mended.
	inexact []string
}

const whyDepends = "a transaction on it read what the old pipeline wrote, or is different in today's pipeline"

// Take applies a step to each state.
func (s *story) Take(step history.Step[note]) {
	n, at := step.Note, step.Position
	if s.now == nil && (n.Role == replaced || n.Role == repeated) {
		s.now = s.was.Clone()
	}
	s.noteReads(step)
	if s.replayed == nil && n.Begun {
		s.replayed = s.was.Clone()
	}
	if s.tried == nil && n.Role == tried {
		s.tried, s.triedPast = s.was.Clone(), past{}
	}
	if s.proven == nil && n.ByThird {
		s.proven = s.was.Clone()
	}
	made := step.Writes
	if n.Role == replaced {
		made = n.Old
	}
	s.ignoredVersion = s.ignoredVersion || slices.ContainsFunc(step.Writes.List, s.meetsOldsVersion)
	wasWhole := s.was.IsWhole()
	wasResult := s.was.Take(at, step.Fate, made, n.Correction)
	if !wasWhole && s.was.IsWhole() {
		s.wronglyDeleted = s.was.Existence == history.Absent && !n.DeletesAnother
	}
	if s.tried != nil {
		if n.Role == tried {
			s.noteTried(step)
		}
		s.tried.Take(at, step.Fate, made, n.Correction)
	}
	if s.proven != nil && !n.ByThird {
		s.proven.Take(at, step.Fate, made, "")
	}
	if s.replayed != nil && n.Begun {
		s.replayed.Take(at, step.Fate, step.Writes, "")
	} else if s.replayed != nil {
		s.replayed.Take(at, step.Fate, made, "")
	}
	if s.now != nil {
		s.noteResults(step, wasResult, s.now.Take(at, step.Fate, step.Writes, n.Correction))
		s.noteVersions(step)
		isOldsLost := !n.Old.IsEmpty() && n.Role == replaced && wasResult.Outcome != change.Written
		s.mayHaveMissed = s.now.TakenToExist && (s.mayHaveMissed || s.was.Existence != s.now.Existence || isOldsLost)
	}
	if s.past != nil {
		s.past.add(at, step.Writes)
		s.past.add(at, n.Old)
	}
	isMerge := func(w change.Write) bool { return w.Op == change.Merge || w.Op == change.Update }
	s.hasMerges = s.hasMerges || slices.ContainsFunc(step.Writes.List, isMerge) || slices.ContainsFunc(n.Old.List, isMerge)
	isConditional := func(w change.Write) bool { return w.Version != "" || w.IfExists }
	s.hasConditions = s.hasConditions || slices.ContainsFunc(made.List, isConditional)
	s.note(at, n)
}

func (s *story) noteTried(step history.Step[note]) {
	old, made := step.Note.Old.Repeatable(), step.Writes.Repeatable()
	s.tried.Take(step.Position, history.Applied, old, "")
	s.triedPast.add(step.Position, old)
	if !old.IsEmpty() && (made.IsEmpty() || made.List[0].Op != old.List[0].Op) {
		s.triedOnly = append(s.triedOnly, guard.At(step.Position, ""))
	}
}

// noteReads blocks the item if a transaction's result may differ under today's pipeline. It is called before the step is applied.
func (s *story) noteReads(step history.Step[note]) {
	n := step.Note
	if s.now == nil || n.Role == repeated || step.Fate.IsUnsure() || !n.Old.Depends() && !step.Writes.Depends() {
		return
	}
	differs := func(name string) bool { return !agree(s.was.Attribute(name), s.now.Attribute(name)) }
	if n.Role == replaced || step.Writes.Function || s.was.Existence != s.now.Existence || slices.ContainsFunc(step.Writes.Reads(), differs) {
		s.blocked = whyDepends
	}
}

// agree reports whether two states say the same of an attribute.
func agree(a, b history.Attribute) bool {
	return a.IsSet == b.IsSet && a.Unknown == b.Unknown && a.IfExisted == b.IfExisted && a.Use == b.Use && item.Same(a.Value, b.Value)
}

func (s *story) noteResults(step history.Step[note], was, now change.Result) {
	n, at := step.Note, step.Position
	replacesBoth := s.was.ReplacedBy == at && s.now.ReplacedBy == at
	switch {
	case n.Role == repeated || step.Fate.IsUnsure():
	case now.Outcome.Failed() && !was.Outcome.Failed():
		s.blocked = "under today's pipeline a document for it would have failed: " + retry.Message(now.Err)
	case n.Role == replaced && s.now.Obscured != "" && slices.ContainsFunc(slices.Concat(step.Writes.List, n.Old.List), replacesItem):
		s.blocked = whyDepends
	case replacesBoth && !step.Writes.Depends() && !n.Old.Depends():
		s.blocked = ""
	}
}

func replacesItem(w change.Write) bool { return w.Op == change.Put || w.Op == change.Delete }

// meetsOldsVersion reports whether a write is about to be judged by a version attribute that only the old pipeline has set.
func (s *story) meetsOldsVersion(w change.Write) bool {
	path := w.VersionAttribute.Path
	if s.now == nil || s.now.IsWhole() || w.Version == "" || len(path) == 0 {
		return false
	}
	return s.was.Attribute(path[0]).IsSet && !s.now.Attribute(path[0]).IsSet
}

func (s *story) noteVersions(step history.Step[note]) {
	versionOfStep := func(state *history.State) (version string, replaced bool) {
		if !state.IsWhole() || state.ReplacedBy != step.Position {
			return "", false
		}
		return state.Replacement.Stamp.Version, true
	}
	was, wasReplaced := versionOfStep(s.was)
	now, isReplaced := versionOfStep(s.now)
	switch {
	case isReplaced && now == "": // It wins over any version.
		s.ignoredVersion = false
	case step.Note.Role == replaced && wasReplaced && (!isReplaced || was != now):
		s.ignoredVersion = true
	}
}

func (s *story) note(at record.Position, n note) {
	if stamp := guard.At(at, ""); s.latest.IsZero() || s.latest.Before(stamp) {
		s.latest = stamp
	}
	if n.Correction != "" && !slices.Contains(s.corrections, n.Correction) {
		s.corrections = append(s.corrections, n.Correction)
	}
	s.hasUndone = s.hasUndone || n.Role == replaced && !n.Done
	const mostReasons = 3
	if n.Inexact != "" && len(s.inexact) < mostReasons && !slices.Contains(s.inexact, n.Inexact) {
		s.inexact = append(s.inexact, n.Inexact)
	}
}

// showsTried reports whether the stored item has something that only a step which the old pipeline tried can have given it.
func (s *story) showsTried(f found) bool {
	if s.tried == nil {
		return false
	}
	// A record gives an item the same stamp under any pipeline. So its stamp is evidence only if today's writes no such thing.
	for _, stamp := range s.triedOnly {
		if stamp.IsOn(f.stored) || stamp.IsBase(f.stored) || stamp.IsOn(f.tombstone) {
			return true
		}
	}
	isOnlyTried := func(name string) bool {
		return !item.Same(f.stored[name], s.was.Item[name]) && s.triedPast.has(name, f.stored[name])
	}
	return slices.ContainsFunc(append(s.Own(slices.Collect(maps.Keys(f.stored))), guard.VersionMarker), isOnlyTried) ||
		s.triedPast.hasDelete(f.tombstone) && guard.Of(f.tombstone) != guard.Of(s.was.Tombstone)
}
