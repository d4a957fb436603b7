package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// stage is what a task waits for.
type stage int

const (
	concluded stage = iota // nothing: it has its result
	calling                // its transform's call
	claiming               // the claim of its id
	writing                // its writes
	releasing              // the release of its id, after which it has failed
)

// Task is a document on its way to the tables.
type Task struct {
	Document record.Document
	Job      string
	// Key is that of its first write, or of the one that failed.
	Key item.Key
	// Result is the document's: pending until all of its writes have one.
	change.Result
	// Memory estimates the bytes that the task holds.
	Memory int

	stage stage
	call  func(context.Context) ([]change.Write, error)
	// called says that its result depends on a call, and so may differ in another delivery.
	called bool
	// recalled says that an earlier delivery did its work. For Go code, its changes are then not known.
	recalled bool
	// changes are a forecast while it is calling. results go with them from then on.
	changes []change.Change
	results []change.Result
	history History
	// identity is the id by which its repeats are known, if it has one. failure is its result while it is releasing.
	identity string
	failure  change.Result
	// onlyCountersOwed says that all its other writes succeeded in a delivery that is over.
	onlyCountersOwed bool
}

// History is what is known of a document beside its bytes.
type History struct {
	// Label is that of its aggregate, if it comes from the stream in one.
	Label record.Label
	// Applied is what Task.Applied said when it failed.
	Applied    []string
	OnConflict change.OnConflict
	// Settled says that another delivery has counted it, and so has judged whether it is a repeat.
	Settled bool
	// Added says that some counter holds its adds. It then keeps its id, or a copy would add them again.
	Added bool
}

// Concluded is a task that needs no work.
func Concluded(d record.Document, job string, result change.Result) Task {
	return Task{Document: d, Job: job, Result: result}
}

// RefusedCounter is the task of a document that was settled but for its updates, one of which was then refused.
func RefusedCounter(d record.Document, job string, key item.Key, cause error) Task {
	return Task{Document: d, Job: job, Key: key, Result: change.Result{Outcome: change.Rejected, Err: cause, Attempts: 1}, onlyCountersOwed: true}
}

// Prepare makes a document's task. The error is a table's, and no fault of the document.
func (a *Applier) Prepare(ctx context.Context, d record.Document, history History) (Task, error) {
	const taskMemory = 1024
	plan := a.Transform.Plan(d)
	t := Task{Document: d, Job: plan.Job, Memory: taskMemory + plan.Memory, call: plan.Call, history: history}
	if a.Traits.DedupeFor > 0 {
		t.identity = plan.Identity
	}
	if plan.Err != nil {
		t.Result = change.Unfit(plan.Err)
		return t, nil //nolint:nilerr // The failure is the task's result.
	}
	checked, err := a.Traits.Check(d.Position, plan.Writes, a.Tables.finder(ctx))
	switch {
	case checked.Refusal != nil:
		t.Key, t.Result = checked.Key, change.Unfit(checked.Refusal)
	case history.Settled && t.identity != "":
		t = t.repeated()
	case plan.Call != nil:
		t.stage, t.Key, t.changes = calling, checked.Key, checked.Changes
		t.Memory += memoryOf(t.changes)
	default:
		t = t.with(checked)
	}
	return t, err
}

func memoryOf(changes []change.Change) (bytes int) {
	const changeMemory = 768
	for _, c := range changes {
		bytes += changeMemory + c.Size
	}
	return bytes
}

// with gives the task its writes.
func (t Task) with(checked transform.Checked) Task {
	t.Key, t.changes, t.Memory = checked.Key, checked.Changes, t.Memory+memoryOf(checked.Changes)
	if t.identity != "" && len(t.changes) > 0 {
		t.stage = claiming
		return t
	}
	return t.admitted()
}

// admitted is the task once nothing stands before its writes.
func (t Task) admitted() Task {
	t.stage, t.results = writing, make([]change.Result, len(t.changes))
	if applied := t.history.Applied; len(applied) > 0 {
		for i, c := range t.changes {
			if c.Op != change.Update && (slices.Contains(applied, t.nameOf(c)) || slices.Contains(applied, t.nameOf(everyWrite))) {
				t.results[i].Outcome = change.Superseded
			}
		}
	}
	return t.summed()
}

// failed ends the task with a failure, once any id that it may hold is free.
func (t Task) failed(failure change.Result) Task {
	if t.identity != "" && !t.history.Added {
		t.stage, t.failure = releasing, failure
	} else {
		t.stage, t.Result = concluded, failure
	}
	return t
}

// summed gives the task the result of its writes, once all but its updates have one: the first failure,
// or else the most that any of them did.
func (t Task) summed() Task {
	sum, key := change.Result{Outcome: change.Skipped}, t.Key
	for i, result := range t.results {
		if t.changes[i].Op == change.Update && result.Outcome == change.Pending {
			result.Outcome = change.Written // It is owed from the moment that the document is settled.
		}
		switch {
		case result.Outcome == change.Pending:
			return t
		case sum.Outcome.Failed():
		case result.Outcome.Failed():
			sum, key = result, t.changes[i].Key
		case result.Outcome < sum.Outcome:
			sum = result
		}
	}
	if t.Key = key; sum.Outcome.Failed() {
		return t.failed(sum)
	}
	t.stage, t.Result = concluded, sum
	return t
}

// Applied names the writes of a failed document that succeeded, so that its redrive leaves them out.
func (t Task) Applied() (names []string) {
	if t.onlyCountersOwed {
		return []string{t.nameOf(everyWrite)}
	}
	names = slices.Clone(t.history.Applied)
	for i, result := range t.results {
		if result.Outcome.Succeeded() {
			names = append(names, t.nameOf(t.changes[i]))
		}
	}
	return names
}

// everyWrite stands for all of a document's writes but its updates.
var everyWrite change.Change

// nameOf holds the document's bytes too: a mended document owes all its writes again.
func (t Task) nameOf(c change.Change) string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%d %q %q\n%s", c.Op, c.Table, c.Key.Encoded(), t.Document.Data) // A hash takes everything.
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// Owed lists the items that an exhausted task may yet write to, as far as they are known.
func (t Task) Owed() (targets []change.Target) {
	for i, c := range t.changes {
		if t.results == nil && t.Outcome == change.Exhausted || t.results != nil && t.results[i].Outcome == change.Exhausted && t.Outcome.Failed() {
			targets = append(targets, c.Target())
		}
	}
	return targets
}

// Missed is the number of its writes whose item had to exist, and did not.
func (t Task) Missed() (count int) {
	for i, result := range t.results {
		if result.Outcome == change.Skipped && t.changes[i].IfExists {
			count++
		}
	}
	return count
}
