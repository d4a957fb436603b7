package apply

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer/guard"
)

// stage is what a task waits for. A task takes them in this order, and leaves out those that it does not need.
type stage int

const (
	concluded   stage = iota // nothing: it has its result
	calling                  // its transform's call
	claiming                 // the claim on its dedupe id
	writing                  // its writes
	transacting              // in place of that, the commit that makes them
)

// Task is a document on its way to the tables.
type Task struct {
	Document record.Document
	Job      string
	// Key is that of the put, merge or delete that failed. Otherwise it is that of the document's own item, or with none of a counter.
	Key item.Key
	// Result is the document's: pending until all of its writes have one.
	change.Result
	// Memory estimates the bytes that the task takes.
	Memory int
	// Actions is the number that its writes add to its commit, if they are made in that.
	Actions int

	// keyIsOwn says that the document has an item of its own, so Key is no counter's.
	keyIsOwn bool
	// pointer, if set, is the error that Err is only the text of. It may still know where the bad value lies.
	pointer error

	stage   stage
	history History
	call    func(context.Context) ([]change.Write, error)
	// called says that its writes came from a call.
	called bool
	// callFailure is the result of a call that failed, which becomes the task's once it has claimed its id.
	callFailure change.Result
	// changes are only a forecast until its call has succeeded, and a Go transform has no forecast.
	changes []change.Change
	// results has one for each change, from the stage of writing on. An update's is Written once the order table lets it go,
	// although it is made only after the document's commit.
	results []change.Result
	// transaction says that its writes depend on what is stored. Once they are drafted, changes has only the updates that it owes.
	transaction bool
	drafted     drafted

	// identity is its dedupe id, if it has one. claimant and ownership belong to that.
	identity  string
	claimant  *ledger.Claimant
	ownership ledger.Ownership
}

// History is what is known of a document beside its bytes.
type History struct {
	// Label is that of its aggregate, if it comes from the stream in one.
	Label record.Label
	// Applied is what Task.Applied said when it failed, or was parked.
	Applied []string
	// LeftWrites says that an earlier attempt wrote to a table. Unlike Applied, it is kept when the pipeline has changed.
	LeftWrites bool
	// Missed says that an earlier attempt skipped a write because the item was missing.
	Missed bool
	// OnlyUpdatesLeft says that an earlier attempt got as far as its updates, and so has made all its other writes.
	OnlyUpdatesLeft bool
	// Failure is what the status table says of its dead letter.
	Failure    jobstatus.Failure
	OnConflict change.OnConflict
	// OtherPipeline says that it was first processed under another pipeline than today's.
	OtherPipeline bool
	// AlreadyCounted says that another delivery of it has been counted as a success.
	AlreadyCounted bool
	// Forgotten says that the status table no longer knows whether that is so.
	Forgotten bool
}

// Concluded is a task that needs no work.
func Concluded(d record.Document, job string, result change.Result) Task {
	return Task{Document: d, Job: job, Result: result}
}

