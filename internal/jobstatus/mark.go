package jobstatus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// mark is the stored item that says how far a shard is counted, and what its next delivery must know.
type mark struct {
	Format int `dynamodbav:"format"`
	// DocumentID is empty if nothing is counted yet.
	DocumentID string `dynamodbav:"documentId,omitempty"`
	place
	// Revision is new with each commit and each note that must last, so that a ledger can tell its own from another's.
	Revision string `dynamodbav:"revision,omitempty"`

	Activity *Activity `dynamodbav:"activity,omitempty"`
	Waiting  *waiting  `dynamodbav:"waiting,omitempty"`
	// ReplayedThrough ends an abandoned batch that has been replayed, on a shard that has counted nothing since.
	ReplayedThrough *place `dynamodbav:"replayedThrough,omitempty"`
	DeletedThrough  *place `dynamodbav:"deletedThrough,omitempty"`

	Ahead   *ahead  `dynamodbav:"ahead,omitempty"`
	Backlog backlog `dynamodbav:"backlog,omitempty"`
	// Parcel is set in the mark of a parcel.
	Parcel *Parcel `dynamodbav:"parcel,omitempty"`

	Debt     *debtNote `dynamodbav:"debt,omitempty"`
	LastDebt int64     `dynamodbav:"lastDebt,omitempty"`
	// RefusedThrough ends the span of a debt whose refusals may still lack their dead letters.
	RefusedThrough *place `dynamodbav:"refusedThrough,omitempty"`
}

// place is a position in a shard that is known from elsewhere.
type place struct {
	Sequence string `dynamodbav:"sequenceNumber"`
	Index    int    `dynamodbav:"documentIndex"`
	Arrival  string `dynamodbav:"arrivalTime"`
}

func placeOf(p record.Position) place {
	return place{p.Sequence, p.Index, p.Arrival.UTC().Format(timeLayout)}
}

func (p place) in(shard record.Position) record.Position {
	arrival, _ := time.Parse(timeLayout, p.Arrival) // A time that cannot be read is long ago.
	return record.Position{Stream: shard.Stream, Shard: shard.Shard, Sequence: p.Sequence, Index: p.Index, Arrival: arrival}
}

// waiting is the outages that one batch has met. Through is the batch's last record.
type waiting struct {
	Outages []retry.Outage `dynamodbav:"outages"`
	Through place          `dynamodbav:"through"`
}

func (l *Ledger) markKey() item.Item {
	if l.ofParcel() {
		return parcelKey(l.target, l.replay)
	}
	return keyOf(l.name, "mark")
}

func (l *Ledger) readMark(ctx context.Context) error {
	m, err := read[mark](ctx, l.table, l.markKey())
	if err == nil {
		l.mark, l.proposed = m, ""
	}
	return err
}

// unmoved is the condition that nobody else has given the mark a revision since it was read.
func (l *Ledger) unmoved() (*string, item.Item) {
	expression, values := "attribute_not_exists(documentId) AND attribute_not_exists(revision)", item.Item{}
	switch m := l.mark; {
	case m.Revision != "":
		expression, values[":seen"] = "revision = :seen", item.String(m.Revision)
	case m.DocumentID != "":
		expression, values[":seen"] = "documentId = :seen AND attribute_not_exists(revision)", item.String(m.DocumentID)
	}
	if l.proposed != "" {
		expression, values[":proposed"] = expression+" OR revision = :proposed", item.String(l.proposed)
	}
	if len(values) == 0 {
		values = nil // DynamoDB refuses an empty map.
	}
	return &expression, values
}

// Mark is the last position counted, or nil.
func (l *Ledger) Mark() *record.Position {
	if l.mark.DocumentID == "" {
		return nil
	}
	return new(l.mark.in(l.shard))
}

