package stream

type iterator struct {
	token
	Shard string
	// From is the least ordinal that has not been read.
	From ordinal
	// EmptyPages counts those that were given since the last page of records.
	EmptyPages int
}

// ShardOf returns the names of the stream and shard that an iterator reads. It reports false for another emulator's iterator.
func ShardOf(shardIterator string) (stream, shard string, ok bool) {
	at, err := decode[iterator]("ShardIterator", shardIterator)
	return at.Stream, at.Shard, err == nil
}

type iteratorRequest struct {
	Address
	ShardID                                   string `json:"ShardId"`
	ShardIteratorType, StartingSequenceNumber string
	Timestamp                                 *instant
}

type iteratorReply struct{ ShardIterator string }

func (s *stream) newIterator(r *iteratorRequest) (iteratorReply, error) {
	in, err := s.shard(r.ShardID)
	if err != nil {
		return iteratorReply{}, err
	}
	from, err := s.startOf(in, r)
	return iteratorReply{encode(iterator{token: s.newToken(), Shard: in.id, From: from})}, err
}

// startOf may return the ordinal of a record that has expired. Reading then starts at the oldest one.
func (s *stream) startOf(in *shard, r *iteratorRequest) (ordinal, error) {
	switch r.ShardIteratorType {
	case "TRIM_HORIZON":
		return in.start, nil
	case "LATEST":
		return s.lastOrdinal + 1, nil
	case "AT_SEQUENCE_NUMBER":
		return s.ordinalOf(in, r.StartingSequenceNumber)
	case "AFTER_SEQUENCE_NUMBER":
		at, err := s.ordinalOf(in, r.StartingSequenceNumber)
		return at + 1, err
	case "AT_TIMESTAMP":
		if r.Timestamp == nil || *r.Timestamp > now() {
			return 0, invalid("AT_TIMESTAMP needs a Timestamp that is not in the future.")
		}
		if earlier := in.countBefore(*r.Timestamp); earlier < len(in.records) {
			return in.records[earlier].ordinal, nil
		}
		return s.lastOrdinal + 1, nil
	default:
		return 0, malformed("There is no ShardIteratorType %q.", r.ShardIteratorType)
	}
}
