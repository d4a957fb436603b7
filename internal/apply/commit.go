package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transact"
)

// commitError is the failure of a commit's own call, for any reason but that its ledger has moved.
type commitError struct {
	error
	attempts int
	// conflict says that another write has reached one of its items. changed has those that are known to differ, as they are
	// now. That is nil for one that DynamoDB has not returned.
	conflict bool
	changed  map[transact.Address]item.Item
	// overlapped says that another transaction was still under way on one of its items.
	overlapped bool
}

// mayBeOfOneItem reports whether a commit of fewer documents might succeed.
func (e *commitError) mayBeOfOneItem() bool {
	return change.After(e.error, 0).Outcome.Failed()
}

// commit settles a proposal's tasks with their writes. The same call checks what the failed ones have read.
func (a *Applier) commit(ctx context.Context, p proposal, round Round) error {
	actions, units := p.draft.Actions(len(p.tasks), a.Tables.config.StatusTable), map[string]int{}
	rider := jobstatus.Rider{Send: func(ctx context.Context, try func(context.Context) error) error {
		return a.send(ctx, actions, len(p.tasks) == 1, try)
	}}
	for _, action := range actions {
		rider.Actions = append(rider.Actions, action.TransactWriteItem)
		if !action.Tombstone {
			units[action.Table] += action.Units
		} else if action.ConditionCheck == nil {
			if err := a.Tables.known[action.Table].writer.NoteDeletes(ctx); err != nil {
				return err
			}
		}
	}
	for table, cost := range units {
		a.Tables.known[table].writer.ChargeRate(cost) // A commit that is cancelled costs as much.
	}
	return round.Commits.Commit(ctx, p.tasks, rider)
}

// send makes a commit's attempts. A commit of one document gets all that the policy allows. A larger one gets two, and the
// caller then tries fewer documents.
func (a *Applier) send(ctx context.Context, actions []transact.Action, lone bool, try func(context.Context) error) error {
	tables, units := tablesOf(actions), 0
	policy, blame := a.commitPolicy(tables), blameThrottleOnNeighbours
	if !lone {
		// The second attempt finds out whether a first one that got no answer has succeeded.
		policy.Attempts, blame = min(policy.Attempts, 2), blameRecord
	}
	for _, action := range actions {
		units += action.Units
	}
	var last error
	attempts, err := a.transactions.pace.Run(ctx, policy, units, 0, retry.Call{
		Witness: a.witness(tables), Blame: blame,
		Try: func(ctx context.Context) error {
			last = try(ctx)
			if conflictIn(last, actions) != nil {
				return errConflict
			}
			return last
		},
		Admit: func(context.Context) error {
			if !lone && retry.IsThrottle(last) {
				return &retry.ExhaustedError{Last: last}
			}
			return nil
		},
	})
	switch {
	case errors.Is(err, errConflict):
		return conflictIn(last, actions)
	case err == nil || retry.ConditionFailed(err):
		return err
	default:
		return &commitError{error: err, attempts: attempts}
	}
}

// errConflict ends the retry loop as a failed condition does: DynamoDB has served the call.
var errConflict error = &types.ConditionalCheckFailedException{}

// conflictIn returns nil unless a commit was cancelled because of other writes to its items. Their actions are its last.
func conflictIn(err error, actions []transact.Action) *commitError {
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	if !ok || len(cancelled.CancellationReasons) < len(actions) {
		return nil
	}
	first := len(cancelled.CancellationReasons) - len(actions)
	if slices.ContainsFunc(retry.FailedActions(err), func(action int) bool { return action < first }) {
		return nil // The ledger has moved, perhaps by an earlier attempt of this commit.
	}
	failure := &commitError{error: err, changed: map[transact.Address]item.Item{}}
	for i, reason := range cancelled.CancellationReasons[first:] {
		switch aws.ToString(reason.Code) {
		case "ConditionalCheckFailed":
			failure.conflict, failure.changed[actions[i].Address] = true, nil
			if len(reason.Item) > 0 {
				failure.changed[actions[i].Address] = reason.Item
			}
		case "TransactionConflict":
			failure.conflict, failure.overlapped = true, true
		}
	}
	if !failure.conflict {
		return nil
	}
	return failure
}
