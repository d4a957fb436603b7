package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// With dedupe, each id has a claim: an item that says which documents own the id. Two documents that arrive further apart
// than dedupe's `for` are not repeats, so an id can have several owners, one for each such stretch of time.
// An owner that fails and leaves nothing is freed, and a corrected copy may then take the id. The freed owner stays in the
// claim, so that its exact repeats are still known if the correction fails too.

// keptOwners keeps a claim within one write unit.
const keptOwners = 8

// claimItem is a claim as it is stored.
type claimItem struct {
	// Owners is in the order of arrival.
	Owners []owner `dynamodbav:"owners,omitempty"`
	// Freed names the owners that failed and left nothing in any table. Dropped names those whose letter was dropped.
	Freed    []string `dynamodbav:"freed,omitempty,stringset"`
	Dropped  []string `dynamodbav:"dropped,omitempty,stringset"`
	Revision string   `dynamodbav:"revision,omitempty"`

	// Format 2 knows one owner, by these. They are still written, so that going back to it forgets no id.
	Claimant string `dynamodbav:"claimant,omitempty"`
	Labelled string `dynamodbav:"labelled,omitempty"`
	Arrival  string `dynamodbav:"arrivalTime,omitempty"`
}

// owner is a document that has an id. Its texts are digests.
type owner struct {
	// Arrival is in epoch milliseconds.
	Arrival  int64  `dynamodbav:"at"`
	Name     string `dynamodbav:"name"`
	Position string `dynamodbav:"position"`
	Bytes    string `dynamodbav:"bytes"`
}

func (o owner) arrival() time.Time { return time.UnixMilli(o.Arrival) }

// Claimant is a document that has a dedupe id.
type Claimant struct {
	// Owner names the claim, and the document in it.
	jobstatus.Owner
	// For is how far apart two documents may arrive and still be one.
	For time.Duration
	// CallFailed says that it has no writes to make. It then claims the id only against its exact repeats, like an owner that is freed.
	CallFailed bool

	position, labelled string
	self               owner
}

func shortDigest(text string) string { return jobstatus.DigestOf([]byte(text)) }

// Claimant prepares a document's claim on an id. label is that of its aggregate, if `sluice send` made one.
func (s Store) Claimant(identity string, d record.Document, label record.Label, within time.Duration) Claimant {
	p, claim := d.Position, sha256.Sum256([]byte(s.Target+"\x00"+identity))
	c := Claimant{For: within, position: fmt.Sprint(p.ID(), "/", p.Part)}
	// `sluice send` may put an aggregate twice. Either put may be the one that is counted, so both must own the id.
	c.labelled = c.position
	if label.Lane != "" {
		c.labelled = fmt.Sprintf("%.128q/%d/%d", label.Lane, label.Ordinal, p.Index)
	}
	c.Owner = jobstatus.Owner{Claim: hex.EncodeToString(claim[:16]), Name: shortDigest(c.labelled)}
	c.self = owner{Arrival: p.Arrival.UnixMilli(), Position: shortDigest(c.position), Bytes: shortDigest(string(d.Data) + string(d.Parent))}
	return c
}

// SameBytes reports whether two documents are exact repeats.
func (c Claimant) SameBytes(other Claimant) bool { return c.self.Bytes == other.self.Bytes }

// Repeats reports whether the document arrived close enough to an owner to be its repeat.
func (c Claimant) Repeats(ownersArrival time.Time) bool {
	return time.UnixMilli(c.self.Arrival).Sub(ownersArrival).Abs() < c.For
}

// Ownership is the answer to a claim.
type Ownership struct {
	Owns bool
	// AlreadyOwned says that the document had the id before this call.
	AlreadyOwned bool
	// Arrival is that of the owner, whoever it is.
	Arrival time.Time
	// Unsure says that it is so old that an owner which it repeats may have been forgotten.
	Unsure bool
}

var errClaimChanging = retry.Again(errors.New("other documents with the same dedupe id kept being processed at the same time"), 0)

// Claim makes one attempt to give a document its id. It goes by times of arrival, not by the clock, so that a redelivery or a
// redrive gets the answer that the first delivery would have got.
func (s Store) Claim(ctx context.Context, c Claimant) (Ownership, error) {
	const mostRaces = 4
	// Guess that there is no claim yet. If there is, DynamoDB returns it with its refusal.
	var stored claimItem
	for range mostRaces {
		answer, next := stored.decide(c)
		if next == nil {
			return answer, nil
		}
		err := s.putClaim(ctx, c, stored, *next)
		refusal, refused := errors.AsType[*types.ConditionalCheckFailedException](err)
		if !refused {
			return answer, s.Jobs.Failed("writing", err)
		}
		stored, err = statustable.Decode[claimItem](refusal.Item)
		if err != nil {
			return Ownership{}, err
		}
	}
	return Ownership{}, errClaimChanging
}