// Covers reports whether the ledger is past a position of its shard, and so will never count it from now on.
func (l *Ledger) Covers(p record.Position) bool {
	if replayed := l.mark.ReplayedThrough; replayed != nil && p.CompareSequence(replayed.in(l.shard)) <= 0 {
		return true
	}
	mark := l.Mark()
	return mark != nil && p.Compare(*mark) <= 0 || l.ofParcel() && l.mark.Parcel == nil
}

// NoteReplayed stores that Lambda has gone past a record, if the mark does not show that yet. Letters that the
// worker sent and never counted would otherwise wait for a count, on a closed shard for ever.
func (l *Ledger) NoteReplayed(ctx context.Context, last record.Position) error {
	for last.Index = record.MaxDocuments; !l.Covers(last); {
		if err := l.noteForGood(ctx, "replayedThrough", placeOf(last)); !errors.Is(err, ErrMarkMoved) {
			return err
		}
		if err := l.readMark(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Waiting gives the outages that earlier deliveries met, if the batch that starts at first is still theirs.
func (l *Ledger) Waiting(first record.Position) []retry.Outage {
	if w := l.mark.Waiting; w != nil && first.Compare(w.Through.in(l.shard)) <= 0 {
		return w.Outages
	}
	return nil
}

// SetWaiting has the next commit store the outages of the batch from first to last. It reports whether that is news.
func (l *Ledger) SetWaiting(outages []retry.Outage, first, last record.Position) bool {
	known := l.Waiting(first)
	next := &waiting{Outages: outages, Through: placeOf(last)}
	if len(known) > 0 {
		next.Through = l.mark.Waiting.Through
	}
	if l.mark.Waiting = next; len(outages) == 0 {
		l.mark.Waiting = nil
	}
	return !slices.EqualFunc(known, outages, func(a, b retry.Outage) bool { return a.Dependency == b.Dependency && a.Since.Equal(b.Since) })
}

// StoreWaiting stores them now, in one attempt: a wait that is not stored only starts again.
func (l *Ledger) StoreWaiting(ctx context.Context) error {
	return note(ctx, l, l.table.Retry.Once(), "waiting", l.mark.Waiting)
}

// MayHaveDeletedAfter reports whether a delete at or after a position may have been made.
func (l *Ledger) MayHaveDeletedAfter(p record.Position) bool {
	return l.mark.DeletedThrough != nil && p.Compare(l.mark.DeletedThrough.in(l.shard)) <= 0
}

// NoteDeletes stores that deletes up to a position are about to be made.
func (l *Ledger) NoteDeletes(ctx context.Context, through record.Position) error {
	l.mark.DeletedThrough = new(placeOf(through))
	return l.noteForGood(ctx, "deletedThrough", *l.mark.DeletedThrough)
}

// noteForGood is a note that gives the mark a new revision, so that no request which timed out earlier can erase it.
func (l *Ledger) noteForGood(ctx context.Context, name string, through place) error {
	l.proposed = newRevision()
	err := note(ctx, l, l.table.Retry, name, through)
	if err == nil {
		l.mark.Revision, l.proposed = l.proposed, ""
	}
	return err
}

// note sets one attribute of the mark, and does not move it. A late commit may erase it.
func note[Value any](ctx context.Context, l *Ledger, policy retry.Policy, name string, value Value) error {
	stored, err := attributevalue.Marshal(value)
	if err != nil {
		return err
	}
	condition, seen := l.unmoved()
	values := item.Item{":note": stored, ":expiry": expiry(markLifetime)}
	maps.Copy(values, seen)
	update := "SET #note = :note, expiresAt = :expiry"
	if l.proposed != "" {
		update += ", revision = :proposed"
	}
	err = policy.Do(ctx, func(ctx context.Context) error {
		_, err := l.table.Client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
			TableName: &l.table.Name, Key: l.markKey(), UpdateExpression: &update,
			ConditionExpression: condition, ExpressionAttributeNames: map[string]string{"#note": name}, ExpressionAttributeValues: values,
		})
		return err
	})
	if retry.ConditionFailed(err) {
		return ErrMarkMoved
	}
	return l.table.failed("writing", err)
}
