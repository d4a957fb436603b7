package stream

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

const byPartitionKey = "USER_PARTITION_KEY"

// maxDescribed is the size of a page of DescribeStream or ListStreams.
const maxDescribed = 100

// pageSize is the size that a request asks for, up to most. A request that does not ask gets most.
func pageSize(asked, most int) int {
	if asked <= 0 {
		return most
	}
	return min(asked, most)
}

// identity is what ListStreams says of a stream.
type identity struct {
	StreamName, StreamARN, StreamStatus string
	StreamModeDetails                   mode
	StreamCreationTimestamp             instant
}

func (s *stream) identity() identity {
	return identity{s.name, arnPrefix + s.name, "ACTIVE", s.mode, s.createdAt}
}

// settings is what both descriptions say.
type settings struct {
	identity
	RetentionPeriodHours int
	EncryptionType       string
	EnhancedMonitoring   []struct{}
}

func (s *stream) settings() settings {
	return settings{identity: s.identity(), RetentionPeriodHours: s.retentionHours, EncryptionType: "NONE"}
}

type summary struct {
	settings
	OpenShardCount, ConsumerCount, MaxRecordSizeInKiB int
	RecordDistributionStrategy                        string
}

type summaryReply struct{ StreamDescriptionSummary summary }

func (s *stream) summarize(*Address) (summaryReply, error) {
	described := summary{settings: s.settings(), MaxRecordSizeInKiB: maxRecordBytes >> 10, RecordDistributionStrategy: byPartitionKey}
	for _, each := range s.shards {
		if each.isOpen() {
			described.OpenShardCount++
		}
	}
	return summaryReply{described}, nil
}

type describeRequest struct {
	Address
	After string `json:"ExclusiveStartShardId"`
	Limit int
}

type description struct {
	settings
	Shards        []shardDescription
	HasMoreShards bool
}

type descriptionReply struct{ StreamDescription description }

func (s *stream) describe(r *describeRequest) (descriptionReply, error) {
	shards, more := s.describeShards(r.After, pageSize(r.Limit, maxDescribed), everyShard)
	return descriptionReply{description{s.settings(), shards, more}}, nil
}

type listRequest struct {
	ExclusiveStartStreamName, NextToken string
	Limit                               int
}

type streamList struct {
	StreamNames     []string
	StreamSummaries []identity
	HasMoreStreams  bool
	NextToken       string `json:",omitempty"`
}

func (s *store) list(_ context.Context, r *listRequest) (listed streamList, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	after := cmp.Or(r.NextToken, r.ExclusiveStartStreamName)
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.streams)), func(name string) bool { return name <= after })
	if size := pageSize(r.Limit, maxDescribed); len(names) > size {
		names, listed.HasMoreStreams, listed.NextToken = names[:size], true, names[size-1]
	}
	listed.StreamNames = names
	for _, name := range names {
		listed.StreamSummaries = append(listed.StreamSummaries, s.streams[name].identity())
	}
	return listed, nil
}
