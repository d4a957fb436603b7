// Package ledger keeps a shard's progress in the status table: its mark, its debt, its parcels, and the lanes and dedupe
// ids that it has seen. The items are a stored format: see docs/formats.md.
package ledger

import (
	"context"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

// Store is all the ledgers of one deployment. It is safe for concurrent use.
type Store struct {
	Jobs *jobstatus.Table
	// Target is the deployment's own table, whose name the items carry.
	Target string
}

// Ledger counts the documents of one origin, for one delivery. Its mark is the last position settled. The mark moves in one
// transaction with the counts, and only from the value that was last seen, so no document is counted twice.
//
// A shard has a ledger. So has each abandoned batch and each parcel, because the shard's mark has passed their documents
// without counting them. All redrives of dead letters share one more, which only keeps their debt.
type Ledger struct {
	store  Store
	origin change.Origin
	shard  record.Position
	mark   mark
	// proposed is the revision of a write to the mark that got no answer. The stored mark may have it.
	proposed string
	lanes    map[string]lane
	// met is the aggregates of this delivery so far.
	met map[record.Label]bool
	// debt is the open debt, if it has been read or made.
	debt *counter.Debt
	// hotKeys is nil until this delivery has learnt a pace.
	hotKeys []HotKey
	// unitsUsed is the write units that this delivery has used of each paced key since it last stored its activity.
	unitsUsed map[string]int
	readAt    time.Time
}

// Open reads the ledger of an origin. shard is any position in its shard, and is not used for dead letters.
func (s Store) Open(ctx context.Context, shard record.Position, origin change.Origin) (*Ledger, error) {
	l := &Ledger{store: s, origin: origin, shard: shard, lanes: map[string]lane{}, met: map[record.Label]bool{}, readAt: time.Now()}
	if err := l.readMark(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

// OpenShard reads the own ledger of the shard that a position is in.
func (s Store) OpenShard(ctx context.Context, shard record.Position) (*Ledger, error) {
	return s.Open(ctx, shard, change.Origin{})
}

// Peek is OpenShard with one attempt. It returns nil if that fails.
func (s Store) Peek(ctx context.Context, shard record.Position) *Ledger {
	once := Store{Jobs: jobstatus.New(s.Jobs.Client, s.Jobs.Name, s.Jobs.Retry.Once()), Target: s.Target}
	l, err := once.OpenShard(ctx, shard)
	if err != nil {
		return nil
	}
	l.store = s
	return l
}

// Reread reads the mark again, and forgets the debt that it had read.
func (l *Ledger) Reread(ctx context.Context) error {
	l.debt = nil
	return l.readMark(ctx)
}

// OfShard reports whether the ledger belongs to a shard, and not to a batch, a parcel or the redrives.
func (l *Ledger) OfShard() bool { return l.origin.Kind == change.FromShard }

// OriginNamed gives the origin whose name a dead letter has stored.
func OriginNamed(name string) change.Origin {
	switch {
	case name == "":
		return change.Origin{}
	case strings.HasPrefix(name, parcelPrefix):
		return change.Origin{Kind: change.FromParcel, Name: name}
	default:
		return change.Origin{Kind: change.FromBucket, Name: name}
	}
}
