package jobstatus

import (
	"context"
	"crypto/rand"
	"iter"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// A parcel of parked documents has a ledger of its own. The commit that moves the shard's mark over those
// documents makes the parcel's mark, and the commit that counts the last of them deletes it.

const (
	parcelPrefix = "parcel#"
	// parcelLifetime is past the queue's 14 days. An older parcel is gone, and nothing waits for it.
	parcelLifetime = 15 * 24 * time.Hour
)

// backlog is what a shard's mark knows of parcels. A new shard knows nothing: its parent may have left some.
type backlog string

const noBacklog, hasParked backlog = "none", "parked"

// Parcel is what a parcel's mark says of it.
type Parcel struct {
	Name     string    `dynamodbav:"name"`
	ShardKey string    `dynamodbav:"shardKey"`
	Hot      HotKey    `dynamodbav:"hotKey"`
	OpenedAt time.Time `dynamodbav:"openedAt"`
	// Left is the number of its documents that are not counted, and Oldest about when the first of them arrived.
	Left   int       `dynamodbav:"left"`
	Oldest time.Time `dynamodbav:"oldest"`
}

// NewParcel names a parcel that starts at a position. Those of one partition sort together.
func NewParcel(first record.Position, documents int, hot change.HotKey, in change.Partition) Parcel {
	return Parcel{
		Name: parcelPrefix + string(in) + "#" + rand.Text(), ShardKey: first.ShardKey(), Hot: storable(hot),
		OpenedAt: time.Now().UTC(), Left: documents, Oldest: first.Arrival,
	}
}

func parcelKey(target, name string) item.Item { return keyOf("parked#"+target, name) }

func (l *Ledger) ofParcel() bool { return strings.HasPrefix(l.replay, parcelPrefix) }

// Parcel returns what the ledger's parcel has left, or nil if it is not open.
func (l *Ledger) Parcel() *Parcel { return l.mark.Parcel }

// State is a text that changes with each revision of the mark.
func (l *Ledger) State() string { return l.mark.Revision + l.mark.DocumentID }

func (l *Ledger) openParcel(p Parcel) (types.TransactWriteItem, error) {
	put, err := putOf(l.table, parcelKey(l.target, p.Name), mark{Format: markFormat, Revision: newRevision(), Parcel: &p}, markLifetime)
	return types.TransactWriteItem{Put: put}, err
}

// ParkedPartitions is like the table's, but reads nothing once the shard knows that nothing is parked before it.
func (l *Ledger) ParkedPartitions(ctx context.Context) (change.Partitions, error) {
	if l.mark.Backlog == noBacklog {
		return change.Partitions{}, nil
	}
	parked, err := l.table.ParkedPartitions(ctx, l.target)
	if err == nil && len(parked) == 0 {
		l.mark.Backlog = noBacklog
	}
	return parked, err
}

// ParkedPartitions lists those that have an open parcel. It skips the other parcels of each.
func (t *Table) ParkedPartitions(ctx context.Context, target string) (change.Partitions, error) {
	const perPage = 10
	parked := change.Partitions{}
	for after := parcelPrefix; after != ""; {
		from := after
		after = ""
		for p, err := range t.parcels(ctx, target, from, perPage) {
			if err != nil {
				return nil, err
			}
			in, _, _ := strings.Cut(strings.TrimPrefix(p.Name, parcelPrefix), "#")
			parked[change.Partition(in)], after = true, parcelPrefix+in+"$" // It sorts just after #.
			break
		}
	}
	return parked, nil
}

// parcels reads the open parcels whose names sort after a text.
func (t *Table) parcels(ctx context.Context, target, after string, perPage int32) iter.Seq2[Parcel, error] {
	return func(yield func(Parcel, error) bool) {
		from := parcelKey(target, after)
		for stored, err := range t.queryWhere(ctx, "pk = :pk AND sk > :after", item.Item{":pk": from["pk"], ":after": from["sk"]}, &perPage) {
			var m mark
			if err == nil {
				err = t.failed("reading", attributevalue.UnmarshalMap(stored, &m))
			}
			if err != nil {
				yield(Parcel{}, err)
				return
			}
			if m.Parcel != nil && time.Since(m.Parcel.OpenedAt) < parcelLifetime && !yield(*m.Parcel, nil) {
				return
			}
		}
	}
}
