package ledger

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// markLifetime outlasts a stream's longest retention.
const markLifetime = 400 * 24 * time.Hour

// mark is the stored item that says how far a ledger has come, and what its next delivery must know.
type mark struct {
	Format int `dynamodbav:"format"`
	// DocumentID is empty if nothing is settled yet.
	DocumentID string `dynamodbav:"documentId,omitempty"`
	place
	// LatestArrival is the latest arrival among the settled documents, in epoch milliseconds. Arrival times can step back, so
	// it may be later than the mark's own.
	LatestArrival int64 `dynamodbav:"latestArrival,omitempty"`
	// RecordChecksum is the Checksum of the mark's record, as far as Lambda had delivered it. See unpacking.go.
	RecordChecksum uint32 `dynamodbav:"recordChecksum,omitempty"`
	// UnpackedAt is the arrival of the last batch that had a sign of an unpacked aggregate, in epoch milliseconds.
	UnpackedAt int64 `dynamodbav:"unpackedAt,omitempty"`
	// DropsNone says that Lambda has delivered an inner record whose partition key was not its aggregate's.
	DropsNone bool `dynamodbav:"dropsNone,omitempty"`
	// Revision is new with each commit and each noteForGood, so that a ledger can tell its own from another's.
	Revision string `dynamodbav:"revision,omitempty"`
	// Pipeline is the version that the shard's latest delivery ran.
	Pipeline *pipelineNote `dynamodbav:"pipeline,omitempty"`

	Activity *Activity `dynamodbav:"activity,omitempty"`
	Waiting  *waiting  `dynamodbav:"waiting,omitempty"`
	// RedrivenThrough ends an abandoned batch that has been redriven, on a shard that has settled nothing since.
	RedrivenThrough *place `dynamodbav:"replayedThrough,omitempty"`
	DeletedThrough  *place `dynamodbav:"deletedThrough,omitempty"`

	Parked parkedState `dynamodbav:"backlog,omitempty"`
	// LastParcel is the number of the shard's latest parcel.
	LastParcel int64 `dynamodbav:"lastParcel,omitempty"`
	// Parcel is set in the mark of a parcel. Until ReservedUntil one drain has it to itself. That is in epoch milliseconds.
	Parcel        *Parcel `dynamodbav:"parcel,omitempty"`
	ReservedUntil int64   `dynamodbav:"reservedUntil,omitempty"`

	// Payer is empty until the ledger's first debt or parcel of format 3.
	Payer    string    `dynamodbav:"payer,omitempty"`
	Debt     *debtNote `dynamodbav:"debt,omitempty"`
	LastDebt int64     `dynamodbav:"lastDebt,omitempty"`
	// SlowDebtEnded is when a debt that was open for over an hour was last discharged, in epoch milliseconds.
	SlowDebtEnded int64 `dynamodbav:"slowDebtEnded,omitempty"`
	// Transacted says that a commit has carried its documents' writes.
	Transacted bool `dynamodbav:"transacted,omitempty"`
	// RefusedThrough ends the span of a debt whose refused documents may still lack their dead letters.
	RefusedThrough *place `dynamodbav:"refusedThrough,omitempty"`
}

// revised is a copy with a new revision.
func (m mark) revised() mark {
	m.Revision = statustable.NewRevision()
	return m
}

// place is a position without its stream and shard, which are the ledger's.
type place struct {
	Sequence   string `dynamodbav:"sequenceNumber"`
	Index      int    `dynamodbav:"documentIndex"`
	Arrival    string `dynamodbav:"arrivalTime"`
	Generation int64  `dynamodbav:"generation,omitempty"`
}

func placeOf(p record.Position) place {
	return place{p.Sequence, p.Index, p.Arrival.UTC().Format(statustable.TimeLayout), p.Generation}
}

func (p place) in(shard record.Position) record.Position {
	return record.Position{
		Stream: shard.Stream, Shard: shard.Shard,
		Sequence: p.Sequence, Index: p.Index, Arrival: statustable.Instant(p.Arrival), Generation: p.Generation,
	}
}

func (s Store) markPrefix() string { return "mark#" + s.Target + "#" }

// name is the partition key of the ledger's mark, unless it is a parcel's.
func (l *Ledger) name() string {
	switch l.origin.Kind {
	case change.FromShard:
		return l.store.markPrefix() + l.shard.ShardKey()
	case change.FromLetter:
		return l.store.markPrefix() + "redrive"
	default:
		return l.store.markPrefix() + l.shard.ShardKey() + "#" + l.origin.Name
	}
}

func (l *Ledger) markKey() item.Item {
	if l.origin.Kind == change.FromParcel {
		return l.store.parcelKey(l.origin.Name)
	}
	return statustable.Key(l.name(), "mark")
}

func (l *Ledger) readMark(ctx context.Context) error {
	m, err := statustable.Read[mark](ctx, l.store.Jobs.Table, l.markKey())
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
	case m.DocumentID != "": // Format 1 has no revision.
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

// Mark is the last position that is settled, or nil.
func (l *Ledger) Mark() *record.Position {
	if l.mark.DocumentID == "" {
		return nil
	}
	return new(l.mark.in(l.shard))
}

// Covers reports whether the ledger is past a position of its shard, and so will never count it from now on.
func (l *Ledger) Covers(p record.Position) bool {
	redriven, mark := l.mark.RedrivenThrough, l.Mark()
	switch {
	case redriven != nil && redriven.Generation == p.Generation && p.CompareSequence(redriven.in(l.shard)) <= 0:
		return true
	case l.origin.Kind == change.FromParcel && l.mark.Parcel == nil:
		return true
	default:
		return mark != nil && p.Compare(*mark) <= 0
	}
}

// longestStepBack is how much earlier than a record the next one of its shard may have arrived.
const longestStepBack = time.Minute

func (l *Ledger) latestArrival() int64 {
	// Formats 1 and 2 kept only the last document's arrival.
	if mark := l.Mark(); mark != nil && l.mark.LatestArrival == 0 {
		return mark.Arrival.Add(longestStepBack).UnixMilli()
	}
	return l.mark.LatestArrival
}

// GenerationOf gives the generation of a batch that Lambda delivers from the shard, by its first record.
//
// A recreated stream has the old one's name and shard ids, and its sequence numbers may be lower. A record at or below the
// mark that arrived after all that is settled cannot be a redelivery, so it starts a new generation.
func (l *Ledger) GenerationOf(first record.Position) int64 { return l.generationOf(first, 0) }

// GenerationOfAbandoned is for a record that the mark may have jumped over. That one can have arrived a little after all
// that is settled, and still be of the same stream.
func (l *Ledger) GenerationOfAbandoned(p record.Position) int64 {
	return l.generationOf(p, longestStepBack)
}

func (l *Ledger) generationOf(p record.Position, margin time.Duration) int64 {
	switch mark := l.Mark(); {
	case mark != nil && p.CompareSequence(*mark) <= 0 && p.Arrival.Add(-margin).UnixMilli() > l.latestArrival():
		return l.latestArrival()
	case p.Arrival.UnixMilli() > l.mark.Generation:
		return l.mark.Generation
	default:
		return 0
	}
}
