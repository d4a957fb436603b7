package emulator

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// UnmeteredKinesis returns a client whose reads the front neither limits nor counts. It is for code that plays a part of AWS.
func UnmeteredKinesis(config aws.Config) *kinesis.Client {
	return kinesis.NewFromConfig(config, kinesis.WithAPIOptions(smithyhttp.SetHeaderValue(front.UnmeteredHeader, "true")))
}

// shardState is how far the poller has come with a shard.
type shardState int

const (
	// shardUnknown is the state of a parent that had expired before the poller first listed it.
	shardUnknown shardState = iota
	shardWaiting
	shardFollowed
	// shardCaughtUp is an open shard that was left because the poller is done.
	shardCaughtUp
	// shardFinished is a closed shard whose every record is checkpointed or given up.
	shardFinished
)

// lineage is the shards that the poller has seen listed.
type lineage struct {
	states  map[string]shardState
	waiting []types.Shard
}

// advance takes in a listing, and returns the shards to start: those with no parent that is still to be finished.
func (l *lineage) advance(listed []types.Shard) (ready []string) {
	for _, shard := range listed {
		if id := aws.ToString(shard.ShardId); l.states[id] == shardUnknown {
			l.states[id], l.waiting = shardWaiting, append(l.waiting, shard)
		}
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(shard types.Shard) bool {
		if l.holdsBack(shard.ParentShardId) || l.holdsBack(shard.AdjacentParentShardId) {
			return false
		}
		id := aws.ToString(shard.ShardId)
		l.states[id], ready = shardFollowed, append(ready, id)
		return true
	})
	return ready
}

func (l *lineage) holdsBack(parent *string) bool {
	state := l.states[aws.ToString(parent)]
	return state != shardUnknown && state != shardFinished
}

// ending is how the poller has left a shard.
type ending struct {
	shard string
	state shardState
}

func (p Poller) readShards(ctx context.Context, done <-chan struct{}) error {
	client, endings := UnmeteredKinesis(p.Deployment.AWS), make(chan ending)
	followers, ctx := errgroup.WithContext(ctx)
	start := func(shard record.Position) {
		followers.Go(func() error {
			state, err := p.follow(ctx, client, shard, done)
			if err != nil {
				return err
			}
			select {
			case endings <- ending{shard.Shard, state}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
	followers.Go(func() error { return p.startInOrder(ctx, client, start, endings) })
	return followers.Wait()
}

// startInOrder starts each shard once its parents are finished, and returns when all have ended.
// A new shard comes only from one that closes, so the shards are listed again only then.
func (p Poller) startInOrder(ctx context.Context, client *kinesis.Client, start func(record.Position), endings <-chan ending) error {
	shards, running := lineage{states: map[string]shardState{}}, 0
	for mustList := true; ; {
		if mustList {
			arn, listed, err := p.describeStream(ctx, client)
			if err != nil {
				return err
			}
			for _, id := range shards.advance(listed) {
				running++
				start(record.Position{Stream: arn, Shard: id})
			}
		}
		if running == 0 {
			return nil
		}
		select {
		case ended := <-endings:
			running--
			shards.states[ended.shard], mustList = ended.state, ended.state == shardFinished
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// describeStream returns the stream's ARN and all its shards.
func (p Poller) describeStream(ctx context.Context, client *kinesis.Client) (arn string, shards []types.Shard, _ error) {
	request := &kinesis.DescribeStreamInput{StreamName: &p.Deployment.Stream}
	for {
		out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*kinesis.DescribeStreamOutput, error) {
			return client.DescribeStream(ctx, request)
		})
		if err != nil {
			return "", nil, err
		}
		shards = append(shards, out.StreamDescription.Shards...)
		if !aws.ToBool(out.StreamDescription.HasMoreShards) {
			return aws.ToString(out.StreamDescription.StreamARN), shards, nil
		}
		request.ExclusiveStartShardId = shards[len(shards)-1].ShardId
	}
}
