package stream

import (
	"context"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

const maxListedShards = 1000

type listShardsRequest struct {
	Address
	After       string `json:"ExclusiveStartShardId"`
	NextToken   string
	MaxResults  int
	ShardFilter shardFilter
}

type shardFilter struct {
	Type      string
	ShardID   string   `json:"ShardId"`
	Timestamp *instant `json:",omitzero"`
}

// listingToken is a NextToken.
type listingToken struct {
	token
	After  string
	Filter shardFilter
}

type shardList struct {
	Shards    []shardDescription
	NextToken string `json:",omitempty"`
}

type shardDescription struct {
	ShardID             string `json:"ShardId"`
	Parent              string `json:"ParentShardId,omitempty"`
	AdjacentParent      string `json:"AdjacentParentShardId,omitempty"`
	HashKeyRange        rangeDescription
	SequenceNumberRange struct {
		StartingSequenceNumber string
		EndingSequenceNumber   string `json:",omitempty"`
	}
}

func (s *store) listShards(_ context.Context, r *listShardsRequest) (shardList, error) {
	size := pageSize(r.MaxResults, maxListedShards)
	if r.NextToken == "" {
		return locked(s, r.Address, func(found *stream) (shardList, error) {
			return found.listShards(listingToken{found.newToken(), r.After, r.ShardFilter}, size)
		})
	}
	from, err := decode[listingToken]("NextToken", r.NextToken)
	switch {
	case err != nil:
		return shardList{}, err
	case r.StreamName != "" || r.After != "":
		return shardList{}, invalid("NextToken cannot be provided together with StreamName or ExclusiveStartShardId.")
	case from.hasExpired():
		return shardList{}, jsonrpc.Errorf("ExpiredNextTokenException", "NextToken expired. It could be used for %v.", tokenLife)
	}
	return locked(s, Address{from.Stream, r.StreamARN}, func(found *stream) (shardList, error) { return found.listShards(from, size) })
}

func (s *stream) listShards(from listingToken, size int) (shardList, error) {
	if err := s.checkToken(from.token); err != nil {
		return shardList{}, err
	}
	wanted, err := s.matcher(from.Filter)
	if err != nil {
		return shardList{}, err
	}
	shards, more := s.describeShards(from.After, size, wanted)
	if !more {
		return shardList{Shards: shards}, nil
	}
	return shardList{shards, encode(listingToken{s.newToken(), shards[size-1].ShardID, from.Filter})}, nil
}

func everyShard(*shard) bool { return true }

func (s *stream) matcher(filter shardFilter) (func(*shard) bool, error) {
	openSince := func(at instant) func(*shard) bool {
		return func(candidate *shard) bool { return candidate.isOpen() || candidate.closedAt >= at }
	}
	openAt := func(at instant) func(*shard) bool {
		return func(candidate *shard) bool { return candidate.openedAt <= at && openSince(at)(candidate) }
	}
	switch {
	case filter.Type == "" || filter.Type == "FROM_TRIM_HORIZON":
		return everyShard, nil
	case filter.Type == "AT_LATEST":
		return (*shard).isOpen, nil
	case filter.Type == "AT_TRIM_HORIZON":
		// These are the shards that a reader starts with: no parent of theirs is left to read first.
		return (*shard).hasNoListedParent, nil
	case filter.Type == "AFTER_SHARD_ID" && filter.ShardID != "":
		return func(candidate *shard) bool { return candidate.id > filter.ShardID }, nil
	case filter.Type == "AT_TIMESTAMP" && filter.Timestamp != nil:
		return openAt(*filter.Timestamp), nil
	case filter.Type == "FROM_TIMESTAMP" && filter.Timestamp != nil:
		return openSince(*filter.Timestamp), nil
	default:
		return nil, invalid("The ShardFilter %q is unknown, or lacks its ShardId or Timestamp.", filter.Type)
	}
}

func (s *shard) hasNoListedParent() bool {
	for _, parent := range s.parents {
		if !parent.expired {
			return false
		}
	}
	return true
}

func (s *stream) describeShards(after string, size int, wanted func(*shard) bool) (shards []shardDescription, more bool) {
	for _, candidate := range s.shards {
		if candidate.expired || candidate.id <= after || !wanted(candidate) {
			continue
		}
		if len(shards) == size {
			return shards, true
		}
		shards = append(shards, s.describeShard(candidate))
	}
	return shards, false
}

// describeShard names a parent even if that has expired, and is not listed.
func (s *stream) describeShard(listed *shard) shardDescription {
	described := shardDescription{ShardID: listed.id, HashKeyRange: listed.keys.describe()}
	if len(listed.parents) > 0 {
		described.Parent = listed.parents[0].id
	}
	if len(listed.parents) > 1 {
		described.AdjacentParent = listed.parents[1].id
	}
	described.SequenceNumberRange.StartingSequenceNumber = s.sequenceNumber(listed, listed.start)
	if !listed.isOpen() {
		described.SequenceNumberRange.EndingSequenceNumber = s.sequenceNumber(listed, listed.end)
	}
	return described
}
