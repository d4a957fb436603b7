package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/statustable"
)

// Failure is a failure on its way to the status table.
type Failure struct {
	jobstatus.Failure
	// Frees has the dedupe ids that a corrected copy may take, because the document left nothing in any table.
	Frees []jobstatus.Owner
}

// MaxRefusals is how many failures CountRefusals takes: each may need its own count and claim.
const MaxRefusals = statustable.MaxActions / 3

// freeing is the only way in which a dedupe id is freed. Its actions go in the transaction that stores or checks the failures.
// So no id is freed for a document that another delivery has counted as succeeded.
func (s Store) freeing(failures []Failure) []types.TransactWriteItem {
	var owners []jobstatus.Owner
	for _, f := range failures {
		owners = append(owners, f.Frees...)
	}
	return s.addOwnersTo("freed", owners)
}

// addOwnersTo adds owners to a set in their claims. It has no condition: a name that owns nothing has no effect there.
func (s Store) addOwnersTo(set string, owners []jobstatus.Owner) (actions []types.TransactWriteItem) {
	names := map[string][]string{}
	for _, o := range owners {
		if !slices.Contains(names[o.Claim], o.Name) {
			names[o.Claim] = append(names[o.Claim], o.Name)
		}
	}
	for _, claim := range slices.Sorted(maps.Keys(names)) {
		actions = append(actions, types.TransactWriteItem{Update: &types.Update{
			TableName: &s.Jobs.Name, Key: claimKey(claim),
			UpdateExpression:         aws.String("SET revision = :revision, expiresAt = if_not_exists(expiresAt, :expiry) ADD #set :names"),
			ExpressionAttributeNames: map[string]string{"#set": set},
			ExpressionAttributeValues: item.Item{
				":revision": item.String(statustable.NewRevision()), ":expiry": statustable.Expiry(jobstatus.Lifetime),
				":names": &types.AttributeValueMemberSS{Value: names[claim]},
			},
		}})
	}
	return actions
}

// CountRefusals stores and counts the failures of documents whose sums or transactions were refused. Their shard's mark has
// passed them already, so it cannot keep them from being counted twice. Instead, those that the table has are left out.
func (s Store) CountRefusals(ctx context.Context, shardKey string, failures []Failure) error {
	_, err := jobstatus.TransactEach(ctx, s.Jobs, failures, func(failures []Failure) (actions []types.TransactWriteItem) {
		counts := jobstatus.Increments{}
		for _, f := range failures {
			put := s.Jobs.PutFailure(f.Failure, shardKey)
			put.Put.ConditionExpression = aws.String("attribute_not_exists(pk)")
			actions = append(actions, put)
			counts.Fail(f.Job, 1)
		}
		return slices.Concat(actions, s.Jobs.CountActions(shardKey, counts), s.freeing(failures))
	})
	return err
}

// FailAgain is for letters that fail in a redrive too. The redrive has claimed their dedupe ids again, so FailAgain frees
// those, unless the stored failure has changed meanwhile.
func (s Store) FailAgain(ctx context.Context, failures []Failure) error {
	var single []Failure
	for _, f := range failures {
		for frees := range slices.Chunk(f.Frees, statustable.MaxActions-1) {
			single = append(single, Failure{f.Failure, frees})
		}
	}
	for len(single) > 0 {
		taken, actions := 0, 0
		for taken < len(single) && actions+1+len(single[taken].Frees) <= statustable.MaxActions {
			taken, actions = taken+1, actions+1+len(single[taken].Frees)
		}
		_, err := jobstatus.TransactEach(ctx, s.Jobs, single[:taken], func(failures []Failure) (checks []types.TransactWriteItem) {
			for _, f := range failures {
				checks = append(checks, s.Jobs.CheckUnchanged(f.Failure))
			}
			return append(checks, s.freeing(failures)...)
		})
		if err != nil {
			return err
		}
		single = single[taken:]
	}
	return nil
}

// NoteDropped lets an exact repeat take the freed id of a failure whose letter is dropped, as nothing else can apply it now.
func (s Store) NoteDropped(ctx context.Context, failures []jobstatus.Failure) error {
	var owners []jobstatus.Owner
	for _, f := range failures {
		if f.Owner != (jobstatus.Owner{}) {
			owners = append(owners, f.Owner)
		}
	}
	for actions := range slices.Chunk(s.addOwnersTo("dropped", owners), statustable.MaxActions) {
		if err := s.Jobs.Transact(ctx, actions); err != nil {
			return err
		}
	}
	return nil
}
