package stream

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

const maxReadRecords = 10_000

// BytesHeader is a header that only this Kinesis sends. It gives the size of a page's data and partition keys, so that
// a front can charge for a read without decoding it.
const BytesHeader = "X-Sluice-Record-Bytes"

type emptyPagesKey struct{}

// WithEmptyPages makes GetRecords in this process give so many empty pages before each page of records.
func WithEmptyPages(ctx context.Context, count int) context.Context {
	return context.WithValue(ctx, emptyPagesKey{}, count)
}

type readRequest struct {
	ShardIterator, StreamARN string
	Limit                    *int
}

type page struct {
	Records            []recordDescription
	MillisBehindLatest int64
	NextShardIterator  string       `json:",omitempty"`
	ChildShards        []childShard `json:",omitempty"`

	bytes int
}

func (p page) SetHeaders(h http.Header) { h.Set(BytesHeader, strconv.Itoa(p.bytes)) }

type recordDescription struct {
	SequenceNumber, PartitionKey string
	ApproximateArrivalTimestamp  instant
	Data                         []byte
}

type childShard struct {
	ShardID      string `json:"ShardId"`
	ParentShards []string
	HashKeyRange rangeDescription
}

func (s *store) getRecords(ctx context.Context, r *readRequest) (page, error) {
	at, err := decode[iterator]("ShardIterator", r.ShardIterator)
	if err != nil {
		return page{}, err
	}
	limit := maxReadRecords
	if r.Limit != nil {
		limit = *r.Limit
	}
	switch {
	case limit < 1 || limit > maxReadRecords:
		return page{}, invalid("Limit must be from 1 to %d.", maxReadRecords)
	case at.hasExpired():
		return page{}, jsonrpc.Errorf("ExpiredIteratorException", "Iterator expired. It could be used for %v.", tokenLife)
	}
	if emptyPages, _ := ctx.Value(emptyPagesKey{}).(int); at.EmptyPages < emptyPages {
		limit = 0
	}
	return locked(s, Address{at.Stream, r.StreamARN}, func(found *stream) (page, error) { return found.read(at, limit) })
}

func (s *stream) read(at iterator, limit int) (p page, _ error) {
	if err := s.checkToken(at.token); err != nil {
		return p, err
	}
	// The shard may have expired since the iterator was issued. Its reader must still learn of the children.
	number := slices.IndexFunc(s.shards, func(candidate *shard) bool { return candidate.id == at.Shard })
	if number < 0 {
		return p, invalid("Invalid ShardIterator.")
	}
	in := s.shards[number]
	unread := in.recordsFrom(at.From)
	for len(unread) > 0 && len(p.Records) < limit && p.bytes+len(unread[0].keyAndData) <= maxCallBytes {
		p.Records = append(p.Records, s.describeRecord(in, unread[0]))
		p.bytes += len(unread[0].keyAndData)
		at.From, at.EmptyPages, unread = unread[0].ordinal+1, 0, unread[1:]
	}
	switch {
	case len(unread) > 0:
		// Zero means that the reader has caught up, so it is not given even if the next record has only just arrived.
		p.MillisBehindLatest = max(int64(now()-unread[0].arrival), 1)
		if len(p.Records) == 0 {
			at.EmptyPages++
		}
	case !in.isOpen():
		p.ChildShards = in.describeChildren()
		return p, nil
	}
	at.token = s.newToken()
	p.NextShardIterator = encode(at)
	return p, nil
}

func (s *stream) describeRecord(in *shard, r storedRecord) recordDescription {
	return recordDescription{
		SequenceNumber: s.sequenceNumber(in, r.ordinal), ApproximateArrivalTimestamp: r.arrival,
		PartitionKey: string(r.keyAndData[:r.keyLength]), Data: r.keyAndData[r.keyLength:],
	}
}

func (s *shard) describeChildren() (children []childShard) {
	for _, child := range s.children {
		described := childShard{ShardID: child.id, HashKeyRange: child.keys.describe()}
		for _, parent := range child.parents {
			described.ParentShards = append(described.ParentShards, parent.id)
		}
		children = append(children, described)
	}
	return children
}
