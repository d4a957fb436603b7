package stream

import (
	"math/big"
	"slices"
	"unicode/utf8"
)

const (
	maxKeyCharacters = 256
	maxRecordBytes   = 1 << 20
	maxPutRecords    = 500
	// maxCallBytes bounds both a PutRecords and a GetRecords.
	maxCallBytes = 10 << 20
)

type entry struct {
	Data                          []byte
	PartitionKey, ExplicitHashKey string
}

func (e entry) size() int { return len(e.PartitionKey) + len(e.Data) }

type receipt struct {
	ShardID        string `json:"ShardId"`
	SequenceNumber string
}

type putRecordRequest struct {
	Address
	entry
}

func (s *stream) putRecord(r *putRecordRequest) (receipt, error) {
	target, err := s.shardFor(r.entry)
	if err != nil {
		return receipt{}, err
	}
	return s.append(target, r.entry), nil
}

type putRecordsRequest struct {
	Address
	Records []entry
}

type receipts struct {
	FailedRecordCount int
	Records           []receipt
}

// putRecords stores nothing if it refuses any entry.
func (s *stream) putRecords(r *putRecordsRequest) (stored receipts, _ error) {
	if len(r.Records) == 0 || len(r.Records) > maxPutRecords {
		return stored, malformed("Records must have from 1 to %d entries.", maxPutRecords)
	}
	targets, size := make([]*shard, len(r.Records)), 0
	for i, e := range r.Records {
		target, err := s.shardFor(e)
		if err != nil {
			return stored, err
		}
		targets[i] = target
		size += e.size()
	}
	if size > maxCallBytes {
		return stored, invalid("Records size exceeds the limit of 10 MiB.")
	}
	for i, e := range r.Records {
		stored.Records = append(stored.Records, s.append(targets[i], e))
	}
	return stored, nil
}

// shardFor checks an entry, and returns the open shard that takes it.
func (s *stream) shardFor(e entry) (*shard, error) {
	switch {
	case e.PartitionKey == "" || utf8.RuneCountInString(e.PartitionKey) > maxKeyCharacters:
		return nil, malformed("PartitionKey must have from 1 to %d characters.", maxKeyCharacters)
	case e.size() > maxRecordBytes:
		return nil, malformed("A record holds 1 MiB, with its partition key.")
	}
	key, err := HashKey(e.PartitionKey, e.ExplicitHashKey)
	if err != nil {
		return nil, err
	}
	return s.owner(key), nil
}

// owner always finds a shard, because the open ones cover every hash key.
func (s *stream) owner(key *big.Int) *shard {
	return s.shards[slices.IndexFunc(s.shards, func(candidate *shard) bool { return candidate.isOpen() && candidate.keys.has(key) })]
}

func (s *stream) append(to *shard, e entry) receipt {
	to.lastArrival = max(to.lastArrival, now()) // A real clock can step back.
	keyAndData := append(append(make([]byte, 0, e.size()), e.PartitionKey...), e.Data...)
	stored := storedRecord{ordinal: s.nextOrdinal(), arrival: to.lastArrival, keyAndData: keyAndData, keyLength: len(e.PartitionKey)}
	to.records = append(to.records, stored)
	return receipt{to.id, s.sequenceNumber(to, stored.ordinal)}
}
