package producer

import (
	"context"
	"crypto/md5" //nolint:gosec // Kinesis picks shards by MD5.
	"fmt"
	"math/big"
	"slices"
	"sort"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/retry"
)

// IgnoresKeys reports whether a stream spreads records over its shards whatever their partition keys,
// so that no key has an order.
func IgnoresKeys(ctx context.Context, client *kinesis.Client, stream string) (bool, error) {
	out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*kinesis.DescribeStreamSummaryOutput, error) {
		return client.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: &stream})
	})
	if err != nil {
		return false, fmt.Errorf("describing stream %s: %w", stream, err)
	}
	return out.StreamDescriptionSummary.RecordDistributionStrategy == types.RecordDistributionStrategyAuto, nil
}

// openLanes makes a lane for each open shard, in the order of their hash keys.
func (s *send) openLanes(ctx context.Context) (lanes []*lane, _ error) {
	for page := (&kinesis.ListShardsInput{StreamName: &s.Stream}); page != nil; {
		out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*kinesis.ListShardsOutput, error) { return s.Client.ListShards(ctx, page) })
		if err != nil {
			return nil, fmt.Errorf("listing the shards of stream %s: %w", s.Stream, err)
		}
		for _, shard := range out.Shards {
			start, readable := new(big.Int).SetString(aws.ToString(shard.HashKeyRange.StartingHashKey), 10)
			end, _ := new(big.Int).SetString(aws.ToString(shard.HashKeyRange.EndingHashKey), 10)
			if readable && end != nil && shard.SequenceNumberRange.EndingSequenceNumber == nil {
				lanes = append(lanes, s.newLane(len(lanes), start, end))
			}
		}
		if page = nil; aws.ToString(out.NextToken) != "" {
			page = &kinesis.ListShardsInput{NextToken: out.NextToken}
		}
	}
	if len(lanes) == 0 {
		return nil, fmt.Errorf("stream %s has no open shard", s.Stream)
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return a.start.Cmp(b.start) })
	return lanes, nil
}

// laneFor picks the shard that Kinesis would, so that other producers' records for a key meet ours there.
func laneFor(lanes []*lane, partitionKey string) *lane {
	sum := md5.Sum([]byte(partitionKey)) //nolint:gosec // See the import.
	hash := new(big.Int).SetBytes(sum[:])
	after := sort.Search(len(lanes), func(i int) bool { return lanes[i].start.Cmp(hash) > 0 })
	return lanes[max(after-1, 0)]
}
