// Package record turns the bytes of Kinesis records into documents, each with a position. It does no I/O.
package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// SameStreamWindow is how far apart two arrival times in one shard may be for sequence numbers to decide.
// A recreated stream reuses its ARN and shard ids, and its numbers say nothing about the old stream's.
// A position's Generation tells the two apart where they are closer than this.
const SameStreamWindow = 10 * time.Minute

// Position is where a document stands in a stream.
type Position struct {
	Stream   string    `json:"stream"`
	Shard    string    `json:"shard"`
	Sequence string    `json:"sequenceNumber"`
	Index    int       `json:"index"` // among the documents of one Kinesis record
	Arrival  time.Time `json:"arrivalTime"`
	// Generation is zero unless the shard's ledger has found that the stream was recreated. It is then the last arrival
	// in the old stream, in epoch milliseconds.
	Generation int64 `json:"generation,omitzero"`
	// Part orders the documents that a redrive finds inside one dead letter.
	Part int `json:"-"`
}

// ID names a document. It is the same on every redelivery.
func (p Position) ID() string {
	return fmt.Sprintf("%s:%s:%d:%d:%s", p.Shard, p.Sequence, p.Index, p.Arrival.UnixMilli(), digest(p.Stream))
}

// ShardKey is a short name for the stream and shard.
func (p Position) ShardKey() string {
	last := lastShard.Load()
	if last == nil || last.stream != p.Stream || last.shard != p.Shard {
		last = &namedShard{p.Stream, p.Shard, digest(p.Stream + "\x00" + p.Shard)}
		lastShard.Store(last)
	}
	return last.key
}

type namedShard struct{ stream, shard, key string }

// lastShard spares each write's stamp a hash, as a batch's documents are all of one shard.
var lastShard atomic.Pointer[namedShard]

// SequenceKey is a short name for the run of sequence numbers that the position belongs to: its shard, in one generation.
func (p Position) SequenceKey() string {
	if p.Generation == 0 {
		return p.ShardKey()
	}
	return digest(fmt.Sprint(p.ShardKey(), p.Generation))
}

// Compare orders two positions: by sequence number within a shard, otherwise by arrival time first.
func (p Position) Compare(q Position) int {
	sameSequence := p.Stream == q.Stream && p.Shard == q.Shard && p.Generation == q.Generation
	if sameSequence && p.Arrival.Sub(q.Arrival).Abs() <= SameStreamWindow {
		return p.CompareSequence(q)
	}
	return cmp.Or(p.Arrival.Compare(q.Arrival), p.CompareSequence(q))
}

// CompareSequence orders two positions of one shard by sequence number, then index.
func (p Position) CompareSequence(q Position) int {
	a, b := p.Digits(), q.Digits()
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b), cmp.Compare(p.Index, q.Index), cmp.Compare(p.Part, q.Part))
}

// Digits is the sequence number without the leading zeros that some emulators add.
func (p Position) Digits() string { return strings.TrimLeft(p.Sequence, "0") }

// Valid reports whether Kinesis could have given this position.
func (p Position) Valid() bool {
	const maxDigits = 129
	return p.Shard != "" && p.Sequence != "" && len(p.Sequence) <= maxDigits && strings.Trim(p.Sequence, "0123456789") == "" &&
		p.Index >= 0 && p.Index < MaxDocuments
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// Range is the documents of one shard from one position through another.
type Range struct{ From, Through Position }

// Covers reports whether a document of that shard lies in the range.
func (r Range) Covers(p Position) bool {
	return p.Generation == r.From.Generation && p.CompareSequence(r.From) >= 0 && p.CompareSequence(r.Through) <= 0
}
