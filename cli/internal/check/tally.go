package check

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/sluice/sluice/cli/internal/check/forecast"
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

// tally is the state of one call to Run.
type tally struct {
	Check
	traits transform.Traits
	// keys have their types. They are nil until the sample has been read.
	keys   Keys
	survey Survey
	split  splitter
	memory *memory
	growth *growth
	// sample is nil unless a forecast is wanted.
	sample *forecast.Sample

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

// writes is what one item gets. One that transactions only read has nothing but units.
type writes struct{ replacing, updates, lastUnits int }

func newTally(c Check) *tally {
	t := &tally{
		split: splitter{pipeline: c.Pipeline}, growth: newGrowth(),
		Check: c, traits: c.Pipeline.Traits(), result: Result{First: []Write{}},
		identities: map[string]owner{}, partitions: map[string]int{}, items: map[change.Target]writes{},
	}
	if c.Traffic.Rate > 0 {
		t.sample = &forecast.Sample{Pipeline: c.Pipeline, Items: c.Items}
	}
	return t
}

func (t *tally) add(ctx context.Context, lines []record.Line) error {
	if t.keys == nil {
		if err := t.findKeys(ctx, lines); err != nil {
			return err
		}
		if err := t.preload(ctx); err != nil {
			return err
		}
	}
	watched := t.survey.documents.Watched()
	for _, line := range lines {
		contents := t.split.contentsOf(line)
		var plans []transform.Plan
		for _, d := range contents.Documents {
			t.survey.documents.Add(d)
			plan := transform.Preview(ctx, watched, d)
			if err := t.count(ctx, d, plan); err != nil {
				return err
			}
			if t.sample != nil {
				plans = append(plans, plan)
			}
		}
		if t.sample != nil {
			t.sample.Add(line, contents, plans)
		}
		if t.Progress != nil {
			t.Progress(len(contents.Documents))
		}
	}
	return nil
}

func (t *tally) findKeys(ctx context.Context, sample []record.Line) (err error) {
	if t.Deployed == nil || len(sample) == 0 {
		t.keys, err = t.Keys.Infer(ctx, t.Pipeline, t.Items, sample)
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

func (t *tally) preload(ctx context.Context) error {
	t.memory = newMemory(t.traits, t.tables(ctx))
	for _, name := range slices.Sorted(maps.Keys(t.Items)) {
		if err := t.memory.preload(name, t.Items[name]); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) tables(ctx context.Context) transform.Tables {
	return func(name string) (transform.Table, error) { return t.table(ctx, name) }
}

// table returns a table by its name in a write. It also finds a table that Go code first names after the sample.
func (t *tally) table(ctx context.Context, name string) (_ transform.Table, err error) {
	if _, known := t.keys[name]; !known {
		if _, given := t.Keys[name]; t.Deployed != nil && (name == "" || !given) {
			t.keys[name], err = t.Deployed(ctx, name)
		} else {
			t.keys[name] = typed(t.Keys.of(name), func(string) kinds { return kinds{} })
		}
	}
	return transform.Table{Name: name, Schema: t.keys[name]}, err
}

func (t *tally) count(ctx context.Context, d record.Document, plan transform.Plan) error {
	if retry.Classify(plan.Err) == retry.Deployment {
		return plan.Err
	}
	r := &t.result
	checked, err := t.traits.Check(d.Position, plan.Writes, t.tables(ctx))
	if plan.OwnItem != nil {
		checked.Key, _ = t.traits.OwnKeyOf(plan.OwnItem, t.tables(ctx))
	}
	r.Documents++
	failed := plan.Err != nil || checked.Refusal != nil
	// As in the worker, a document that Go code fails still claims its id. One that the pipeline file refuses does not.
	claims := plan.Identity != "" && (!failed && len(checked.Changes) > 0 || failed && t.traits.Code)
	switch {
	case err != nil:
		return err
	case claims && t.isRepeat(plan.Identity, d):
		r.Skipped, r.Repeats = r.Skipped+1, r.Repeats+1
		return nil
	case failed:
		t.refuse(d, checked.Key, change.Unfit(cmp.Or(plan.Err, checked.Refusal)))
	case len(checked.Changes) == 0:
		r.Skipped++
	default:
		failed, err = t.apply(ctx, d, checked)
	}
	if claims {
		t.claim(plan.Identity, d, failed)
	}
	return err
}

func (t *tally) refuse(d record.Document, key item.Key, result change.Result) {
	t.result.Refused++
	t.failures.Add(jobstatus.FailureOf(d, key, result))
}

// isRepeat reports whether a document's id is taken. Only a copy with other bytes may take the id of one that failed.
func (t *tally) isRepeat(identity string, d record.Document) bool {
	earlier, taken := t.identities[identity]
	return taken && (earlier.failedAs == "" || earlier.failedAs == digestOf(d))
}

func (t *tally) claim(identity string, d record.Document, failed bool) {
	var next owner
	if failed {
		next.failedAs = digestOf(d)
	}
	t.identities[identity] = next
}

func digestOf(d record.Document) string { return jobstatus.DigestOf(slices.Concat(d.Data, d.Parent)) }

// apply counts a document whose writes are fit for their tables. Only a transaction can still fail.
func (t *tally) apply(ctx context.Context, d record.Document, checked transform.Checked) (failed bool, _ error) {
	r := &t.result
	done, err := t.memory.apply(ctx, d.Position, checked)
	if err != nil {
		return false, err
	}
	if done == nil {
		r.Accepted++
		return false, t.countChanges(d, checked.Changes, false)
	}
	r.Transactions++
	for target, units := range done.units {
		t.charge(target, units, true)
	}
	switch {
	case done.Outcome == change.Pending: // The deployment is at fault.
		return false, done.Err
	case done.Outcome.Failed():
		key, result := apply.ExplainTransaction(checked.Changes, done.Effect)
		t.refuse(d, key, result)
		return true, nil
	case done.Outcome == change.Skipped:
		r.Skipped, r.Missed = r.Skipped+1, r.Missed+min(done.Missed, 1)
		return false, t.showMissed(d, checked.Changes, done.Made)
	}
	r.Accepted, r.PartlyMissed = r.Accepted+1, r.PartlyMissed+min(done.Missed, 1)
	if err := t.showMissed(d, checked.Changes, done.Made); err != nil {
		return false, err
	}
	if err := t.countChanges(d, done.Made, true); err != nil {
		return false, err
	}
	return false, t.countChanges(d, done.Owed, false)
}

// countChanges takes inCommit for the writes that a transaction makes itself. Their items have been charged for already.
func (t *tally) countChanges(d record.Document, changes []change.Change, inCommit bool) error {
	r := &t.result
	for _, c := range changes {
		w := t.items[c.Target()]
		if c.Op != change.Update {
			w.replacing++
		} else {
			w.updates++
		}
		r.Writes, t.items[c.Target()] = r.Writes+1, w
		if !inCommit {
			// An item's updates are summed, so that their number does not make it hot.
			t.charge(c.Target(), t.unitsOf(c), c.Op != change.Update || w.updates == 1)
		}
		t.growth.add(c)
		if len(r.First) < t.Show {
			shown, err := show(d, c, inCommit)
			if err != nil {
				return err
			}
			r.First = append(r.First, shown)
		}
	}
	return nil
}

// showMissed adds to the first writes those of a transaction that have a condition and were not made.
// It does not see the writes that a Go function gives.
func (t *tally) showMissed(d record.Document, asked, made []change.Change) error {
	r := &t.result
	for _, c := range asked {
		conditional := c.IfExists || c.Dependence != nil && c.Dependence.If != nil
		isSame := func(other change.Change) bool { return reflect.DeepEqual(c, other) }
		if len(r.First) >= t.Show || !conditional || slices.ContainsFunc(made, isSame) {
			continue
		}
		shown, err := show(d, c, true)
		if err != nil {
			return err
		}
		shown.Missed = true
		r.First = append(r.First, shown)
	}
	return nil
}

func (t *tally) unitsOf(c change.Change) int {
	if c.Stamp.Version != "" && t.traits.Deletes && c.Op != change.Delete {
		return 2 * item.WriteUnits(c.Size)
	}
	return item.WriteUnits(c.Size)
}

func (t *tally) charge(target change.Target, units int, heatsPartition bool) {
	w := t.items[target]
	w.lastUnits = units
	t.items[target], t.result.WriteUnits = w, t.result.WriteUnits+units
	if heatsPartition {
		t.partitions[inTable(target.Table, target.Key.Partition)] += units
	}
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
		r.Items, r.LeastWriteUnits = r.Items+min(w.replacing+w.updates, 1), r.LeastWriteUnits+w.lastUnits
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
	r.Causes, r.HotKeys, r.Overwritten = t.failures.Causes(), report.Top(t.partitions), report.Top(overwritten)
	r.Warnings = append(t.survey.Warnings(), slices.Concat(t.growth.warnings(), t.memory.warnings())...)
	if t.traits.Calls != nil && !t.traits.Code {
		r.Warnings = append(r.Warnings,
			"the service was not called, so the items and the write units leave out its replies; "+
				"give an example reply with --service-reply")
	}
	return r
}

func (t *tally) describe(name string) Table {
	table := Table{Name: name, Key: Describe(t.keys[name].Key), Indexed: Describe(t.keys[name].Indexed), Guessed: []string{}}
	if _, given := t.Keys[name]; t.Deployed == nil || given && name != "" {
		for _, attribute := range slices.Concat(t.Keys.of(name).Key, t.Keys.of(name).Indexed) {
			if attribute.Type == "" && !slices.Contains(table.Guessed, attribute.Name) {
				table.Guessed = append(table.Guessed, attribute.Name)
			}
		}
	}
	return table
}
