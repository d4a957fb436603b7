package emulator

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// The template's defaults, and Lambda's limit for an event.
const (
	batchSize     = 1000
	timeout       = time.Minute
	maxEventBytes = 6 << 20

	pollEvery = 50 * time.Millisecond
)

// Handler is one warm instance of a Lambda function.
type Handler func(ctx context.Context, event []byte) (events.KinesisEventResponse, error)

// Poller acts as the event source mapping: it reads each shard in order, and checkpoints as the handler says.
// After a split or a merge, it finishes the parents before it starts their children.
type Poller struct {
	Deployment *deployment.Deployment
	// NewHandler starts the instance that serves one shard.
	NewHandler func() (Handler, error)
	// Parcels drains the parking queue. If it is nil, a worker of the deployment does, with no log.
	Parcels ParcelHandler
	// Lambda, if set, can disable the two mappings.
	Lambda *Lambda
	// BatchSize is in records. Zero means the template's default.
	BatchSize int32
	// StartAt is the mapping's AT_TIMESTAMP. Zero means TRIM_HORIZON.
	StartAt time.Time
	// After Attempts invocations in a row without progress, the batch goes to GiveUp, whose error ends the poller.
	Attempts int
	GiveUp   func(context.Context, []record.Record) error
}

// Run polls until ctx ends, or until done is closed and every shard is read to its end, with nothing left parked.
func (p Poller) Run(ctx context.Context, done <-chan struct{}) error {
	mappings, ctx := errgroup.WithContext(ctx)
	shardsRead := make(chan struct{})
	mappings.Go(func() error { return p.Drain(ctx, shardsRead) })
	mappings.Go(func() error {
		defer close(shardsRead)
		return p.readShards(ctx, done)
	})
	return mappings.Wait()
}

// follow delivers a shard's records until it is finished, or until done is closed and it is caught up.
func (p Poller) follow(ctx context.Context, client *kinesis.Client, checkpoint record.Position, done <-chan struct{}) (shardState, error) {
	handler, err := p.NewHandler()
	if err != nil {
		return shardFollowed, err
	}
	for last := false; ; {
		next, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (reading, error) {
			return p.read(ctx, client, checkpoint)
		})
		_, gone := errors.AsType[*types.ResourceNotFoundException](err)
		switch {
		case gone:
			// The shard has closed and expired. If it is the stream that is gone, the next listing fails.
			return shardFinished, nil
		case err != nil:
			return shardFollowed, err
		case len(next.batch) > 0:
			if err := p.deliver(ctx, handler, next.batch); err != nil {
				return shardFollowed, err
			}
			checkpoint = next.batch[len(next.batch)-1].Position
		case next.shardClosed:
			return shardFinished, nil
		case last:
			return shardCaughtUp, nil
		default:
			select {
			case <-done:
				last = true
			case <-time.After(pollEvery):
			}
		}
	}
}

type reading struct {
	batch       []record.Record
	shardClosed bool
}

// read returns the batch that follows a checkpoint. An iterator kept from the last read could have expired.
func (p Poller) read(ctx context.Context, client *kinesis.Client, after record.Position) (reading, error) {
	from := &kinesis.GetShardIteratorInput{
		StreamName:        &p.Deployment.Stream,
		ShardId:           &after.Shard,
		ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
	}
	switch {
	case after.Sequence != "":
		from.ShardIteratorType, from.StartingSequenceNumber = types.ShardIteratorTypeAfterSequenceNumber, &after.Sequence
	case !p.StartAt.IsZero():
		from.ShardIteratorType, from.Timestamp = types.ShardIteratorTypeAtTimestamp, &p.StartAt
	}
	iterator, err := client.GetShardIterator(ctx, from)
	if err != nil {
		return reading{}, err
	}
	limit := cmp.Or(p.BatchSize, batchSize)
	out, err := client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator.ShardIterator, Limit: &limit})
	if err != nil {
		return reading{}, err
	}
	const metadataBytes = 500
	var batch []record.Record
	size := 0
	for _, r := range out.Records {
		size += base64.StdEncoding.EncodedLen(len(r.Data)) + metadataBytes
		if size > maxEventBytes {
			break
		}
		position := after
		position.Sequence, position.Arrival = aws.ToString(r.SequenceNumber), aws.ToTime(r.ApproximateArrivalTimestamp)
		batch = append(batch, record.Record{Position: position, PartitionKey: aws.ToString(r.PartitionKey), Data: r.Data})
	}
	return reading{batch: batch, shardClosed: out.NextShardIterator == nil}, nil
}

// deliver invokes the handler until the batch is checkpointed or given up. The template turns BisectBatchOnFunctionError off,
// so after a function error the whole batch is sent again, and that spends an attempt.
func (p Poller) deliver(ctx context.Context, handler Handler, batch []record.Record) error {
	for fruitless := 0; ; {
		end, err := p.Lambda.begin(ctx, streamMapping)
		if err != nil {
			return err
		}
		checkpointed := Invoke(ctx, handler, batch, timeout)
		end()
		batch = batch[checkpointed:]
		if len(batch) == 0 {
			return nil
		}
		fruitless++
		if checkpointed > 0 {
			fruitless = 0
		}
		if fruitless >= p.Attempts && ctx.Err() == nil {
			return p.GiveUp(ctx, batch)
		}
		if err := retry.Sleep(ctx, pollEvery<<min(fruitless, 5)); err != nil {
			return err
		}
	}
}

// Invoke makes one invocation, and returns how many of the batch's records Lambda would checkpoint.
// After a function error or a timeout, that is none.
func Invoke(ctx context.Context, handler Handler, batch []record.Record, timeout time.Duration) int {
	event, err := record.EncodeEvent(batch)
	if err != nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := handler(ctx, event)
	if err != nil || ctx.Err() != nil {
		return 0
	}
	checkpointed := len(batch)
	for _, failure := range response.BatchItemFailures {
		at := slices.IndexFunc(batch, func(r record.Record) bool { return r.Position.Sequence == failure.ItemIdentifier })
		checkpointed = min(checkpointed, max(at, 0))
	}
	return checkpointed
}

// Abandon puts a batch in the on-failure bucket, as Lambda does when it gives up.
func Abandon(ctx context.Context, d *deployment.Deployment, batch []record.Record) error {
	return d.Queue().Abandon(ctx, "local", batch)
}
