package stream_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/emulator"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestAStreamIsDescribedByNameOrARN(t *testing.T) {
	withShards(t, 3, func(t *testing.T, c client) {
		created, arn := time.Now(), "arn:aws:kinesis:us-east-1:000000000000:stream/"+c.Stream
		time.Sleep(time.Hour)
		summary := c.summary()
		Equal(t, "the ARN", *summary.StreamARN, arn)
		Equal(t, "the creation", *summary.StreamCreationTimestamp, created)
		Equal(t, "hours and shards", []int32{*summary.RetentionPeriodHours, *summary.OpenShardCount}, []int32{24, 3})
		described := Must(c.sdk.DescribeStream(t.Context(), &kinesis.DescribeStreamInput{
			StreamARN: &arn, ExclusiveStartShardId: new(id(0)), Limit: new(int32(1)),
		}))(t).StreamDescription
		Equal(t, "the page", idsOf(described.Shards), []string{id(1)})
		Equal(t, "more", *described.HasMoreShards, true)
		elsewhere := &kinesis.DescribeStreamInput{StreamARN: new("arn:aws:kinesis:us-east-1:111111111111:stream/" + c.Stream)}
		Refused(t, errorOf(c.sdk.DescribeStream(t.Context(), elsewhere)), "ResourceNotFoundException")
	})
}

func TestStreamsAreListedInPages(t *testing.T) {
	sdk := kinesis.NewFromConfig(emulator.New(emulator.Private()).Config())
	for _, name := range []string{"c", "a", "b"} {
		Must(sdk.CreateStream(t.Context(), &kinesis.CreateStreamInput{StreamName: &name, ShardCount: new(int32(1))}))(t)
	}
	var pages [][]string
	for listing := kinesis.NewListStreamsPaginator(sdk, &kinesis.ListStreamsInput{Limit: new(int32(2))}); listing.HasMorePages(); {
		pages = append(pages, Must(listing.NextPage(t.Context()))(t).StreamNames)
	}
	Equal(t, "the pages", pages, [][]string{{"a", "b"}, {"c"}})
}

func TestARecreatedStreamRefusesWhatTheOldOneIssued(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		old, iterator := c.Put("k", "a")[0].Position.Sequence, c.oldest(0)
		create := &kinesis.CreateStreamInput{StreamName: &c.Stream, ShardCount: new(int32(1))}
		Refused(t, errorOf(c.sdk.CreateStream(t.Context(), create)), "ResourceInUseException")
		Must(c.sdk.DeleteStream(t.Context(), &kinesis.DeleteStreamInput{StreamName: &c.Stream}))(t)
		Must(c.sdk.CreateStream(t.Context(), create))(t)
		c.Put("k", "b")
		Refused(t, errorOf(c.tryRead(iterator)), "ResourceNotFoundException")
		at := kinesis.GetShardIteratorInput{ShardIteratorType: types.ShardIteratorTypeAtSequenceNumber, StartingSequenceNumber: &old}
		Refused(t, errorOf(c.iterator(0, at)), "InvalidArgumentException")
		Equal(t, "the records", payloads(c.read(c.oldest(0))), "b")
	})
}

func TestABedFreesItsStream(t *testing.T) {
	var name string
	withShards(t, 1, func(_ *testing.T, c client) { name = c.Stream })
	sdk := kinesis.NewFromConfig(emulator.New(emulator.Embedded()).Config())
	Refused(t, errorOf(sdk.ListShards(t.Context(), &kinesis.ListShardsInput{StreamName: &name})), "ResourceNotFoundException")
}

func TestARefusedPutStoresNothing(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		Refused(t, errorOf(c.putMany(11, 1<<20, "0")), "InvalidArgumentException", "10 MiB")
		Refused(t, errorOf(c.putMany(1, 1, "340282366920938463463374607431768211456")), "InvalidArgumentException", "hash key")
		tooLarge := &kinesis.PutRecordInput{StreamName: &c.Stream, PartitionKey: new("k"), Data: make([]byte, 1<<20)}
		Refused(t, errorOf(c.sdk.PutRecord(t.Context(), tooLarge)), "ValidationException", "1 MiB")
		Equal(t, "the records", len(c.read(c.oldest(0)).Records), 0)
	})
}

func TestRecordsExpireAndStayExpired(t *testing.T) {
	withShards(t, 1, func(t *testing.T, c client) {
		increase := func(hours int32) error {
			request := &kinesis.IncreaseStreamRetentionPeriodInput{StreamName: &c.Stream, RetentionPeriodHours: &hours}
			return errorOf(c.sdk.IncreaseStreamRetentionPeriod(t.Context(), request))
		}
		decrease := func(hours int32) error {
			request := &kinesis.DecreaseStreamRetentionPeriodInput{StreamName: &c.Stream, RetentionPeriodHours: &hours}
			return errorOf(c.sdk.DecreaseStreamRetentionPeriod(t.Context(), request))
		}
		first := c.Put("k", "a")[0].Position.Sequence
		time.Sleep(2 * time.Hour)
		c.Put("k", "b")
		time.Sleep(23 * time.Hour)
		Check(t, increase(48))
		time.Sleep(10 * time.Hour)
		at := kinesis.GetShardIteratorInput{ShardIteratorType: types.ShardIteratorTypeAtSequenceNumber, StartingSequenceNumber: &first}
		Equal(t, "from an expired record", payloads(c.read(Must(c.iterator(0, at))(t))), "b")
		for _, err := range []error{increase(47), increase(8761), decrease(49), decrease(23)} {
			Refused(t, err, "InvalidArgumentException")
		}
		Check(t, decrease(24))
		Equal(t, "after the decrease", payloads(c.read(c.oldest(0))), "")
	})
}
