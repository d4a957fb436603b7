package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// Kinesis limits a page only in records. One of its full 10 MiB would shut the worker out of the shard for five seconds,
	// so pages start small, and then have as many records as fit in pageBytes.
	firstPage, largestPage = 10, 10_000
	pageBytes              = 1_000_000
	// margin allows for arrival times that step back, and for this machine's clock.
	margin = time.Minute
)

// patient gives a read a minute of attempts, as the worker and other readers share the shard's limits.
var patient = retry.Policy{
	Attempts: 20, Base: 400 * time.Millisecond, Multiplier: 1.5, Cap: 4 * time.Second, Jitter: retry.Proportional, Timeout: 30 * time.Second,
}

// cursor is how far one shard has been read.
type cursor struct {
	stream *Stream
	since  time.Time
	// last is the last record that was taken. Before the first, it has only the stream and the shard.
	last record.Position
	// includesLast has reading start at last, and not after it.
	includesLast bool
	// time is the latest arrival so far, in the shard and its ancestors.
	time time.Time
	// iterator is nil if a new one is needed.
	iterator *string
	limit    int32
	ended    bool
}

func (c *cursor) advanceTime(to time.Time) {
	if to.After(c.time) {
		c.time = to
	}
}

func (c *cursor) read(ctx context.Context, until time.Time, take Take) error {
	until = until.Add(margin)
	for !c.ended {
		limit := cmp.Or(c.limit, firstPage)
		out, err := c.fetch(ctx, limit)
		if err != nil {
			return fmt.Errorf("reading %s of stream %s: %w", c.last.Shard, c.stream.given, err)
		}
		if all, err := c.give(ctx, out.Records, take); !all || err != nil {
			c.iterator = nil
			return err
		}
		c.iterator, c.ended = out.NextShardIterator, aws.ToString(out.NextShardIterator) == ""
		// An empty page does not end the shard: Kinesis gives those for its quiet stretches.
		behind := time.Duration(aws.ToInt64(out.MillisBehindLatest)) * time.Millisecond
		caughtUp := behind == 0 && len(out.Records) < int(limit)
		if caughtUp || c.last.Arrival.After(until) || len(out.Records) == 0 && time.Now().Add(-behind).After(until) {
			return nil
		}
	}
	return nil
}

// give hands a page over, and reports whether all of it was taken.
func (c *cursor) give(ctx context.Context, records []types.Record, take Take) (all bool, _ error) {
	if len(records) == 0 {
		return true, nil
	}
	page, latest := Page{make([]record.Record, len(records)), make([]time.Time, len(records))}, c.time
	for i, r := range records {
		at := c.last
		at.Sequence, at.Arrival = aws.ToString(r.SequenceNumber), aws.ToTime(r.ApproximateArrivalTimestamp).Round(time.Millisecond).UTC()
		if at.Arrival.After(latest) {
			latest = at.Arrival
		}
		page.Records[i], page.Times[i] = record.Record{Position: at, PartitionKey: aws.ToString(r.PartitionKey), Data: r.Data}, latest
	}
	taken, err := take(ctx, page)
	if taken > 0 {
		c.last, c.time = page.Records[taken-1].Position, page.Times[taken-1]
	}
	if c.stream.Progress != nil {
		c.stream.Progress(taken)
	}
	return taken == len(records), err
}

func (c *cursor) fetch(ctx context.Context, limit int32) (out *kinesis.GetRecordsOutput, err error) {
	s, shard := c.stream, c.last.Shard
	_, arn := Address(s.given)
	_, err = patient.Run(ctx, retry.Call{
		Admit: func(ctx context.Context) error { return s.limits.wait(ctx, shard) },
		Try: func(ctx context.Context) (err error) {
			if c.iterator == nil {
				c.iterator, err = c.seek(ctx)
				if err != nil {
					return err
				}
			}
			began, bytes := time.Now(), 0
			out, err = s.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: c.iterator, Limit: &limit, StreamARN: arn})
			if err == nil {
				bytes = c.resize(out.Records, limit)
			}
			s.limits.charge(shard, began, bytes)
			if _, expired := errors.AsType[*types.ExpiredIteratorException](err); expired {
				c.iterator = nil
				return retry.Again(err, 0)
			}
			return err
		},
	})
	return out, err
}

// resize sets the next page's limit by the records of this one, and returns their bytes.
func (c *cursor) resize(records []types.Record, limit int32) (bytes int) {
	for _, r := range records {
		bytes += len(r.Data) + len(aws.ToString(r.PartitionKey))
	}
	if len(records) > 0 {
		const fastestGrowth = 32
		fitting := pageBytes * len(records) / max(bytes, 1)
		c.limit = int32(max(min(fitting, fastestGrowth*int(limit), largestPage), 1))
	}
	return bytes
}

func (c *cursor) seek(ctx context.Context) (*string, error) {
	name, arn := Address(c.stream.given)
	from := &kinesis.GetShardIteratorInput{StreamName: name, StreamARN: arn, ShardId: &c.last.Shard}
	switch {
	case c.includesLast:
		from.ShardIteratorType, from.StartingSequenceNumber = types.ShardIteratorTypeAtSequenceNumber, &c.last.Sequence
	case c.last.Sequence != "":
		from.ShardIteratorType, from.StartingSequenceNumber = types.ShardIteratorTypeAfterSequenceNumber, &c.last.Sequence
	case c.since.IsZero():
		from.ShardIteratorType = types.ShardIteratorTypeTrimHorizon
	default:
		from.ShardIteratorType, from.Timestamp = types.ShardIteratorTypeAtTimestamp, new(c.since.Add(-margin))
	}
	out, err := c.stream.client.GetShardIterator(ctx, from)
	if err != nil {
		return nil, err
	}
	return out.ShardIterator, nil
}

// RecordAt reads one record. It returns nil if the stream no longer has it.
func (s *Stream) RecordAt(ctx context.Context, at record.Position) (found *record.Record, _ error) {
	c := &cursor{stream: s, last: at, includesLast: true, limit: 1}
	err := c.read(ctx, at.Arrival, func(_ context.Context, page Page) (int, error) {
		if page.Records[0].Position.Digits() == at.Digits() {
			found = &page.Records[0]
		}
		return 0, nil
	})
	if _, notInShard := errors.AsType[*types.InvalidArgumentException](err); notInShard {
		return nil, nil
	}
	return found, err
}
