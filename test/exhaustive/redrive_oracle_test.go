package exhaustive

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/test/internal/model"
)

// redriven is what a user sees of a redrive.
type redriven struct {
	documents     []document
	before, after *view
	// again says that a redrive was killed before this one.
	again        bool
	stillFailing int
	warnings     []string
	err          error
}

// judge says what is wrong with a redrive, or nothing.
//
// The table must be the model's, with each redriven document at its original position. Where that cannot be done Sluice
// may say so instead: it keeps the letter, or it warns. mayStay and mayWarn say exactly where.
func (r redriven) judge(guarded bool) string {
	if !guarded {
		return r.judgeUnguarded()
	}
	if r.err != nil {
		return "the redrive fails: " + r.err.Error()
	}
	delivered := applyAll(asDelivered(r.documents, r.before))
	placed := r.inPlace(delivered, -1)
	want := applyAll(placed)
	for i := range r.documents {
		if fault := r.judgeLetter(i, delivered, want); fault != "" {
			return fault
		}
	}
	if r.stillFailing != len(r.after.letters) {
		return fmt.Sprintf("the redrive says that %d letters still fail, and %d are left", r.stillFailing, len(r.after.letters))
	}
	fault := compareItems(r.after.items, want.items)
	switch outranks, inexact := r.outranksLater(delivered); {
	case len(r.warnings) == 0:
	case outranks && inexact:
		fault = ""
	case !outranks:
		fault = r.judgeWarning(delivered, placed, fault)
	}
	return cmp.Or(fault, compareCounts(r.documents, r.after))
}

// judgeUnguarded wants a refusal: with no guard a redrive cannot keep old data old, so it needs --force.
func (r redriven) judgeUnguarded() string {
	if !errors.Is(r.err, redrive.ErrNeedsForce) || len(r.after.letters) != len(r.before.letters) {
		return fmt.Sprintf("a redrive with no guard is not refused: %v", r.err)
	}
	return cmp.Or(compareItems(r.after.items, r.before.items), compareCounts(r.documents, r.after))
}

// inPlace is the documents that the table should reflect after the redrive, with the letter at retried as if it had left the queue.
func (r redriven) inPlace(delivered oneByOne, retried int) []model.Document {
	placed := asDelivered(r.documents, r.before)
	for i, d := range r.documents {
		_, stays := r.after.letters[i]
		switch outcome := delivered.outcomes[i]; {
		case outcome == model.Duplicate, outcome == model.Missed && len(d.Writes) == 1:
			placed[i] = model.Document{} // The job has counted it as skipped, and no letter keeps it.
		case outcome != model.Failed || r.before.letters[i].Reason == "invalid":
		case r.corrected(i, delivered):
			placed[i] = model.Document{}
		case !stays || i == retried:
			placed[i] = d.Document
		case len(d.Writes) == 1:
			placed[i] = model.Document{}
		}
	}
	return placed
}

// corrected reports whether a later copy has taken the id of a document that failed, and kept it.
func (r redriven) corrected(position int, delivered oneByOne) bool {
	if r.documents[position].ID == "" {
		return false
	}
	// One more copy is a duplicate just if some document has kept the id.
	documents := append(asDelivered(r.documents, r.before), model.Document{ID: r.documents[position].ID, Writes: []model.Write{impossible}})
	kept := applyAll(documents).outcomes[len(r.documents)] == model.Duplicate
	for i := position + 1; i < len(r.documents); i++ {
		if r.documents[i].ID != "" && delivered.outcomes[i] != model.Duplicate {
			return kept
		}
	}
	return false
}

func (r redriven) judgeLetter(position int, delivered, want oneByOne) string {
	_, was := r.before.letters[position]
	letter, stays := r.after.letters[position]
	switch name := describe(r.documents, position); {
	case stays && !was:
		return name + " becomes a dead letter: " + letter.Error
	case stays && !r.mayStay(position, delivered):
		return name + " could be redriven exactly, and stays a dead letter"
	case was && !stays && want.outcomes[position] == model.Failed && !r.mayBeDropped(position, delivered):
		return name + " fails in the model at its position, and is redriven"
	}
	return ""
}

// mayBeDropped reports whether a letter that fails at its position may succeed, because a later write stands for it.
func (r redriven) mayBeDropped(position int, delivered oneByOne) bool {
	return slices.ContainsFunc(r.madeAfter(position, delivered), isWhole)
}

// madeAfter is the writes to theItem that the stream made after a document.
func (r redriven) madeAfter(position int, delivered oneByOne) (made []model.Write) {
	for i := position + 1; i < len(r.documents); i++ {
		if outcome := delivered.outcomes[i]; outcome == model.Applied || outcome != model.Duplicate && len(r.documents[i].Writes) > 1 {
			made = append(made, r.documents[i].Writes...)
		}
	}
	return slices.DeleteFunc(made, func(w model.Write) bool { return !isForTheItem(w) })
}

