package exhaustive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/test/internal/model"
)

// impossible is a write that fails in the model, whatever is stored. It stands for one that the table refuses.
var impossible = model.Write{Kind: model.Merge, Key: model.Key{Partition: "nowhere"}, If: model.ExistsFail}

// oneByOne is the model's result.
type oneByOne struct {
	items    map[model.Key]model.Item
	outcomes []model.Outcome
	// existed says for each document whether theItem was there before it, and counted whether it had counters.
	existed, counted []bool
}

func applyAll(documents []model.Document) (m oneByOne) {
	tables := model.New()
	for _, d := range documents {
		m.existed = append(m.existed, tables.Items[theItem] != nil)
		m.counted = append(m.counted, tables.Items[theItem][total] != nil)
		m.outcomes = append(m.outcomes, tables.Apply(d))
	}
	m.items = tables.Items
	return m
}

// asDelivered is the documents as the table took them when they first came.
func asDelivered(documents []document, v *view) []model.Document {
	delivered := make([]model.Document, len(documents))
	for i, d := range documents {
		delivered[i] = d.Document
		switch {
		case v.letters[i].Reason == "invalid" && mayBeInvalid(d):
			delivered[i].Writes = []model.Write{impossible}
		case d.failed:
			delivered[i].Writes = append(slices.DeleteFunc(slices.Clone(d.Writes), isForTheItem), impossible)
		}
	}
	return delivered
}

func isForTheItem(w model.Write) bool { return w.Key == theItem }

// mayBeInvalid reports whether Sluice may refuse a document for its shape alone, and write nothing of it. A document's
// writes to one item become one call and one update, and these shapes cannot.
func mayBeInvalid(d document) bool {
	var updated, conditional, mustExist, plain, deleted bool
	for _, w := range d.Writes {
		switch {
		case !isForTheItem(w):
		case w.Kind == model.Update:
			updated = true
		case updated && w.Kind != model.Merge: // It would erase the document's own counters.
			return true
		case w.If == model.Always || updated:
			// The call would have to be conditional for the earlier writes, and plain for this one.
			if conditional && !plain && (mustExist || w.Kind == model.Merge) {
				return true
			}
			plain, deleted = true, w.Kind == model.Delete
		case w.If == model.ExistsFail && deleted: // It can never succeed.
			return true
		default:
			conditional, mustExist = true, mustExist || w.If == model.ExistsFail
		}
	}
	return false
}

func isWhole(w model.Write) bool { return w.Kind == model.Put || w.Kind == model.Delete }

func isDelete(w model.Write) bool { return w.Kind == model.Delete }

func isUpdate(w model.Write) bool { return w.Kind == model.Update }

// replaces reports whether a write leaves theItem the same whatever came before it.
func replaces(w model.Write) bool {
	return isForTheItem(w) && isWhole(w) && w.If == model.Always
}

// superseded reports whether a put or a delete of a document before end stands for the writes of the one at a position.
func superseded(documents []document, m oneByOne, position, end int) bool {
	for i := position; i < end; i++ {
		later := documents[i].Writes
		if i == position {
			later = later[1:]
		}
		if m.outcomes[i] != model.Duplicate && slices.ContainsFunc(later, replaces) && !m.counted[i] {
			return true
		}
	}
	return false
}

// judgeStream says what is wrong once every document is settled, or nothing.
//
// The table and the dead letters must be the model's, with no exception. Only the count of missed documents may be lower,
// as where a later put or delete of the same batch supersedes a write that would have missed.
func judgeStream(documents []document, b batches, v *view) string {
	m := applyAll(asDelivered(documents, v))
	if fault := compareItems(v.items, m.items); fault != "" {
		return fault
	}
	var mostMissed, fewestMissed, duplicates int64
	for i, outcome := range m.outcomes {
		end := b.end(i, len(documents))
		letter, failed := v.letters[i]
		switch {
		case failed && outcome != model.Failed:
			return fmt.Sprintf("%s is a dead letter, and succeeds in the model: %s", describe(documents, i), letter.Error)
		case !failed && outcome == model.Failed:
			return describe(documents, i) + " fails in the model, and is no dead letter"
		case outcome == model.Duplicate:
			duplicates++
		case outcome == model.Missed:
			mostMissed++
			// A redelivery cannot tell a write that missed from one that was made, once a later write has created the item.
			overtaken := b.crashed&(1<<i) != 0 && slices.Contains(m.outcomes[i+1:end], model.Applied)
			// A write that follows its own document's delete is left out before anything is sent, and is not counted.
			if !overtaken && !slices.ContainsFunc(documents[i].Writes, isDelete) && !superseded(documents, m, i, end) {
				fewestMissed++
			}
		}
	}
	if skipped := v.job.Skipped; skipped.Missed < fewestMissed || skipped.Missed > mostMissed || skipped.Duplicates != duplicates {
		return fmt.Sprintf("the job has skipped %+v; want %d to %d missed, and %d duplicates", skipped, fewestMissed, mostMissed, duplicates)
	}
	return compareCounts(documents, v)
}

// compareCounts wants each document counted once: as failed if it is a dead letter, and otherwise as succeeded.
func compareCounts(documents []document, v *view) string {
	failed := int64(len(v.letters))
	succeeded := int64(len(documents)) - failed
	for _, d := range documents {
		if d.parked {
			succeeded += fillers
		}
	}
	if v.job.Succeeded != succeeded || v.job.Failed != failed {
		return fmt.Sprintf("the job counts %d succeeded and %d failed; want %d and %d", v.job.Succeeded, v.job.Failed, succeeded, failed)
	}
	return ""
}

func compareItems(got, want map[model.Key]model.Item) string {
	// No case has a set, so all values can be compared.
	if maps.EqualFunc(got, want, maps.Equal) {
		return ""
	}
	return fmt.Sprintf("the table is not the model's\n  table: %s\n  model: %s", show(got), show(want))
}

func show(items map[model.Key]model.Item) string {
	var shown []string
	for _, key := range []model.Key{theItem, sideItem} {
		if items[key] != nil {
			shown = append(shown, key.Sort+strings.Replace(fmt.Sprint(items[key]), "map", " ", 1))
		}
	}
	return cmp.Or(strings.Join(shown, ", "), "empty")
}

func describe(documents []document, position int) string {
	return fmt.Sprintf("doc%d (%s)", position, documents[position].name)
}
