// Package stream is Kinesis Data Streams in memory. It reads the caller's clock, so arrival times, the life of an iterator
// and retention follow a test's virtual time. A change to a stream takes effect at once, so every stream is ACTIVE.
package stream

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

const arnPrefix = "arn:aws:kinesis:us-east-1:000000000000:stream/"

type store struct {
	mu      sync.Mutex // guards the rest, and all that the streams hold
	streams map[string]*stream
	created int
}

type stream struct {
	name string
	// serial tells this stream from an earlier one of the same name, whose iterators and sequence numbers it refuses.
	serial         int
	mode           mode
	createdAt      instant
	retentionHours int
	// shards is indexed by a shard's number, so it keeps the expired ones too.
	shards      []*shard
	lastOrdinal ordinal
}

// New returns a Kinesis with no streams.
func New() http.Handler {
	s := &store{streams: map[string]*stream{}}
	return jsonrpc.Service{
		"CreateStream":                  jsonrpc.Operation(s.create),
		"DeleteStream":                  onStream(s, s.remove),
		"ListStreams":                   jsonrpc.Operation(s.list),
		"DescribeStream":                onStream(s, (*stream).describe),
		"DescribeStreamSummary":         onStream(s, (*stream).summarize),
		"ListShards":                    jsonrpc.Operation(s.listShards),
		"PutRecord":                     onStream(s, (*stream).putRecord),
		"PutRecords":                    onStream(s, (*stream).putRecords),
		"GetShardIterator":              onStream(s, (*stream).newIterator),
		"GetRecords":                    jsonrpc.Operation(s.getRecords),
		"SplitShard":                    onStream(s, (*stream).split),
		"MergeShards":                   onStream(s, (*stream).merge),
		"IncreaseStreamRetentionPeriod": onStream(s, (*stream).increaseRetention),
		"DecreaseStreamRetentionPeriod": onStream(s, (*stream).decreaseRetention),
	}
}

// Address is how a request names its stream: by either member, or by both.
type Address struct {
	StreamName string `json:",omitempty"`
	StreamARN  string `json:",omitempty"`
}

// Name is the stream's name. For an ARN of another account or region, it is a name that no stream can have.
func (a Address) Name() string {
	return cmp.Or(a.StreamName, strings.TrimPrefix(a.StreamARN, arnPrefix))
}

func (a Address) address() Address { return a }

// addressed is a request that embeds an Address.
type addressed interface{ address() Address }

func locked[Reply any](s *store, a Address, serve func(*stream) (Reply, error)) (none Reply, _ error) {
	switch {
	case a.Name() == "":
		return none, invalid("Either StreamName or StreamARN must be provided.")
	case a.StreamName != "" && a.StreamARN != "" && a.StreamARN != arnPrefix+a.StreamName:
		return none, invalid("StreamARN %s does not match stream %s.", a.StreamARN, a.StreamName)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.streams[a.Name()]
	if found == nil {
		return none, notFound("Stream %s under account 000000000000 not found.", a.Name())
	}
	// Trim only the stream that was asked for. The others may belong to tests whose clocks show another time.
	found.trim()
	return serve(found)
}

func onStream[Request addressed, Reply any](s *store, serve func(*stream, *Request) (Reply, error)) http.HandlerFunc {
	return jsonrpc.Operation(func(_ context.Context, r *Request) (Reply, error) {
		return locked(s, (*r).address(), func(found *stream) (Reply, error) { return serve(found, r) })
	})
}

type mode struct{ StreamMode string }

type createRequest struct {
	StreamName                 string
	ShardCount                 int
	StreamModeDetails          mode
	RecordDistributionStrategy string
}

var validName = regexp.MustCompile(`^[\w.-]{1,128}$`)

func (s *store) create(_ context.Context, r *createRequest) (none jsonrpc.None, _ error) {
	const onDemandShards, maxShards = 4, 10_000
	streamMode, count := cmp.Or(r.StreamModeDetails.StreamMode, "PROVISIONED"), r.ShardCount
	if streamMode == "ON_DEMAND" {
		count = onDemandShards
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !validName.MatchString(r.StreamName):
		return none, malformed("StreamName must match %s.", validName)
	case count < 1 || count > maxShards:
		return none, invalid("ShardCount must be from 1 to %d.", maxShards)
	case cmp.Or(r.RecordDistributionStrategy, byPartitionKey) != byPartitionKey:
		return none, invalid("Sluice's local AWS distributes records only by %s.", byPartitionKey)
	case s.streams[r.StreamName] != nil:
		return none, jsonrpc.Errorf("ResourceInUseException", "Stream %s under account 000000000000 already exists.", r.StreamName)
	}
	s.created++
	created := &stream{
		name: r.StreamName, serial: s.created, mode: mode{streamMode}, createdAt: now(), retentionHours: minRetentionHours,
	}
	for _, keys := range equalRanges(count) {
		created.open(keys)
	}
	s.streams[r.StreamName] = created
	return none, nil
}

func (s *store) remove(found *stream, _ *Address) (jsonrpc.None, error) {
	delete(s.streams, found.name)
	return jsonrpc.None{}, nil
}
