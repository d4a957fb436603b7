package stream_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestEachIteratorStartsWhereItSays(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		c.Put("k", "a")
		time.Sleep(1001 * time.Millisecond)
		b := c.Put("k", "b", "c")[0].Position
		time.Sleep(time.Second)
		type from = kinesis.GetShardIteratorInput
		cases := []struct {
			from from
			want string
		}{
			{from{ShardIteratorType: types.ShardIteratorTypeTrimHorizon}, "abcd"},
			{from{ShardIteratorType: types.ShardIteratorTypeLatest}, "d"},
			{from{ShardIteratorType: types.ShardIteratorTypeAtSequenceNumber, StartingSequenceNumber: &b.Sequence}, "bcd"},
			{from{ShardIteratorType: types.ShardIteratorTypeAfterSequenceNumber, StartingSequenceNumber: &b.Sequence}, "cd"},
			{from{ShardIteratorType: types.ShardIteratorTypeAtTimestamp, Timestamp: &b.Arrival}, "bcd"},
			{from{ShardIteratorType: types.ShardIteratorTypeAtTimestamp, Timestamp: new(b.Arrival.Add(time.Millisecond))}, "d"},
			{from{ShardIteratorType: types.ShardIteratorTypeAtTimestamp, Timestamp: new(time.Unix(0, 0))}, "abcd"},
		}
		var iterators []*string
		for _, each := range cases {
			iterators = append(iterators, Must(c.iterator(0, each.from))(t))
		}
		c.Put("k", "d")
		for i, each := range cases {
			Equal(t, string(each.from.ShardIteratorType), payloads(c.read(iterators[i])), each.want)
		}
		future := from{ShardIteratorType: types.ShardIteratorTypeAtTimestamp, Timestamp: new(time.Now().Add(time.Second))}
		Refused(t, errorOf(c.iterator(0, future)), "InvalidArgumentException")
	})
}

func TestAPageSaysHowFarBehindItIs(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		c.Put("k", "a", "b", "c")
		time.Sleep(3 * time.Second)
		first := Must(c.sdk.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: c.oldest(0), Limit: new(int32(2))}))(t)
		second := c.read(first.NextShardIterator)
		Equal(t, "the pages", []string{payloads(first), payloads(second)}, []string{"ab", "c"})
		Equal(t, "behind", []int64{*first.MillisBehindLatest, *second.MillisBehindLatest}, []int64{3000, 0})
		tooMany := &kinesis.GetRecordsInput{ShardIterator: c.oldest(0), Limit: new(int32(10_001))}
		Refused(t, errorOf(c.sdk.GetRecords(t.Context(), tooMany)), "InvalidArgumentException")
	})
}

func TestAPageHoldsTenThousandRecordsOrTenMebibytes(t *testing.T) {
	for _, each := range []struct{ calls, records, bytes, first, second int }{{21, 500, 1, 10_000, 500}, {11, 1, 1 << 20, 10, 1}} {
		withShards(t, 1, func(t *testing.T, c client) {
			for range each.calls {
				Must(c.putMany(each.records, each.bytes, "0"))(t)
			}
			first := c.read(c.oldest(0))
			Equal(t, "the pages", []int{len(first.Records), len(c.read(first.NextShardIterator).Records)}, []int{each.first, each.second})
		})
	}
}

func TestAnIteratorLivesFiveMinutes(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		old := c.oldest(0)
		time.Sleep(5*time.Minute - time.Second)
		renewed := c.read(old).NextShardIterator
		time.Sleep(2 * time.Second)
		Refused(t, errorOf(c.tryRead(old)), "ExpiredIteratorException")
		c.Put("k", "a")
		Equal(t, "the records", payloads(c.read(renewed)), "a")
	})
}

func TestEmptyPagesComeBeforeEachPageOfRecords(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		c.Set(front.Conditions{EmptyPages: 2})
		c.Put("k", "a", "b")
		var pages []string
		for iterator, behind := c.oldest(0), true; behind; {
			page := Must(c.sdk.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: iterator, Limit: new(int32(1))}))(t)
			pages, iterator, behind = append(pages, payloads(page)), page.NextShardIterator, *page.MillisBehindLatest > 0
		}
		Equal(t, "the pages", pages, []string{"", "", "a", "", "", "b"})
	})
}

func TestEachShardServesFiveReadsASecond(t *testing.T) {
	withShards(t, 2, func(t *testing.T, c client) {
		c.Set(front.Conditions{ReadLimits: true})
		for range 5 {
			c.read(c.oldest(0))
		}
		time.Sleep(999 * time.Millisecond)
		Refused(t, errorOf(c.tryRead(c.oldest(0))), front.Throughput)
		c.read(c.oldest(1))
		time.Sleep(2 * time.Millisecond)
		c.read(c.oldest(0))
		Equal(t, "the shard's reads", c.ShardReads(c.Stream, id(0)), front.Reads{Calls: 7, Throttled: 1})
		Equal(t, "the stream's reads", c.Reads(c.Stream), front.Reads{Calls: 8, Throttled: 1})
	})
}

func TestALargeReadBlocksTheShardUntilItIsPaidFor(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		Must(c.putMany(6, 1_000_000, "0"))(t)
		c.Set(front.Conditions{ReadLimits: true})
		next := c.read(c.oldest(0)).NextShardIterator
		time.Sleep(2999 * time.Millisecond)
		Refused(t, errorOf(c.tryRead(next)), front.Throughput)
		time.Sleep(2 * time.Millisecond)
		c.read(next)
		Equal(t, "the reads", c.Reads(c.Stream), front.Reads{Calls: 3, Throttled: 1, Bytes: 6_000_000})
	})
}