// mayStay reports whether a letter may stay in the queue. That is so if it fails in the model too, or if later writes have
// changed the item in a way that the item alone does not show.
func (r redriven) mayStay(position int, delivered oneByOne) bool {
	retried := applyAll(r.inPlace(delivered, position))
	if retried.outcomes[position] == model.Failed {
		return true
	}
	var highest int64
	for _, d := range r.documents[:position+1] {
		highest = max(highest, d.Writes[0].Version)
	}
	isOutranked := func(w model.Write) bool { return w.Version != 0 && w.Version < highest }
	later := r.madeAfter(position, delivered)
	passedByLower := slices.ContainsFunc(later, isOutranked)
	later = slices.DeleteFunc(later, isOutranked)
	if r.deleteBeforeConditionalPut(position, later) {
		return true
	}
	if len(later) == 0 || slices.ContainsFunc(later, replaces) {
		return false // Nothing has passed it, or a put or a delete stands for it.
	}
	stored := r.after.items[theItem]
	return slices.ContainsFunc(r.documents[position].Writes, func(w model.Write) bool {
		switch {
		case !isForTheItem(w) || w.Kind == model.Update:
			return false
		case w.Kind == model.Merge:
			// A stored value may be from before the merge or from after it.
			return w.Set[shared] != nil && stored[shared] != nil && stored[shared] != w.Set[shared]
		default:
			// It would erase counters. Or it must remove the older attributes, and cannot tell them from the newer.
			return stored[total] != nil || retried.existed[position] || passedByLower
		}
	})
}

// deleteBeforeConditionalPut reports whether the item comes from a put with if: exists that passed a delete. The item does
// not show whether another write created it again in between, and so whether that put should have missed.
func (r redriven) deleteBeforeConditionalPut(position int, later []model.Write) bool {
	if !slices.ContainsFunc(r.documents[position].Writes, isDelete) {
		return false
	}
	for _, w := range slices.Backward(later) {
		if isWhole(w) {
			return w.If != model.Always
		}
	}
	return false
}

// outranksLater reports whether a letter has a higher version than a later write, which is cause for a warning. It is inexact
// if a write with no version came between the two, as the lower version has erased that.
func (r redriven) outranksLater(delivered oneByOne) (outranks, inexact bool) {
	for i := range r.before.letters {
		version, between := r.documents[i].Writes[0].Version, false
		outranks = outranks || r.again && version != 0 // The killed redrive may have made it, and so hidden what it replaced.
		for _, w := range r.madeAfter(i, delivered) {
			if w.Version != 0 && w.Version < version {
				outranks, inexact = true, inexact || between
			}
			between = between || w.Version == 0
		}
	}
	return outranks, inexact
}

// judgeWarning accepts a warning only for a redriven update whose item a later write has reached. The update then counts as
// made after that write, except that it keeps the values that are stored. inexact is how the table differs from the exact result.
func (r redriven) judgeWarning(delivered oneByOne, placed []model.Document, inexact string) string {
	isUpdating := func(d document) bool { return slices.ContainsFunc(d.Writes, isUpdate) }
	if r.again && inexact == "" && len(r.before.letters) > 1 && slices.ContainsFunc(r.documents, isUpdating) {
		return "" // The later write can be another letter's, which the killed redrive made.
	}
	var late []model.Write
	for i := range r.before.letters {
		if _, stays := r.after.letters[i]; stays || len(r.madeAfter(i, delivered)) == 0 {
			continue
		}
		isLate := func(w model.Write) bool { return w.Kind == model.Update && isForTheItem(w) }
		for _, w := range placed[i].Writes {
			if isLate(w) {
				late = append(late, w)
			}
		}
		placed[i].Writes = slices.DeleteFunc(slices.Clone(placed[i].Writes), isLate)
	}
	if len(late) == 0 {
		return "the redrive warns, and no later write has passed an update"
	}
	if !strings.Contains(strings.Join(r.warnings, "\n"), theItem.Partition) {
		return "the redrive's warning does not name the item"
	}
	if inexact == "" {
		return ""
	}
	// The letters at the end of the stream are redriven after the update, and so may find the item that it has brought back.
	for end := len(placed); ; end-- {
		fault := compareItems(r.after.items, applyAll(withLateUpdates(placed, end, late)).items)
		if _, isLetter := r.before.letters[end-1]; fault == "" || !isLetter {
			return fault
		}
	}
}

func withLateUpdates(documents []model.Document, position int, late []model.Write) []model.Document {
	stored := applyAll(documents[:position]).items[theItem]
	var updates []model.Document
	for _, w := range late {
		w.Set = maps.Clone(w.Set)
		maps.DeleteFunc(w.Set, func(name string, _ model.Value) bool { return stored[name] != nil })
		updates = append(updates, model.Document{Writes: []model.Write{w}})
	}
	return slices.Concat(documents[:position], updates, documents[position:])
}
