package ledger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// A parcel of parked documents has a ledger of its own. The commit that moves the shard's mark over those documents makes
// the parcel's mark. That is deleted once the last of them is counted.
//
// A parcel's name is parcel#BACKLOG#NUMBER#ID. BACKLOG is a digest of its shard and its hot key, and NUMBER grows with each
// parcel of the shard. ID is random, so that the message of a commit that failed is never taken for a later parcel's.
const (
	parcelPrefix = "parcel#"
	// LongestParked is how long a parcel's writes are tried. After that its drain makes dead letters of them, for which the
	// queue's 14 days leave ample time.
	LongestParked = 3 * 24 * time.Hour
	// longestAwaited allows for a drain that began just before LongestParked. An older parcel will never write.
	longestAwaited = LongestParked + time.Hour
)

// parkedState is what a shard's mark knows of parcels. It is empty on a new shard, which must look, because its parent
// may have left parcels.
type parkedState string

const noneParked, hasParked parkedState = "none", "parked"

// Parcel is what a parcel's mark says of it.
type Parcel struct {
	Name     string    `dynamodbav:"name"`
	ShardKey string    `dynamodbav:"shardKey"`
	Hot      HotKey    `dynamodbav:"hotKey"`
	OpenedAt time.Time `dynamodbav:"openedAt"`
	// Footprint is nil in a parcel of format 2, whose name says which partition key it writes to.
	Footprint change.Footprint `dynamodbav:"footprint,omitempty"`
	// Left is the number of its documents that are not counted, and Oldest about when the first of them arrived.
	Left   int       `dynamodbav:"left"`
	Oldest time.Time `dynamodbav:"oldest"`
	// With these, a parcel whose message is lost can still be reported. Jobs breaks Left down. Format 2 has none of them.
	Jobs          map[string]int `dynamodbav:"jobs,omitempty"`
	Shard         string         `dynamodbav:"shard,omitempty"`
	FirstSequence string         `dynamodbav:"firstSequenceNumber,omitempty"`
	LastSequence  string         `dynamodbav:"lastSequenceNumber,omitempty"`
}

// NewParcel names the shard's next parcel for a hot key. It has no documents yet.
func (l *Ledger) NewParcel(hot change.HotKey, footprint change.Footprint) Parcel {
	p := Parcel{Hot: storable(hot), Footprint: footprint, OpenedAt: time.Now().UTC(), Jobs: map[string]int{}}
	backlog := shortDigest(fmt.Sprintf("%s %q %q %q", l.shard.ShardKey(), p.Hot.Table, p.Hot.Index, p.Hot.Key))
	l.mark.LastParcel = max(l.mark.LastParcel+1, p.OpenedAt.UnixMilli())
	p.Name = fmt.Sprintf("%s%s#%013d#%s", parcelPrefix, backlog, l.mark.LastParcel, statustable.NewRevision())
	return p
}

// Predecessors is a name that stands for all the earlier parcels of its backlog, in Store.ParcelsThrough.
func (p *Parcel) Predecessors() string { return p.Name[:strings.LastIndexByte(p.Name, '#')] }

// Add takes in the parcel's next document.
func (p *Parcel) Add(at record.Position, job string) {
	if p.Left == 0 {
		p.ShardKey, p.Shard, p.Oldest, p.FirstSequence = at.ShardKey(), at.Shard, at.Arrival, at.Sequence
	}
	p.Left, p.LastSequence = p.Left+1, at.Sequence
	p.Jobs[job]++
}

// after is the parcel once a drain has settled an entry of its documents.
func (p Parcel) after(e *Entry) *Parcel {
	p.Left, p.Oldest, p.Jobs = p.Left-e.documents, e.through.Arrival, maps.Clone(p.Jobs)
	for job, documents := range e.jobs {
		if p.Jobs[job] > documents {
			p.Jobs[job] -= documents
		} else {
			delete(p.Jobs, job)
		}
	}
	return &p
}

func (s Store) parcelKey(name string) item.Item { return statustable.Key("parked#"+s.Target, name) }

// Parcel returns what the ledger's parcel has left, or nil if it is not open.
func (l *Ledger) Parcel() *Parcel { return l.mark.Parcel }

// State is a text that changes with each revision of the mark.
func (l *Ledger) State() string { return l.mark.Revision + l.mark.DocumentID }

func (l *Ledger) openParcel(p Parcel, shard *mark) (*types.Put, error) {
	// A counter item keeps a number for each payer, for a day. So a backlog's parcels share one payer, and take turns.
	opened := mark{Format: statustable.Format, Parcel: &p, Payer: shortDigest(shard.ownPayer() + backlogOf(p.Name))[:12]}
	return statustable.PutOf(l.store.Jobs.Table, l.store.parcelKey(p.Name), opened.revised(), markLifetime)
}

// ReservedUntil is the time until which one drain has the parcel to itself.
func (l *Ledger) ReservedUntil() time.Time { return time.UnixMilli(l.mark.ReservedUntil) }

// Reserve keeps other drains from the parcel until a time. SQS may deliver a message twice, and the slower of two drains
// could make a write again after one that had to follow it.
func (l *Ledger) Reserve(ctx context.Context, until time.Time) error {
	l.mark.ReservedUntil = until.UnixMilli()
	return noteForGood(ctx, l, "reservedUntil", l.mark.ReservedUntil)
}

// CloseParcel deletes the mark of a parcel whose last commit had a debt. The dead letters of that debt must have been sent.
func (l *Ledger) CloseParcel(ctx context.Context) error {
	if l.mark.Parcel == nil {
		return nil
	}
	return l.commit(ctx, mark{}, transaction{})
}

// Range has all of the parcel's documents, among others of its shard. shard is any position of that, in the parcel's generation.
func (p *Parcel) Range(shard record.Position) record.Range {
	r := record.Range{From: shard, Through: shard}
	r.From.Sequence, r.From.Index, r.Through.Index = p.FirstSequence, 0, record.MaxDocuments
	r.Through.Sequence = cmp.Or(p.LastSequence, shard.Sequence) // Format 2 has no sequence numbers.
	return r
}
