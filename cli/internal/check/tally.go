package check

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// tally is the state of one call to Run.
type tally struct {
	Check
	traits transform.Traits
	// keys have their types. They are nil until the sample has been read.
	keys   Keys
	survey Survey

	result     Result
	failures   report.Builder
	identities map[string]owner
	partitions map[string]int
	items      map[change.Target]writes
}

// owner is the document that has a dedupe id.
type owner struct {
	// failedAs is a digest of its bytes if it failed, and otherwise empty.
	failedAs string
}

// writes is what one item gets.
type writes struct{ replacing, updates, lastUnits int }

func newTally(c Check) *tally {
	return &tally{
		Check: c, traits: c.Pipeline.Traits(), result: Result{First: []Write{}},
		identities: map[string]owner{}, partitions: map[string]int{}, items: map[change.Target]writes{},
	}
}

func (t *tally) add(ctx context.Context, lines []record.Line) error {
	if t.keys == nil {
		if err := t.findKeys(ctx, lines); err != nil {
			return err
		}
	}
	for _, line := range lines {
		documents := documentsOf(t.Pipeline, line)
		for _, d := range documents {
			t.survey.documents.Add(d)
			if err := t.count(ctx, d, transform.Preview(ctx, t.Pipeline, d)); err != nil {
				return err
			}
		}
		if t.Progress != nil {
			t.Progress(len(documents))
		}
	}
	return nil
}

func (t *tally) findKeys(ctx context.Context, sample []record.Line) (err error) {
	if t.Deployed == nil || len(sample) == 0 {
		t.keys, err = t.Keys.Infer(ctx, t.Pipeline, sample)
	} else {
		t.keys = Keys{}
		for _, table := range append([]string{""}, t.traits.Tables...) {
			_, err = t.table(ctx, table)
			if err != nil {
				break
			}
		}
	}
	t.survey = NewSurvey(t.Pipeline, t.keys)
	return err
}

// table returns a table by its name in a write. It also finds a table that Go code first names after the sample.
func (t *tally) table(ctx context.Context, name string) (_ transform.Table, err error) {
	if _, known := t.keys[name]; !known {
		if _, given := t.Keys[name]; t.Deployed != nil && (name == "" || !given) {
			t.keys[name], err = t.Deployed(ctx, name)
		} else {
			t.keys[name], _ = sample{}.typed(t.Keys.of(name))
		}
	}
	return transform.Table{Name: name, Schema: t.keys[name]}, err
}

func (t *tally) count(ctx context.Context, d record.Document, plan transform.Plan) error {
	r := &t.result
	checked, err := t.traits.Check(d.Position, plan.Writes, func(name string) (transform.Table, error) { return t.table(ctx, name) })
	r.Documents++
	failed := plan.Err != nil || checked.Refusal != nil
	// As in the worker, a document that Go code fails still claims its id. One that the pipeline file refuses does not.
	claims := plan.Identity != "" && (!failed && len(checked.Changes) > 0 || failed && t.traits.Code)
	switch {
	case err != nil:
		return err
	case claims && !t.claim(plan.Identity, d, failed):
		r.Skipped, r.Repeats = r.Skipped+1, r.Repeats+1
	case failed:
		r.Refused++
		t.failures.Add(jobstatus.FailureOf(d, checked.Key, change.Unfit(cmp.Or(plan.Err, checked.Refusal))))
	case len(checked.Changes) == 0:
		r.Skipped++
	default:
		r.Accepted++
		for _, c := range checked.Changes {
			changeErr := t.countChange(d.Line, c)
			err = errors.Join(err, changeErr)
		}
	}
	return err
}

// claim gives a document its id, unless it is a repeat. Only a copy with other bytes may take the id of one that failed.
func (t *tally) claim(identity string, d record.Document, failed bool) bool {
	digest := jobstatus.DigestOf(slices.Concat(d.Data, d.Parent))
	if earlier, taken := t.identities[identity]; taken && (earlier.failedAs == "" || earlier.failedAs == digest) {
		return false
	}
	var next owner
	if failed {
		next.failedAs = digest
	}
	t.identities[identity] = next
	return true
}

func (t *tally) countChange(line int, c change.Change) error {
	r, units, w := &t.result, item.WriteUnits(c.Size), t.items[c.Target()]
	if c.Stamp.Version != "" && t.traits.Deletes && c.Op != change.Delete {
		units *= 2
	}
	if c.Op != change.Update {
		w.replacing++
	} else {
		w.updates++
	}
	// An item's updates are summed, so that their number does not make it hot.
	if c.Op != change.Update || w.updates == 1 {
		t.partitions[inTable(c.Table, c.Key.Partition)] += units
	}
	r.Writes, r.WriteUnits, w.lastUnits = r.Writes+1, r.WriteUnits+units, units
	t.items[c.Target()] = w
	if len(r.First) >= t.Show {
		return nil
	}
	shown, err := show(line, c)
	r.First = append(r.First, shown)
	return err
}

func inTable(table, key string) string {
	if table == "" {
		return key
	}
	return key + " in " + table
}

func (t *tally) finish() Result {
	r := t.result
	overwritten := map[string]int{}
	for target, w := range t.items {
		r.LeastWriteUnits += w.lastUnits
		if w.replacing > 1 {
			overwritten[inTable(target.Table, target.Key.String())] = w.replacing
			r.OverwrittenItems++
		}
		r.Updates, r.UpdatedItems = r.Updates+w.updates, r.UpdatedItems+min(w.updates, 1)
	}
	for _, name := range slices.Sorted(maps.Keys(t.keys)) {
		if table := t.describe(name); name == "" {
			r.Table = table
		} else {
			r.Others = append(r.Others, table)
		}
	}
	r.Items, r.Causes, r.HotKeys, r.Overwritten = len(t.items), t.failures.Causes(), report.Top(t.partitions), report.Top(overwritten)
	r.Warnings = t.survey.Warnings()
	if t.traits.Calls != nil && !t.traits.Code {
		r.Warnings = append(r.Warnings,
			"the service was not called, so its replies are in neither the items nor the write units; "+
				"--service-reply gives one")
	}
	return r
}

func (t *tally) describe(name string) Table {
	table := Table{Name: name, Key: Describe(t.keys[name].Key), Indexed: Describe(t.keys[name].Indexed), Guessed: []string{}}
	if _, given := t.Keys[name]; t.Deployed == nil || given && name != "" {
		for _, attribute := range t.Keys.of(name).Key {
			if attribute.Type == "" {
				table.Guessed = append(table.Guessed, attribute.Name)
			}
		}
	}
	return table
}