// decide answers a claim. If the answer needs a change to be stored, it also returns the claim as it must then be.
func (stored claimItem) decide(c Claimant) (Ownership, *claimItem) {
	owners, self := stored.owners(), c.self
	self.Name = c.Name
	isSelf := func(o owner) bool { return o.Name == self.Name || o.Position == self.Position }
	at := slices.IndexFunc(owners, isSelf)
	if at >= 0 && !stored.isFreed(owners[at]) {
		return Ownership{Owns: true, AlreadyOwned: true, Arrival: owners[at].arrival()}, nil
	}
	others := slices.DeleteFunc(slices.Clone(owners), isSelf)
	for _, o := range others {
		if c.Repeats(o.arrival()) && !stored.yields(o, self) {
			return Ownership{Arrival: o.arrival()}, nil
		}
	}
	if at >= 0 && c.CallFailed {
		return Ownership{Owns: true, Arrival: owners[at].arrival()}, nil
	}
	next := claimItem{
		Owners: append(stored.withRoomForOne(others), self), Revision: statustable.NewRevision(),
		Claimant: c.position, Labelled: c.labelled, Arrival: self.arrival().UTC().Format(statustable.TimeLayout),
	}
	slices.SortStableFunc(next.Owners, func(a, b owner) int { return cmp.Compare(a.Arrival, b.Arrival) })
	next.Freed, next.Dropped = next.othersAmong(stored.Freed, self), next.othersAmong(stored.Dropped, self)
	if c.CallFailed {
		next.Freed = append(next.Freed, self.Name)
	}
	forgotten := len(owners) == keptOwners && self.Arrival < owners[0].Arrival
	return Ownership{Owns: true, Arrival: self.arrival(), Unsure: forgotten || time.Since(self.arrival()) > jobstatus.Lifetime}, &next
}

// withRoomForOne forgets an owner if the claim is full: the oldest that is freed, or else the oldest.
func (stored claimItem) withRoomForOne(owners []owner) []owner {
	if len(owners) < keptOwners {
		return owners
	}
	forget := max(slices.IndexFunc(owners, stored.isFreed), 0)
	return slices.Delete(owners, forget, forget+1)
}

func (stored claimItem) isFreed(o owner) bool { return slices.Contains(stored.Freed, o.Name) }

// yields reports whether an owner lets a copy take its id. A corrected copy may, if the owner failed and left nothing.
// An exact repeat may not: it would apply the document at a later position, where a redrive applies it at its own.
func (stored claimItem) yields(o, copied owner) bool {
	return stored.isFreed(o) && (o.Bytes != copied.Bytes || slices.Contains(stored.Dropped, o.Name))
}

func (stored claimItem) owners() []owner {
	if len(stored.Owners) > 0 || stored.Arrival == "" {
		return stored.Owners
	}
	arrival := statustable.Instant(stored.Arrival).UnixMilli()
	return []owner{{Arrival: arrival, Name: shortDigest(stored.Labelled), Position: shortDigest(stored.Claimant)}}
}

// othersAmong keeps the names that belong to an owner other than self.
func (stored claimItem) othersAmong(names []string, self owner) (others []string) {
	for _, o := range stored.Owners {
		if o != self && slices.Contains(names, o.Name) {
			others = append(others, o.Name)
		}
	}
	return others
}

func claimKey(claim string) item.Item { return statustable.Key("claim#"+claim, "claim") }

// putClaim keeps the claim for as long as a dead letter or an abandoned batch that has the same id may be redriven.
func (s Store) putClaim(ctx context.Context, c Claimant, seen, next claimItem) error {
	put, err := statustable.PutOf(s.Jobs.Table, claimKey(c.Claim), next, c.For+jobstatus.Lifetime)
	if err != nil {
		return err
	}
	input := &dynamodb.PutItemInput{
		TableName: put.TableName, Item: put.Item, ReturnValuesOnConditionCheckFailure: types.ReturnValuesOnConditionCheckFailureAllOld,
		ConditionExpression: aws.String("attribute_not_exists(revision) AND attribute_not_exists(claimant)"),
	}
	switch {
	case seen.Revision != "":
		input.ConditionExpression = aws.String("revision = :seen")
		input.ExpressionAttributeValues = item.Item{":seen": item.String(seen.Revision)}
	case seen.Claimant != "": // Format 2 has no revision.
		input.ConditionExpression = aws.String("attribute_not_exists(revision) AND claimant = :seen")
		input.ExpressionAttributeValues = item.Item{":seen": item.String(seen.Claimant)}
	}
	_, err = s.Jobs.Client.PutItem(ctx, input)
	return err
}

// IsDuplicate reports whether another document has the claimant's id. It writes nothing.
func (s Store) IsDuplicate(ctx context.Context, c Claimant) (bool, error) {
	stored, err := statustable.Read[claimItem](ctx, s.Jobs.Table, claimKey(c.Claim))
	answer, _ := stored.decide(c)
	return !answer.Owns, err
}
