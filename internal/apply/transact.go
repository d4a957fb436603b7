package apply

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pace"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transact"
)

// A round whose first task is a transaction makes one commit: for that task, and for as many of the next as fit.

// Committer settles tasks whose writes are made in their commit.
type Committer interface {
	// Fit returns how many of the first tasks one commit can settle, given their Actions. That is at least one.
	Fit(tasks []Task) int
	// Commit settles tasks, and makes their writes with that or not at all.
	Commit(ctx context.Context, tasks []Task, writes jobstatus.Rider) error
}

const (
	// mostInCommit is the most documents that one commit is tried with. After an obstacle it is tried with fewer, but at
	// least with leastInCommit, so that not many more items are read than the next obstacle will let through.
	mostInCommit, leastInCommit = 3_000, 8
	// After patientConflicts in a row, each further one halves the commit, and is followed by a pause. Halving from the first
	// conflict would be slower, because one shard wins each round whatever its size.
	patientConflicts = 12
	// A turn is as long as a commit's call, within these bounds.
	shortestTurn, longestTurn = 5 * time.Millisecond, 250 * time.Millisecond
)

var errKeptConflicting = &retry.ExhaustedError{Last: errors.New("its items kept changing between the transaction's reads and its writes")}

// transactions is what an applier has learnt from its commits.
type transactions struct {
	// limit is the most documents for the next commit.
	limit int
	pace  pace.Limit
	// restsUntil ends the pause after a commit that had conflicts. In that pause, the shards that lost to it have their turn.
	restsUntil time.Time
	// largestRead is the size of the largest item among the last reads. It is zero before the first.
	largestRead int
	// seen says that a document has been a transaction, and committed that one has succeeded.
	seen, committed bool
}

// transact returns how many of the first tasks it has settled. If that is none, the first may have failed without a commit.
func (a *Applier) transact(ctx context.Context, tasks []Task, round Round) (settled int, stop error) {
	if rest := time.Until(a.transactions.restsUntil); rest > 0 && retry.Sleep(ctx, rest) != nil {
		return 0, retry.ErrOutOfTime
	}
	step, started := startStep(ctx), time.Now()
	step.insist = round.MustAdvance
	read, err := a.newCopy(ctx)
	if err != nil {
		return 0, err
	}
	for conflicts := 0; ; {
		p, err := a.propose(ctx, read, tasks, round)
		if err != nil || len(p.tasks) == 0 {
			return 0, err
		}
		if first := p.draft.Effects[0]; first.CallFailed || first.Outcome == change.Pending {
			return 0, tasks[0].giveUp(step, a.blameTransaction(&tasks[0], first.Result))
		}
		began := time.Now()
		err = a.commit(ctx, p, round)
		turn := min(max(time.Since(began), shortestTurn), longestTurn)
		failure, isOwn := errors.AsType[*commitError](err)
		switch {
		case err == nil:
			a.noteCommitted(p)
			if conflicts > 0 {
				a.transactions.restsUntil = time.Now().Add(2 * turn)
			}
			return copy(tasks, p.tasks), nil
		case !isOwn:
			return 0, err
		case failure.conflict:
			conflicts++
			if len(p.tasks) == 1 && time.Since(started) >= stuckLongEnough {
				return 0, tasks[0].giveUp(step, change.After(errKeptConflicting, conflicts))
			}
			if err := a.yield(ctx, read, p, failure, conflicts, turn); err != nil {
				return 0, err
			}
		case len(p.tasks) == 1 || !failure.mayBeOfOneItem():
			return 0, tasks[0].giveUp(step, change.After(failure.error, failure.attempts))
		case retry.IsThrottle(failure.error):
			a.transactions.limit = len(p.tasks) / 2
		default: // Only a commit of one document can show which is at fault.
			a.transactions.limit = 1
			a.askWitness(ctx, p.draft.Actions(1, a.Tables.config.StatusTable))
		}
	}
}

// giveUp ends a transaction that cannot be committed, or returns why it stays pending.
func (t *Task) giveUp(s step, result change.Result) error {
	result = s.giveUp(result)
	if result.Outcome == change.Pending {
		return cmp.Or(result.Err, retry.ErrOutOfTime)
	}
	t.stage, t.Result = concluded, result
	return nil
}

// blameTransaction fails a transaction that names a table which DynamoDB will not describe, as blameCalls does.
func (a *Applier) blameTransaction(t *Task, result change.Result) change.Result {
	if _, refused := errors.AsType[*refusedTableError](result.Err); refused && (a.transactions.committed || a.waitedForHold(t)) {
		return blamedFor(result.Err)
	}
	return result
}

func (a *Applier) noteCommitted(p proposal) {
	state := &a.transactions
	state.committed = state.committed || slices.ContainsFunc(p.tasks, func(t Task) bool { return t.Outcome.Succeeded() })
	if p.obstructed {
		state.limit = max(2*len(p.tasks), leastInCommit)
	} else {
		state.limit = min(2*state.limit, mostInCommit)
	}
}

// yield prepares the next attempt after a conflict. DynamoDB has returned the items that differ, so that attempt needs no read.
// It is therefore quicker than the winner's next one, which is what keeps a shard from starving.
func (a *Applier) yield(
	ctx context.Context, read *transact.Copy, p proposal, failure *commitError, conflicts int, turn time.Duration,
) error {
	for at, stored := range failure.changed {
		if stored == nil {
			read.Forget(at)
		} else {
			read.Store(at, stored, nil)
		}
	}
	retry.CountRetry(ctx)
	switch {
	case conflicts > patientConflicts:
		a.transactions.limit = max(len(p.tasks)/2, 1)
		return retry.Sleep(ctx, rand.N(min(turn*time.Duration(conflicts), longestTurn)))
	case failure.overlapped: // Transactions that are under way together can cancel each other, so they must not start again together.
		return retry.Sleep(ctx, rand.N(2*turn))
	default: // The other write is over. A wait would only let the returned items grow old.
		return nil
	}
}

// startTransaction is startWriting for a transaction, which is never run again once any of its writes may have been made.
func (t *Task) startTransaction() {
	committed := t.history.OnlyUpdatesLeft || t.historyNames(everyWrite)
	hasFunction := slices.ContainsFunc(t.changes, func(c change.Change) bool { return c.Op == change.Transact })
	switch {
	case t.history.AlreadyCounted:
		t.stage, t.Result, t.changes = concluded, change.Result{Outcome: change.Superseded}, nil
	case t.history.Forgotten:
		t.stage, t.Result = concluded, change.After(errMayBeCommitted, 0)
	case committed && !hasFunction:
		t.transaction, t.changes = false, transact.Owed(t.changes)
		t.startWriting()
	case committed || t.history.LeftWrites || len(t.history.Failure.Added.Counters) > 0:
		t.stage, t.Result = concluded, change.After(errPartlyMade, 0)
	default:
		t.stage = transacting
	}
}

var (
	errMayBeCommitted = errors.New("the status table no longer says whether its transaction was committed, so it is not run again; " +
		"check its items by hand, and drop it")
	errPartlyMade = errors.New("some of its writes have been made, so its transaction is not run again; " +
		"correct the counter or the item that the dead letter names, then drop the dead letter")
)
