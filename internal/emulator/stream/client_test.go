package stream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	. "github.com/sluice/sluice/internal/testbed"
)

// client is the SDK on a bed's stream.
type client struct {
	*Bed
	sdk *kinesis.Client
}

func withShards(t *testing.T, count int32, test func(*testing.T, client)) {
	t.Helper()
	Virtual(t, Options{Shards: count}, func(t *testing.T, b *Bed) { test(t, client{b, kinesis.NewFromConfig(b.AWS)}) })
}

func id(number int) string { return fmt.Sprintf("shardId-%012d", number) }

func (c client) iterator(shard int, from kinesis.GetShardIteratorInput) (*string, error) {
	from.StreamName, from.ShardId = &c.Stream, new(id(shard))
	out, err := c.sdk.GetShardIterator(c.T.Context(), &from)
	if err != nil {
		return nil, err
	}
	return out.ShardIterator, nil
}

func (c client) oldest(shard int) *string {
	c.T.Helper()
	return Must(c.iterator(shard, kinesis.GetShardIteratorInput{ShardIteratorType: types.ShardIteratorTypeTrimHorizon}))(c.T)
}

func (c client) tryRead(iterator *string) (*kinesis.GetRecordsOutput, error) {
	return c.sdk.GetRecords(c.T.Context(), &kinesis.GetRecordsInput{ShardIterator: iterator})
}

func (c client) read(iterator *string) *kinesis.GetRecordsOutput {
	c.T.Helper()
	return Must(c.tryRead(iterator))(c.T)
}

func (c client) shards() []types.Shard {
	c.T.Helper()
	return Must(c.sdk.ListShards(c.T.Context(), &kinesis.ListShardsInput{StreamName: &c.Stream}))(c.T).Shards
}

func (c client) summary() *types.StreamDescriptionSummary {
	c.T.Helper()
	return Must(c.sdk.DescribeStreamSummary(c.T.Context(), &kinesis.DescribeStreamSummaryInput{StreamName: &c.Stream}))(c.T).
		StreamDescriptionSummary
}

// putMany puts records of so many bytes at a hash key, in one call.
func (c client) putMany(count, bytes int, hashKey string) (*kinesis.PutRecordsOutput, error) {
	request := &kinesis.PutRecordsInput{StreamARN: c.summary().StreamARN}
	for range count {
		entry := types.PutRecordsRequestEntry{PartitionKey: new("k"), ExplicitHashKey: &hashKey, Data: make([]byte, bytes-len("k"))}
		request.Records = append(request.Records, entry)
	}
	return c.sdk.PutRecords(c.T.Context(), request)
}

func payloads(page *kinesis.GetRecordsOutput) string {
	var text strings.Builder
	for _, r := range page.Records {
		text.Write(r.Data)
	}
	return text.String()
}

func idsOf(shards []types.Shard) (ids []string) {
	for _, shard := range shards {
		ids = append(ids, *shard.ShardId)
	}
	return ids
}

func errorOf[Reply any](_ Reply, err error) error { return err }
