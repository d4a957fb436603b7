package producer

import (
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // Kinesis picks shards by MD5.
	"fmt"
	"math/big"
	"slices"
	"sort"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/stream"
)

// IgnoresKeys reports whether a stream spreads records over its shards whatever their partition keys,
// so that no key has an order.
func IgnoresKeys(ctx context.Context, client *kinesis.Client, name string) (bool, error) {
	summary, err := stream.Describe(ctx, client, name)
	return err == nil && summary.RecordDistributionStrategy == types.RecordDistributionStrategyAuto, err
}

// ShardStarts is the first hash key of each open shard, in their order.
func ShardStarts(ctx context.Context, client *kinesis.Client, name string) (starts []string, _ error) {
	shards, err := stream.ListShards(ctx, client, name)
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		if shard.SequenceNumberRange.EndingSequenceNumber == nil {
			starts = append(starts, aws.ToString(shard.HashKeyRange.StartingHashKey))
		}
	}
	if len(starts) == 0 {
		return nil, fmt.Errorf("stream %s has no open shard", name)
	}
	slices.SortFunc(starts, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	return slices.Compact(starts), nil
}

// planLanes plans a lane for each open shard.
func (s *send) planLanes(ctx context.Context) (lanes []jobstatus.LanePlan, _ error) {
	starts, err := ShardStarts(ctx, s.Client, s.Stream)
	for _, start := range starts {
		lanes = append(lanes, jobstatus.LanePlan{Start: start})
	}
	return lanes, err
}

// openLanes follows the plan, whatever the stream's shards are by now.
func (s *send) openLanes() ([]*lane, error) {
	const hashBits = 128
	lanes, end := make([]*lane, len(s.plan.Lanes)), new(big.Int).Lsh(big.NewInt(1), hashBits)
	for number, planned := range slices.Backward(s.plan.Lanes) {
		start, ok := new(big.Int).SetString(planned.Start, 10)
		if !ok {
			return nil, fmt.Errorf("stream %s has a shard that starts at %q, which is no hash key", s.Stream, planned.Start)
		}
		lanes[number], end = s.newLane(number, start, end), start
	}
	return lanes, nil
}

// laneFor picks the shard that Kinesis would, so that other producers' records for a key meet ours there.
func laneFor(lanes []*lane, partitionKey string) *lane {
	sum := md5.Sum([]byte(partitionKey)) //nolint:gosec // See the import.
	hash := new(big.Int).SetBytes(sum[:])
	after := sort.Search(len(lanes), func(i int) bool { return lanes[i].start.Cmp(hash) > 0 })
	return lanes[max(after-1, 0)]
}
