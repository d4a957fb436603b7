package front

import (
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/emulator/stream"
)

// What a shard gives in a second.
const (
	shardReadBytes = 2 * ShardBytes
	shardReadCalls = 5
)

// UnmeteredHeader marks a GetRecords that is outside ReadLimits, EmptyPages and Reads. A poller sends it: it polls far more
// often than Lambda does, and would leave nothing of a shard's quota to the reader under test.
const UnmeteredHeader = "X-Sluice-Unmetered"

// Reads counts the GetRecords calls that were made to the embedded Kinesis. It leaves out those that a Script failed.
type Reads struct {
	// Calls includes those that were throttled. Bytes counts the records' data and partition keys.
	Calls, Throttled, Bytes int
}

type shardName struct{ stream, shard string }

// Reads is what has been read from a stream so far, under any conditions.
func (f *Front) Reads(streamName string) (total Reads) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, reads := range f.reads {
		if name.stream == streamName {
			total = Reads{total.Calls + reads.Calls, total.Throttled + reads.Throttled, total.Bytes + reads.Bytes}
		}
	}
	return total
}

// ShardReads is the part of Reads that came from one shard.
func (f *Front) ShardReads(streamName, shardID string) Reads {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reads[shardName{streamName, shardID}]
}

// readQuota is what a shard's readers have lately taken.
type readQuota struct {
	admitted [shardReadCalls]time.Time // the last calls, oldest first
	// paidAt is when all that was read will have been paid for.
	paidAt, blockedUntil time.Time
}

func (q *readQuota) admit(now time.Time) bool {
	if now.Before(q.blockedUntil) || now.Sub(q.admitted[0]) < time.Second {
		return false
	}
	copy(q.admitted[:], q.admitted[1:])
	q.admitted[shardReadCalls-1] = now
	return true
}

// charge lets readers owe a second's worth of bytes. Once they owe more, they wait until all of it is paid for.
// So a read of 10 MB blocks the shard for 5 s, as on AWS.
func (q *readQuota) charge(now time.Time, bytes int) {
	if q.paidAt.Before(now) {
		q.paidAt = now
	}
	q.paidAt = q.paidAt.Add(time.Duration(bytes) * time.Second / shardReadBytes)
	if q.paidAt.Sub(now) > time.Second {
		q.blockedUntil = q.paidAt
	}
}

func (e *exchange) getRecords(w http.ResponseWriter) {
	var request struct{ ShardIterator string }
	_ = json.Unmarshal(e.Body, &request) // The emulator refuses what cannot be read.
	streamName, shardID, embedded := stream.ShardOf(request.ShardIterator)
	if !embedded || e.request.Header.Get(UnmeteredHeader) != "" {
		e.pass(w)
		return
	}
	shard := shardName{streamName, shardID}
	if !e.admitRead(shard) {
		e.fail(w, Throughput, "Rate exceeded for shard "+shardID+" in stream "+streamName)
		return
	}
	if e.conditions.EmptyPages > 0 {
		e.request = e.request.WithContext(stream.WithEmptyPages(e.request.Context(), e.conditions.EmptyPages))
	}
	e.pass(w)
	bytes, _ := strconv.Atoi(w.Header().Get(stream.BytesHeader)) // A reply without the header has no records.
	e.chargeRead(shard, bytes)
}

func (e *exchange) admitRead(shard shardName) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	reads, quota := e.reads[shard], e.readQuotas[shard]
	admitted := !e.conditions.ReadLimits || quota.admit(time.Now())
	reads.Calls++
	if !admitted {
		reads.Throttled++
	}
	e.reads[shard], e.readQuotas[shard] = reads, quota
	return admitted
}

func (e *exchange) chargeRead(shard shardName, bytes int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	reads, quota := e.reads[shard], e.readQuotas[shard]
	reads.Bytes += bytes
	if e.conditions.ReadLimits {
		quota.charge(time.Now(), bytes)
	}
	e.reads[shard], e.readQuotas[shard] = reads, quota
}
