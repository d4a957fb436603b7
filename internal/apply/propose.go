package apply

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
	"github.com/sluice/sluice/internal/transact"
	"github.com/sluice/sluice/internal/transform"
)

const (
	// roomForItems is what a commit has left beside its mark, its debt, its span and one job's counts.
	roomForItems = statustable.MaxActions - 4
	// A draft is made again while it shows more items to read. After usualDrafts, the documents that are sure go without the rest.
	// A function that reads one item after another needs a draft for each, and for each table.
	usualDrafts, mostDrafts = 4, 4 * transact.MaxItems
)

var errUnsteady = errors.New("the transaction's function asks for other items each time; " +
	"it must depend only on its document and on what it reads")

// proposal is a draft that is ready for its commit.
type proposal struct {
	draft transact.Draft
	// tasks are copies of the first tasks, with the results that they get if the commit succeeds.
	tasks []Task
	// obstructed says that it ends at a document that must wait.
	obstructed bool
}

// propose drafts the first tasks. The proposal is empty if the first has failed without a draft.
func (a *Applier) propose(ctx context.Context, read *transact.Copy, tasks []Task, round Round) (p proposal, err error) {
	documents := a.documentsOf(tasks, round.Origin)
	p.draft, err = a.draft(ctx, read, documents)
	if err != nil {
		return p, err
	}
	if p.draft.Sure == 0 {
		tasks[0].stage, tasks[0].Result = concluded, change.Unfit(errUnsteady)
		return p, nil
	}
	tasks[0].drafted.targets = p.draft.Effects[0].Targets()
	free, err := a.unobstructed(ctx, p.draft.Effects[:p.draft.Sure], tasks, round)
	if errors.Is(err, errDrained) {
		read.ForgetAll()
		return a.propose(ctx, read, tasks, round)
	}
	if free == 0 {
		return p, err
	}
	p.obstructed = free < p.draft.Sure
	p.tasks = make([]Task, free)
	for i := range p.tasks {
		p.tasks[i] = tasks[i].with(p.draft.Effects[i])
	}
	p.tasks = p.tasks[:round.Commits.Fit(p.tasks)]
	for !p.tasks[len(p.tasks)-1].transaction { // Their writes cost half as much outside a commit.
		p.tasks = p.tasks[:len(p.tasks)-1]
	}
	return p, nil
}

// documentsOf gives the first tasks that may share a commit. Other writes cannot pass a transaction, as a redelivery would
// let it see them. So a document that lies between two joins their commit, which is quicker than a round of its own.
func (a *Applier) documentsOf(tasks []Task, origin change.Origin) (documents []transact.Document) {
	through := 0
	for i := range tasks[:min(len(tasks), a.transactions.limit)] {
		t := &tasks[i]
		if joins := t.stage == transacting || t.isUnsent() && !origin.Late() || t.isSkipped(); !joins {
			break
		}
		documents = append(documents, transact.Document{
			Position: t.Document.Position, Changes: t.changes, Transaction: t.stage == transacting,
			Origin: origin, OnConflict: t.history.OnConflict,
		})
		if t.stage == transacting {
			through = len(documents)
		}
	}
	return documents[:through]
}

func (t *Task) isUnsent() bool {
	return t.stage == writing && !slices.ContainsFunc(t.results, func(r change.Result) bool { return r != change.Result{} })
}

func (t *Task) isSkipped() bool {
	return t.stage == concluded && len(t.changes) == 0 && (t.Outcome == change.Skipped || t.Outcome == change.Duplicate)
}

// draft goes back and forth between drafting and reading, until the first document at least is sure.
func (a *Applier) draft(ctx context.Context, read *transact.Copy, documents []transact.Document) (d transact.Draft, err error) {
	room := a.roomInCommit()
	for drafts := 1; drafts <= mostDrafts; drafts++ {
		d, err = read.Draft(ctx, documents, room)
		switch {
		case err != nil, d.Sure > 0 && (drafts >= usualDrafts || read.Full()):
			return d, err
		case d.Undescribed != nil:
			a.describe(ctx, read, *d.Undescribed)
		case len(d.Unread) == 0:
			return d, nil
		default:
			a.readInto(ctx, read, d)
			if d.Confirm(documents) {
				return d, nil
			}
		}
	}
	return d, nil
}

