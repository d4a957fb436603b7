package ledger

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
	"github.com/sluice/sluice/internal/statustable"
)

// A note tells the next delivery something without moving the mark.

// NoteRedriven stores that Lambda has gone past a record, if the mark does not show that yet. Otherwise a redrive would
// wait for the shard to count the dead letters of that batch, which a closed shard never does.
func (l *Ledger) NoteRedriven(ctx context.Context, last record.Position) error {
	last.Index, last.Generation = record.MaxDocuments, l.GenerationOfAbandoned(last)
	for !l.Covers(last) {
		if err := noteForGood(ctx, l, "replayedThrough", placeOf(last)); !errors.Is(err, ErrMarkMoved) {
			return err
		}
		if err := l.readMark(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Fence keeps a commit that is still on its way from settling any of a batch that Lambda has given up on. last ends that batch.
func (l *Ledger) Fence(ctx context.Context, last record.Position) error {
	for last.Index = record.MaxDocuments; !l.Covers(last); {
		if err := noteForGood(ctx, l, "format", statustable.Format); !errors.Is(err, ErrMarkMoved) {
			return err
		}
		if err := l.readMark(ctx); err != nil {
			return err
		}
	}
	return nil
}

// waiting is the outages that one batch has met. Through is the batch's last record.
type waiting struct {
	Outages []retry.Outage `dynamodbav:"outages"`
	Through place          `dynamodbav:"through"`
	// At is when a worker last found them. It is zero if an older worker stored them.
	At time.Time `dynamodbav:"at"`
}

// A worker that still waits stores its outages again as an invocation begins or ends, if they are older than renewWaitingAfter.
// So if they are older than waitingLapsesAfter, Lambda has stopped invoking the worker, and nobody knows whether they last.
const renewWaitingAfter, waitingLapsesAfter = 30 * time.Second, 2 * time.Minute

// current gives the outages, unless they have lapsed.
func (w *waiting) current() []retry.Outage {
	if w == nil || !w.At.IsZero() && time.Since(w.At) > waitingLapsesAfter {
		return nil
	}
	return w.Outages
}

// FailingSince is when an outage began that this batch or the one before it has stored. It is zero if there is none.
func (l *Ledger) FailingSince(dependency string) time.Time {
	for _, outage := range l.mark.Waiting.current() {
		if outage.Dependency == dependency {
			return outage.FailingSince
		}
	}
	return time.Time{}
}

// Waiting gives the outages that earlier deliveries met, if the batch that starts at first is still the one that met them.
func (l *Ledger) Waiting(first record.Position) []retry.Outage {
	if w := l.mark.Waiting; w != nil && first.Compare(w.Through.in(l.shard)) <= 0 {
		return w.Outages
	}
	return nil
}

// SetWaiting has the next commit store the outages of the batch from first to last. It reports whether they are worth a write:
// they have changed, or were stored some time ago.
func (l *Ledger) SetWaiting(outages []retry.Outage, first, last record.Position) bool {
	known := l.Waiting(first)
	same := slices.EqualFunc(known, outages, func(a, b retry.Outage) bool {
		return a.Dependency == b.Dependency && a.Since.Equal(b.Since) && a.FailingSince.Equal(b.FailingSince)
	})
	if len(outages) == 0 {
		l.mark.Waiting = nil
		return !same
	}
	next := &waiting{Outages: outages, Through: placeOf(last), At: time.Now().UTC().Truncate(time.Second)}
	if len(known) > 0 {
		next.Through = l.mark.Waiting.Through
	}
	fresh := same && time.Since(l.mark.Waiting.At) < renewWaitingAfter
	if fresh {
		next.At = l.mark.Waiting.At
	}
	l.mark.Waiting = next
	return !fresh
}

// StoreWaiting stores them now, in one attempt. If that fails, the next delivery only starts the hold again.
func (l *Ledger) StoreWaiting(ctx context.Context) error {
	return note(ctx, l, l.store.Jobs.Once(), "waiting", l.mark.Waiting)
}

// MayHaveDeletedAfter reports whether a delete at or after a position may have been made.
func (l *Ledger) MayHaveDeletedAfter(p record.Position) bool {
	return l.mark.DeletedThrough != nil && p.Compare(l.mark.DeletedThrough.in(l.shard)) <= 0
}

// NoteDeletes stores that deletes up to a position are about to be made.
func (l *Ledger) NoteDeletes(ctx context.Context, through record.Position) error {
	l.mark.DeletedThrough = new(placeOf(through))
	return noteForGood(ctx, l, "deletedThrough", *l.mark.DeletedThrough)
}

// noteForGood also gives the mark a new revision. A commit that timed out earlier, and reaches DynamoDB only now, then fails
// its condition and cannot erase the note.
func noteForGood[Value any](ctx context.Context, l *Ledger, name string, value Value) error {
	l.proposed = statustable.NewRevision()
	err := note(ctx, l, l.store.Jobs.Table, name, value)
	if err == nil {
		l.mark.Revision, l.proposed = l.proposed, ""
	}
	return err
}

// note sets one attribute of the mark.
func note[Value any](ctx context.Context, l *Ledger, table statustable.Table, name string, value Value) error {
	stored, err := attributevalue.Marshal(value)
	if err != nil {
		return err
	}
	condition, seen := l.unmoved()
	values := item.Item{":note": stored, ":expiry": statustable.Expiry(markLifetime)}
	maps.Copy(values, seen)
	update := "SET #note = :note, expiresAt = :expiry"
	if l.proposed != "" {
		update += ", revision = :proposed"
	}
	err = table.Update(ctx, &dynamodb.UpdateItemInput{
		Key: l.markKey(), UpdateExpression: &update, ConditionExpression: condition,
		ExpressionAttributeNames: map[string]string{"#note": name}, ExpressionAttributeValues: values,
	})
	if retry.ConditionFailed(err) {
		return ErrMarkMoved
	}
	return err
}
