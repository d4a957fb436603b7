package ledger

import (
	"context"
	"crypto/rand"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// A parcel of parked documents has a ledger of its own. The commit that moves the shard's mark over those
// documents makes the parcel's mark, and the commit that counts the last of them deletes it.
//
// A parcel's name is parcel#PARTITION#ID. The ID is in upper case, and starts with checkedPrefix if the parcel's drain will
// look for tombstones. Those names sort last, so the first parcel of a partition tells whether all of them will.

const (
	parcelPrefix, checkedPrefix = "parcel#", "t"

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
	// Left is the number of its documents that are not counted, and Oldest about when the first of them arrived.
	Left   int       `dynamodbav:"left"`
	Oldest time.Time `dynamodbav:"oldest"`
	// With these, a parcel whose message is lost can still be reported. Jobs breaks Left down. Format 2 has none of them.
	Jobs          map[string]int `dynamodbav:"jobs,omitempty"`
	Shard         string         `dynamodbav:"shard,omitempty"`
	FirstSequence string         `dynamodbav:"firstSequenceNumber,omitempty"`
	LastSequence  string         `dynamodbav:"lastSequenceNumber,omitempty"`
}

// NewParcel names a parcel that has no documents yet. in is the partition that all its writes are for.
func NewParcel(hot change.HotKey, in change.Partition, drain change.Parcels) Parcel {
	id := rand.Text()
	if drain.CheckTombstones {
		id = checkedPrefix + id
	}
	return Parcel{Name: parcelPrefix + string(in) + "#" + id, Hot: storable(hot), OpenedAt: time.Now().UTC(), Jobs: map[string]int{}}
}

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

// HasParked reports whether the shard has opened a parcel since it last found none open.
func (l *Ledger) HasParked() bool { return l.mark.Parked == hasParked }

func (l *Ledger) openParcel(p Parcel) (*types.Put, error) {
	opened := mark{Format: statustable.Format, Parcel: &p}
	return statustable.PutOf(l.store.Jobs.Table, l.store.parcelKey(p.Name), opened.revised(), markLifetime)
}

// ParkedPartitions is like the store's, but reads nothing once the shard knows that nothing is parked before it.
func (l *Ledger) ParkedPartitions(ctx context.Context) (change.ParkedPartitions, error) {
	if l.mark.Parked == noneParked {
		return nil, nil
	}
	parked, err := l.store.ParkedPartitions(ctx)
	if err == nil && len(parked) == 0 {
		l.mark.Parked = noneParked
	}
	return parked, err
}

// ParkedPartitions lists those that have a parcel which may yet write. It reads only the first such parcel of each.
func (s Store) ParkedPartitions(ctx context.Context) (change.ParkedPartitions, error) {
	parked := change.ParkedPartitions{}
	for after := parcelPrefix; ; {
		p, err := s.firstAwaited(ctx, after)
		if p == nil {
			return parked, err
		}
		in, id, _ := strings.Cut(strings.TrimPrefix(p.Name, parcelPrefix), "#")
		parked[change.Partition(in)] = change.Parcels{CheckTombstones: strings.HasPrefix(id, checkedPrefix)}
		after = parcelPrefix + in + "$" // $ sorts just after #, and so after every name in this partition.
	}
}

func (s Store) firstAwaited(ctx context.Context, after string) (*Parcel, error) {
	const perPage = 10
	for p, err := range s.parcels(ctx, after, perPage) {
		if err != nil {
			return nil, err
		}
		if time.Since(p.OpenedAt) < longestAwaited {
			return &p, nil
		}
	}
	return nil, nil
}

// OpenParcels lists all the parcels whose documents are not yet counted.
func (s Store) OpenParcels(ctx context.Context) (open []Parcel, _ error) {
	const perPage = 1000
	for p, err := range s.parcels(ctx, parcelPrefix, perPage) {
		if err != nil {
			return nil, err
		}
		open = append(open, p)
	}
	return open, nil
}

// parcels reads the open parcels whose names sort after a text.
func (s Store) parcels(ctx context.Context, after string, perPage int32) iter.Seq2[Parcel, error] {
	return func(yield func(Parcel, error) bool) {
		from := s.parcelKey(after)
		items := s.Jobs.QueryWhere(ctx, "pk = :pk AND sk > :after", item.Item{":pk": from["pk"], ":after": from["sk"]}, &perPage)
		for m, err := range statustable.DecodeEach[mark](items) {
			if err != nil {
				yield(Parcel{}, err)
				return
			}
			if m.Parcel != nil && !yield(*m.Parcel, nil) {
				return
			}
		}
	}
}