func (a *Applier) roomInCommit() transact.Room {
	room := transact.Room{Items: roomForItems, Units: math.MaxInt, Failures: ledger.MaxRefusals}
	if rate := a.Traits.Rate; rate > 0 {
		room.Units = int(rate)
	}
	// A commit that is throttled loses all its units, so under a pace each takes only a tenth of a second's.
	if rate := a.transactions.pace.Rate(); rate > 0 {
		room.Units = min(room.Units, int(rate/10))
	}
	return room
}

// with returns a copy of the task that has an effect as its result.
func (t *Task) with(e transact.Effect) Task {
	next := *t
	if t.stage == concluded {
		return next
	}
	next.stage, next.Result, next.Actions = concluded, e.Result, e.NewItems
	next.drafted = drafted{e.Outcome.Failed(), e.Missed, e.Doubts, e.Targets()}
	switch own, madeOwn := transform.OwnKey(e.Made); {
	case t.transaction && e.Outcome.Failed():
		next.Key, next.Result = ExplainTransaction(t.changes, e)
	case t.keyIsOwn || !t.transaction:
	case madeOwn: // A function has decided it.
		next.Key, next.keyIsOwn = own, true
	default:
		next.Key = e.Key
	}
	if e.Outcome.Failed() {
		return next
	}
	next.changes, next.results = e.Owed, nil
	if len(e.Made)+e.Missed > 0 { // If an owed update is refused, its redrive must not make the rest again.
		next.history.Applied = []string{t.nameOf(everyWrite)}
	}
	return next
}

// drafted is what a task keeps of its effect, beside its result and the updates that it owes.
type drafted struct {
	failed bool
	missed int
	doubts []change.Doubt
	// targets are the items that it has read or written.
	targets []change.Target
}

var errDrained = errors.New("parked writes have reached the items since they were read")

// unobstructed asks the order table about the items that effects have touched, and returns how many of the first may be
// committed. If that is none, the first task has failed, or the error says why it must wait.
func (a *Applier) unobstructed(ctx context.Context, effects []transact.Effect, tasks []Task, round Round) (_ int, err error) {
	window := order.Window{Before: round.Before, Origin: round.Origin, Schema: a.Tables.schema}
	var writes []judged
	for i := range effects {
		for _, target := range effects[i].Targets() {
			touch := &change.Change{Op: change.Transact, Table: target.Table, Key: target.Key}
			window.Writes, writes = append(window.Writes, order.Write{Change: touch, Document: i}), append(writes, judged{task: &tasks[i]})
		}
		for j := range effects[i].Owed {
			update := &effects[i].Owed[j]
			window.Writes, writes = append(window.Writes, order.Write{Change: update, Document: i}), append(writes, judged{task: &tasks[i]})
		}
	}
	if round.ReadParcels != nil && len(writes) > 0 {
		window.Parcels, err = round.ReadParcels(ctx)
		if err != nil {
			return 0, err
		}
	}
	verdicts := order.Judge(window)
	waits := slices.IndexFunc(verdicts, func(v order.Verdict) bool { return v.WaitsFor != order.None })
	switch {
	case waits < 0:
		return len(effects), nil
	case window.Writes[waits].Document > 0:
		return window.Writes[waits].Document, nil
	}
	why := lasting[verdicts[waits].WaitsFor]
	if why == nil {
		why = ErrBehindParked
	}
	// A function cannot go into a parcel, so a transaction waits for the drain.
	if verdicts[waits].WaitsFor.Parked() && round.ReadParcels != nil {
		_, err := a.awaitDrain(ctx, &window, writes, round)
		if err == nil {
			return 0, errDrained
		}
		if !outlastedDrain(err) {
			return 0, err
		}
	}
	tasks[0].stage, tasks[0].Result = concluded, change.After(&retry.ExhaustedError{Last: why}, 0)
	return 0, nil
}
