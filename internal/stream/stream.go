// Package stream reads a Kinesis stream for the commands that audit and mend a table. The worker is given its records by Lambda.
package stream

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Address gives a stream as a request takes it: by its name, or by its ARN, which another account's needs.
func Address(stream string) (name, arn *string) {
	if strings.HasPrefix(stream, "arn:") {
		return nil, &stream
	}
	return &stream, nil
}

// Describe reads a stream's summary.
func Describe(ctx context.Context, client *kinesis.Client, stream string) (*types.StreamDescriptionSummary, error) {
	out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*kinesis.DescribeStreamSummaryOutput, error) {
		name, arn := Address(stream)
		return client.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: name, StreamARN: arn})
	})
	if err != nil {
		return nil, fmt.Errorf("describing stream %s: %w", stream, err)
	}
	return out.StreamDescriptionSummary, nil
}

// ListShards lists a stream's shards, with the closed ones that still have records.
func ListShards(ctx context.Context, client *kinesis.Client, stream string) (shards []types.Shard, _ error) {
	name, arn := Address(stream)
	for page := (&kinesis.ListShardsInput{StreamName: name, StreamARN: arn}); page != nil; {
		out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*kinesis.ListShardsOutput, error) {
			return client.ListShards(ctx, page)
		})
		if err != nil {
			return nil, fmt.Errorf("listing the shards of stream %s: %w", stream, err)
		}
		shards, page = append(shards, out.Shards...), nil
		if aws.ToString(out.NextToken) != "" {
			page = &kinesis.ListShardsInput{NextToken: out.NextToken, StreamARN: arn}
		}
	}
	return shards, nil
}

// DefaultShare leaves half of each shard's read limits to the worker.
const DefaultShare = 0.5

// Stream is a stream that is open for reading. All its readers together keep to one share of each shard's limits.
type Stream struct {
	ARN string
	// Progress, if set, is told of the records of each page, from many goroutines.
	Progress func(records int)

	client *kinesis.Client
	// given is the name or the ARN by which the stream was opened.
	given     string
	created   time.Time
	retention time.Duration
	limits    limits
}

// Open describes a stream. share is the part of each shard's read limits that may be used, and zero for no limit.
func Open(ctx context.Context, client *kinesis.Client, stream string, share float64) (*Stream, error) {
	summary, err := Describe(ctx, client, stream)
	if err != nil {
		return nil, err
	}
	return &Stream{
		ARN: aws.ToString(summary.StreamARN), client: client, given: stream, limits: limits{share: share},
		created:   aws.ToTime(summary.StreamCreationTimestamp),
		retention: time.Duration(aws.ToInt32(summary.RetentionPeriodHours)) * time.Hour,
	}, nil
}

// Shard is one of a stream's shards.
type Shard struct {
	// Position has the stream and the shard, and no place in it.
	record.Position
	// Parents may name shards whose records have all expired, and which are no longer listed.
	Parents []string
}

// Shards lists the shards as they are now.
func (s *Stream) Shards(ctx context.Context) ([]Shard, error) {
	listed, err := ListShards(ctx, s.client, s.given)
	shards := make([]Shard, len(listed))
	for i, shard := range listed {
		shards[i].Position = record.Position{Stream: s.ARN, Shard: aws.ToString(shard.ShardId)}
		for _, parent := range []*string{shard.ParentShardId, shard.AdjacentParentShardId} {
			if aws.ToString(parent) != "" {
				shards[i].Parents = append(shards[i].Parents, *parent)
			}
		}
	}
	return shards, err
}

// Created is the time of the stream's creation.
func (s *Stream) Created() time.Time { return s.created }

// HasExpired reports whether a record that arrived at some time may be gone from the stream.
func (s *Stream) HasExpired(arrival time.Time) bool {
	return time.Since(s.created) > s.retention && time.Since(arrival) > s.retention
}

// Gap says why the stream has no records from as early as a range begins. It is empty if the stream reaches back that far.
func (s *Stream) Gap(since time.Time) string {
	const begins = "the range begins at %s, but "
	switch {
	case since.IsZero():
		return ""
	case s.HasExpired(since):
		return fmt.Sprintf(begins+"the stream keeps records for %.0f hours, so those from before %s are gone",
			Moment(since), s.retention.Hours(), Moment(time.Now().Add(-s.retention)))
	case since.Before(s.created):
		return fmt.Sprintf(begins+"the stream was created only at %s", Moment(since), Moment(s.created))
	default:
		return ""
	}
}

// Moment writes a time as --since takes it.
func Moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// IsWholeFrom reports whether the records from some time on are all that the stream has ever had.
func (s *Stream) IsWholeFrom(ctx context.Context, since time.Time) (bool, error) {
	if s.HasExpired(s.created) || !since.After(s.created) {
		return !s.HasExpired(s.created), nil
	}
	shards, err := s.Shards(ctx)
	if err != nil {
		return false, err
	}
	var hasEarlier atomic.Bool
	err = s.Reader(time.Time{}).Read(ctx, shards, since, func(_ context.Context, page Page) (int, error) {
		if page.Records[0].Position.Arrival.Before(since) {
			hasEarlier.Store(true)
		}
		return 0, nil
	})
	return !hasEarlier.Load(), err
}
