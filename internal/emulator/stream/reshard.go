package stream

import "github.com/sluice/sluice/internal/emulator/jsonrpc"

type splitRequest struct {
	Address
	ShardToSplit, NewStartingHashKey string
}

func (s *stream) split(r *splitRequest) (none jsonrpc.None, _ error) {
	parent, err := s.openShard(r.ShardToSplit)
	if err != nil {
		return none, err
	}
	boundary, err := parseHashKey(r.NewStartingHashKey)
	if err != nil {
		return none, err
	}
	if !parent.keys.has(boundary) || !parent.keys.has(previous(boundary)) {
		return none, invalid("NewStartingHashKey %s does not divide the hash keys of shard %s.", boundary, parent.id)
	}
	s.close(parent)
	s.open(hashRange{parent.keys.first, previous(boundary)}, parent)
	s.open(hashRange{boundary, parent.keys.last}, parent)
	return none, nil
}

type mergeRequest struct {
	Address
	ShardToMerge, AdjacentShardToMerge string
}

func (s *stream) merge(r *mergeRequest) (none jsonrpc.None, _ error) {
	parent, err := s.openShard(r.ShardToMerge)
	if err != nil {
		return none, err
	}
	adjacent, err := s.openShard(r.AdjacentShardToMerge)
	if err != nil {
		return none, err
	}
	var keys hashRange
	switch {
	case parent.keys.isJustBelow(adjacent.keys):
		keys = hashRange{parent.keys.first, adjacent.keys.last}
	case adjacent.keys.isJustBelow(parent.keys):
		keys = hashRange{adjacent.keys.first, parent.keys.last}
	default:
		return none, invalid("Shards %s and %s in stream %s are not an adjacent pair of shards.", parent.id, adjacent.id, s.name)
	}
	s.close(parent)
	s.close(adjacent)
	s.open(keys, parent, adjacent)
	return none, nil
}

func (s *stream) openShard(id string) (*shard, error) {
	found, err := s.shard(id)
	if err == nil && !found.isOpen() {
		return nil, invalid("Shard %s in stream %s has already been merged or split.", id, s.name)
	}
	return found, err
}
