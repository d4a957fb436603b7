package ledger

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// spanItem says that one commit settled a run of documents. Lambda may give up on a batch that is partly settled, and the
// mark then jumps over it. The redrive of that batch reads the spans, so that it adds nothing twice.
type spanItem struct {
	Format  int   `dynamodbav:"format"`
	From    place `dynamodbav:"from"`
	Through place `dynamodbav:"through"`
	// Refused is the commit's debt, if any of its sums or transactions was refused.
	Refused []byte `dynamodbav:"refused,omitempty"`
	// Redriven says that the commit was that of a redrive from the bucket, and not the worker's.
	Redriven bool `dynamodbav:"redriven,omitempty"`
}

// Span is a run of settled documents. Those whose sums or transactions were refused may still lack their dead letters.
type Span struct {
	From, Through record.Position
	Refusals      counter.Refusals
	// Redriven is false if the worker has settled them.
	Redriven bool
}

// Covers reports whether a document lies in the span.
func (s Span) Covers(p record.Position) bool {
	return p.Compare(s.From) >= 0 && p.Compare(s.Through) <= 0
}

// KeepsSpans reports whether the ledger has settled anything that must not be repeated: an update or a transaction.
func (l *Ledger) KeepsSpans() bool { return l.mark.LastDebt != 0 || l.HasTransacted() }

// HasTransacted reports whether the ledger has settled a transaction.
func (l *Ledger) HasTransacted() bool { return l.mark.Transacted }

func (l *Ledger) spanKey(through record.Position) item.Item {
	digits, owner := through.Digits(), through.SequenceKey()
	if l.origin.Kind == change.FromParcel { // The shard has a span of its own for the same documents.
		owner = l.origin.Name
	}
	return statustable.Key("spans#"+l.store.Target+"#"+owner, fmt.Sprintf("%03d%s%05d", len(digits), digits, through.Index))
}

func (l *Ledger) putSpan(s spanItem) (*types.Put, error) {
	s.Format, s.Redriven = statustable.Format, l.origin.Kind == change.FromBucket
	return statustable.PutOf(l.store.Jobs.Table, l.spanKey(s.Through.in(l.shard)), s, jobstatus.Lifetime)
}

func (l *Ledger) spanOf(stored spanItem) (Span, error) {
	s := Span{From: stored.From.in(l.shard), Through: stored.Through.in(l.shard), Redriven: stored.Redriven}
	if stored.Refused == nil {
		return s, nil
	}
	debt, err := counter.Decode(stored.Refused)
	if err == nil {
		s.Refusals = debt.Refusals()
	}
	return s, err
}

// Refusals returns the span of the last debt, if it had refusals and a delivery that starts at first may have those documents.
func (l *Ledger) Refusals(ctx context.Context, first record.Position) ([]Span, error) {
	through := l.mark.RefusedThrough
	if through == nil || first.Compare(through.in(l.shard)) > 0 {
		return nil, nil
	}
	stored, err := statustable.Read[spanItem](ctx, l.store.Jobs.Table, l.spanKey(through.in(l.shard)))
	if err != nil {
		return nil, err
	}
	span, err := l.spanOf(stored)
	return []Span{span}, err
}

// Spans returns the spans that touch the records from first to last.
func (l *Ledger) Spans(ctx context.Context, first, last record.Position) (spans []Span, _ error) {
	const perPage = 25
	from := l.spanKey(first)
	last.Index = record.MaxDocuments
	items := l.store.Jobs.QueryWhere(ctx, "pk = :pk AND sk >= :from", item.Item{":pk": from["pk"], ":from": from["sk"]}, aws.Int32(perPage))
	for s, err := range statustable.DecodeEach[spanItem](items) {
		if err != nil {
			return nil, err
		}
		span, err := l.spanOf(s)
		if err != nil || span.From.CompareSequence(last) > 0 {
			return spans, err
		}
		spans = append(spans, span)
	}
	return spans, nil
}