// Prepare makes a document's task from its plan. It returns an error only if a table cannot be described.
func (a *Applier) Prepare(ctx context.Context, d record.Document, plan transform.Plan, history History) (Task, error) {
	const taskMemory = 1024
	t := Task{Document: d, Job: plan.Job, Memory: taskMemory + plan.Memory, call: plan.Call, history: history}
	if plan.Err != nil {
		t.Key, _ = a.Traits.OwnKeyOf(plan.OwnItem, a.Tables.finder(ctx))
		t.Result = change.Unfit(plan.Err)
		return t, nil //nolint:nilerr // The failure is the task's result.
	}
	checked, err := a.Traits.Check(d.Position, plan.Writes, a.Tables.finder(ctx))
	if checked.Refusal != nil {
		t.Key, t.Result = checked.Key, change.Unfit(checked.Refusal)
		return t, nil //nolint:nilerr // The failure is the task's result.
	}
	a.identify(&t, plan.Identity)
	switch {
	case history.AlreadyCounted && t.claimant != nil:
		t.skipAsRepeat() // That delivery has judged whether it is a repeat.
	case plan.Call != nil:
		t.stage, t.Key, t.changes, t.transaction = calling, checked.Key, checked.Changes, checked.Transaction
		t.Memory += memoryOf(t.changes)
	case plan.Unmatched:
		t.Result = change.SkippedFor(change.Unmatched)
	default:
		t.take(checked)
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

// take gives the task its writes.
func (t *Task) take(checked transform.Checked) {
	t.Key, t.changes, t.Memory = checked.Key, checked.Changes, t.Memory+memoryOf(checked.Changes)
	t.transaction = checked.Transaction
	_, t.keyIsOwn = transform.OwnKey(t.changes)
	if t.claimant != nil && len(t.changes) > 0 {
		t.stage = claiming
	} else {
		t.startWriting()
	}
}

// startWriting leaves out the writes that the document's history says are done.
func (t *Task) startWriting() {
	if t.transaction {
		t.startTransaction()
		return
	}
	t.stage, t.results = writing, make([]change.Result, len(t.changes))
	for i := range t.changes {
		if c := &t.changes[i]; c.Op != change.Update && t.doneBefore(c) {
			t.results[i].Outcome = change.Superseded
		}
	}
	t.concludeIfWritten()
}

func (t *Task) doneBefore(c *change.Change) bool {
	// Once another delivery has succeeded, some writes must not be made again. A conditional write could find another item.
	// A write beside an update could overwrite what that update has set, as they have one stamp and the update is not repeated.
	unrepeatable := t.history.AlreadyCounted && (c.IfExists || t.hasUpdates())
	return unrepeatable || t.history.OnlyUpdatesLeft || t.historyNames(c) || t.historyNames(everyWrite)
}

func (t *Task) historyNames(c *change.Change) bool {
	return len(t.history.Applied) > 0 && slices.Contains(t.history.Applied, t.nameOf(c))
}

// concludeIfWritten gives the task its result once all its writes have one. That is the first failure, if there is any.
// Otherwise it is the first of parked, written, superseded and skipped that any of its writes has.
func (t *Task) concludeIfWritten() {
	if t.stage != writing {
		return
	}
	failed := slices.IndexFunc(t.results, func(r change.Result) bool { return r.Outcome.Failed() })
	result := change.Result{Outcome: change.Skipped}
	for i, next := range t.results {
		switch {
		case failed >= 0 && t.changes[i].Op == change.Update: // A document that fails makes no updates.
		case next.Outcome == change.Pending:
			return
		case next.Outcome < result.Outcome:
			result = next
		}
	}
	switch {
	case failed >= 0:
		result = t.results[failed]
		if c := &t.changes[failed]; c.Op != change.Update || !t.keyIsOwn {
			t.Key = c.Key
		}
	case len(t.changes) == 0:
		result.Skip = change.ByRule
	case t.Missed() > 0 || t.history.Missed || t.historyNames(missedWrite):
		result.Skip = change.Missed
	}
	t.stage, t.Result = concluded, result
}

// Applied names the puts, merges and deletes that were made or superseded, so that a redrive or a drain leaves them out.
// One that missed its item is not among them: the item may be in an earlier dead letter, which the same redrive applies.
func (t *Task) Applied() []string {
	names := slices.Clone(t.history.Applied)
	for i, result := range t.results {
		if c := &t.changes[i]; result.Outcome.Succeeded() && result.Skip != change.Missed && c.Op != change.Update {
			names = append(names, t.nameOf(c))
		}
	}
	return names
}

// A debt does not record its documents' other writes. So the letter of a refused sum lists these placeholders as applied.
var (
	// everyWrite stands for all of a document's writes but its updates.
	everyWrite = &change.Change{Op: change.Put}
	// missedWrite says that one of them missed its item.
	missedWrite = &change.Change{Op: change.Merge}
)

// Targets lists the items that the document writes to. They are not known for a transaction, nor before the task has
// its result, because its call may yet give other writes.
func (t *Task) Targets() (targets []change.Target, known bool) {
	for i := range t.changes {
		targets = append(targets, t.changes[i].Target())
	}
	return targets, t.stage == concluded && !t.transaction
}

// nameOf depends on the document's bytes too, because a corrected document needs all its writes again.
func (t *Task) nameOf(c *change.Change) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q\n%s", c.Op, c.Table, c.Key.Encoded(), t.Document.Data))
	return hex.EncodeToString(sum[:8])
}

// NoteFailing adds the items that a later redrive of an exhausted task may yet put, merge or delete, as far as they are known.
func (t *Task) NoteFailing(failingLetters map[change.Target]bool) {
	if t.Outcome == change.Exhausted {
		for _, target := range t.drafted.targets {
			failingLetters[target] = true
		}
	}
	for i, c := range t.changes {
		result := t.Result
		if t.results != nil {
			result = t.results[i]
		}
		if result.Outcome == change.Exhausted && (c.Op != change.Update || c.Dependence != nil) {
			failingLetters[c.Target()] = true
		}
	}
}

// Missed is the number of its writes that their condition has skipped.
func (t *Task) Missed() int {
	writes := t.drafted.missed
	for _, result := range t.results {
		if result.Skip == change.Missed {
			writes++
		}
	}
	return writes
}

// Doubts lists the items of a late task that may now differ from the one-by-one result.
func (t *Task) Doubts() (doubts []change.Doubt) {
	const (
		perhapsRepeat = "a document may have been applied twice: it is so old that dedupe may have forgotten its id"
		perhapsMissed = "a document changed its counters, but perhaps should have failed: a later put or delete replaced its item, " +
			"so its write with else: fail could not be tested"
	)
	doubts = slices.Clone(t.drafted.doubts)
	if t.ownership.Unsure && len(t.drafted.targets) > 0 {
		doubts = append(doubts, change.Doubt{Target: t.drafted.targets[0], Why: perhapsRepeat})
	}
	for i, result := range t.results {
		why, c := result.Doubt, &t.changes[i]
		if c.MissFails && result.Outcome == change.Superseded && t.Outcome.Succeeded() && t.hasUpdates() && !t.doneBefore(c) {
			why = perhapsMissed
		}
		if t.ownership.Unsure && i == 0 {
			why = cmp.Or(why, perhapsRepeat)
		}
		if why != "" {
			doubts = append(doubts, change.Doubt{Target: c.Target(), Why: why})
		}
	}
	return doubts
}

func (t *Task) hasUpdates() bool {
	return slices.ContainsFunc(t.changes, func(c change.Change) bool { return c.Op == change.Update })
}

// PartInDebt is what the task adds to its commit's debt: its updates if it has succeeded, or its error if its transaction has failed.
func (t *Task) PartInDebt(origin change.Origin) counter.Document {
	d := counter.Document{Position: t.Document.Position, Job: t.Job}
	if t.drafted.failed {
		d.Refusal = cmp.Or(statustable.Clip(retry.Message(t.Err), dlq.MaxErrorBytes), "an error with no text")
		d.Key, d.Notes = t.Key, counter.OnlyUpdates
		if t.Outcome == change.Invalid {
			d.Notes |= counter.Invalid
		}
	}
	if !t.Outcome.Succeeded() {
		return d
	}
	for _, c := range t.changes {
		if c.Op != change.Update {
			continue
		}
		if !origin.Late() {
			c.Stamp = guard.Stamp{} // Leave it out of the debt to save space. Pay takes one from the shard's mark.
		}
		d.Updates = append(d.Updates, c)
	}
	if len(d.Updates) == len(t.changes) && len(t.history.Applied) == 0 {
		d.Notes |= counter.OnlyUpdates
	}
	if t.Skip == change.Missed {
		d.Notes |= counter.Missed
	}
	return d
}
