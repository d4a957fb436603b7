package stream

import (
	"fmt"
	"strconv"
)

// ordinal counts what has happened in a stream: each record, and each opening and closing of a shard.
// All shards share the count, so a child's sequence numbers are above its parents'.
type ordinal uint64

func (s *stream) nextOrdinal() ordinal {
	s.lastOrdinal++
	return s.lastOrdinal
}

// A sequence number has 56 digits: 49, the stream's serial, the ordinal and the shard's number.
const sequenceDigits, ordinalStart, ordinalEnd = 56, 24, 44

func (s *stream) sequenceNumber(in *shard, at ordinal) string {
	return fmt.Sprintf("49%022d%020d%012d", s.serial, at, in.number)
}

// ordinalOf refuses a sequence number of another shard, or of an earlier stream of this name.
func (s *stream) ordinalOf(in *shard, sequence string) (ordinal, error) {
	if len(sequence) == sequenceDigits {
		at, err := strconv.ParseUint(sequence[ordinalStart:ordinalEnd], 10, 64)
		if err == nil && ordinal(at) <= s.lastOrdinal && s.sequenceNumber(in, ordinal(at)) == sequence {
			return ordinal(at), nil
		}
	}
	return 0, invalid("StartingSequenceNumber %q is invalid because it did not come from shard %s in stream %s.", sequence, in.id, s.name)
}
