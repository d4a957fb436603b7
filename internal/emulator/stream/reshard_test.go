package stream_test

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	belowMiddle = "170141183460469231731687303715884105727"
	middle      = "170141183460469231731687303715884105728"
	lastKey     = "340282366920938463463374607431768211455"
)

func TestChildrenTakeOverTheirParentsKeys(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		c.Split(id(0))
		Equal(t, "open after the split", *c.summary().OpenShardCount, 2)
		c.Merge(id(2), id(1))
		var got [][]string
		for _, s := range c.shards() {
			parent, adjacent, keys := aws.ToString(s.ParentShardId), aws.ToString(s.AdjacentParentShardId), s.HashKeyRange
			got = append(got, []string{parent, adjacent, *keys.StartingHashKey, *keys.EndingHashKey})
		}
		Equal(t, "parents and keys", got, [][]string{
			{"", "", "0", lastKey}, {id(0), "", "0", belowMiddle}, {id(0), "", middle, lastKey}, {id(2), id(1), "0", lastKey},
		})
	})
}

func TestSequenceNumbersRiseFromParentToChild(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		before := c.Put("k", "a")[0].Position
		c.Split(id(0))
		after := Must(c.putMany(1, 1, middle))(t).Records[0]
		Equal(t, "the child", *after.ShardId, id(2))
		parent, child := c.shards()[0].SequenceNumberRange, c.shards()[2].SequenceNumberRange
		numbers := []string{
			*parent.StartingSequenceNumber, before.Sequence, *parent.EndingSequenceNumber, *child.StartingSequenceNumber, *after.SequenceNumber,
		}
		Equal(t, "the order", numbers, slices.Compact(slices.Sorted(slices.Values(numbers))))
		for _, number := range numbers {
			Equal(t, "digits", len(number), 56)
		}
		Equal(t, "the child's end", child.EndingSequenceNumber, nil)
		foreign := kinesis.GetShardIteratorInput{ShardIteratorType: types.ShardIteratorTypeAtSequenceNumber, StartingSequenceNumber: &numbers[1]}
		Refused(t, errorOf(c.iterator(2, foreign)), "InvalidArgumentException")
	})
}

func TestAClosedShardEndsWithItsChildren(t *testing.T) {
	withShards(t, 2, func(t *testing.T, c client) {
		Must(c.putMany(2, 1, "0"))(t)
		c.Merge(id(0), id(1))
		first := Must(c.sdk.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: c.oldest(0), Limit: new(int32(1))}))(t)
		Equal(t, "children before the end", len(first.ChildShards), 0)
		last := c.read(first.NextShardIterator)
		Equal(t, "records and children", []int{len(last.Records), len(last.ChildShards)}, []int{1, 1})
		Equal(t, "the next iterator", last.NextShardIterator, nil)
		Equal(t, "the child", *last.ChildShards[0].ShardId, id(2))
		Equal(t, "its parents", last.ChildShards[0].ParentShards, []string{id(0), id(1)})
	})
}

func TestAnImpossibleReshardIsRefused(t *testing.T) {
	withShards(t, 3, func(t *testing.T, c client) {
		split := func(shard int, at string) error {
			request := &kinesis.SplitShardInput{StreamName: &c.Stream, ShardToSplit: new(id(shard)), NewStartingHashKey: &at}
			return errorOf(c.sdk.SplitShard(t.Context(), request))
		}
		merge := &kinesis.MergeShardsInput{StreamName: &c.Stream, ShardToMerge: new(id(0)), AdjacentShardToMerge: new(id(2))}
		Refused(t, errorOf(c.sdk.MergeShards(t.Context(), merge)), "not an adjacent pair")
		Refused(t, split(0, "0"), "does not divide")
		Refused(t, split(0, middle), "does not divide")
		Refused(t, split(3, middle), "ResourceNotFoundException")
		Check(t, split(1, middle))
		Refused(t, split(1, middle), "already been merged or split")
	})
}

func TestAClosedShardIsListedUntilItsRecordsExpire(t *testing.T) {
	withShards(t, 2, func(t *testing.T, c client) {
		Must(c.putMany(1, 1, "0"))(t)
		time.Sleep(2 * time.Hour)
		c.Merge(id(0), id(1))
		Equal(t, "at first", idsOf(c.shards()), []string{id(0), id(1), id(2)})
		time.Sleep(23 * time.Hour)
		Equal(t, "after the record has expired", idsOf(c.shards()), []string{id(1), id(2)})
		Refused(t, errorOf(c.iterator(0, kinesis.GetShardIteratorInput{ShardIteratorType: "LATEST"})), "ResourceNotFoundException")
		time.Sleep(2 * time.Hour)
		Equal(t, "a day after the merge", idsOf(c.shards()), []string{id(2)})
		Equal(t, "the parent", *c.shards()[0].ParentShardId, id(0))
	})
}

func TestShardsAreFilteredAndPaged(t *testing.T) {
	withShards(t, 2, func(t *testing.T, c client) {
		before := time.Now().Add(time.Minute)
		time.Sleep(time.Hour)
		c.Split(id(0))
		time.Sleep(time.Hour)
		for filter, want := range map[types.ShardFilter][][]string{
			{Type: types.ShardFilterTypeFromTrimHorizon}:                           {{id(0), id(1)}, {id(2), id(3)}},
			{Type: types.ShardFilterTypeAtTrimHorizon}:                             {{id(0), id(1)}},
			{Type: types.ShardFilterTypeAtLatest}:                                  {{id(1), id(2)}, {id(3)}},
			{Type: types.ShardFilterTypeAfterShardId, ShardId: new(id(2))}:         {{id(3)}},
			{Type: types.ShardFilterTypeAtTimestamp, Timestamp: &before}:           {{id(0), id(1)}},
			{Type: types.ShardFilterTypeFromTimestamp, Timestamp: new(time.Now())}: {{id(1), id(2)}, {id(3)}},
		} {
			request := &kinesis.ListShardsInput{StreamName: &c.Stream, ShardFilter: &filter, MaxResults: new(int32(2))}
			page := Must(c.sdk.ListShards(t.Context(), request))(t)
			pages := [][]string{idsOf(page.Shards)}
			if page.NextToken != nil {
				both := &kinesis.ListShardsInput{StreamName: &c.Stream, NextToken: page.NextToken}
				Refused(t, errorOf(c.sdk.ListShards(t.Context(), both)), "InvalidArgumentException")
				pages = append(pages, idsOf(Must(c.sdk.ListShards(t.Context(), &kinesis.ListShardsInput{NextToken: page.NextToken}))(t).Shards))
			}
			Equal(t, string(filter.Type), pages, want)
		}
	})
}

func TestWriteLimitsFollowAReshard(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		c.Set(front.Conditions{ShardLimits: true})
		takenAtBothEnds := func() (taken int32) {
			for _, key := range []string{"0", lastKey} {
				taken += 11 - *Must(c.putMany(11, front.ShardBytes/10, key))(t).FailedRecordCount
			}
			return taken
		}
		Equal(t, "by one shard", takenAtBothEnds(), 10)
		c.Split(id(0))
		Equal(t, "after a split", takenAtBothEnds(), 20)
		c.Merge(id(1), id(2))
		Equal(t, "after a merge", takenAtBothEnds(), 10)
	})
}
