package stream

import (
	"fmt"
	"slices"
	"sort"
)

type shard struct {
	id                string
	number            int
	keys              hashRange
	parents, children []*shard
	// end and closedAt are zero while the shard is open.
	start, end         ordinal
	openedAt, closedAt instant
	// lastArrival is zero until the first record, and outlives the records.
	lastArrival instant
	expired     bool
	// records rise in ordinal, and never fall in arrival, so both can be searched.
	records []storedRecord
}

// storedRecord takes 48 bytes and one allocation, because a benchmark stores a million.
type storedRecord struct {
	ordinal    ordinal
	arrival    instant
	keyAndData []byte
	keyLength  int
}

func (s *stream) open(keys hashRange, parents ...*shard) {
	number := len(s.shards)
	opened := &shard{
		id: fmt.Sprintf("shardId-%012d", number), number: number, keys: keys, parents: parents, start: s.nextOrdinal(), openedAt: now(),
	}
	for _, parent := range parents {
		parent.children = append(parent.children, opened)
	}
	s.shards = append(s.shards, opened)
}

func (s *stream) close(open *shard) { open.end, open.closedAt = s.nextOrdinal(), now() }

func (s *shard) isOpen() bool { return s.end == 0 }

func (s *stream) shard(id string) (*shard, error) {
	at := slices.IndexFunc(s.shards, func(candidate *shard) bool { return candidate.id == id })
	if at < 0 || s.shards[at].expired {
		return nil, notFound("Shard %s in stream %s under account 000000000000 does not exist.", id, s.name)
	}
	return s.shards[at], nil
}

// recordsFrom returns the records whose ordinal is first or later.
func (s *shard) recordsFrom(first ordinal) []storedRecord {
	return s.records[sort.Search(len(s.records), func(i int) bool { return s.records[i].ordinal >= first }):]
}

// countBefore counts the records that arrived before an instant.
func (s *shard) countBefore(at instant) int {
	return sort.Search(len(s.records), func(i int) bool { return s.records[i].arrival >= at })
}
