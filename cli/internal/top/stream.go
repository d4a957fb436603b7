package top

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	kinesisstream "github.com/sluice/sluice/internal/stream"
)

const (
	listEvery = 30 * time.Second
	// A shard serves five reads a second, to all its readers together.
	readPause, readsAtATime = time.Second, 5
	// iteratorLife is within Kinesis's five minutes.
	iteratorLife = 4 * time.Minute
)

// stream is what Kinesis last said of the stream.
type stream struct {
	client *kinesis.Client
	name   string

	arn       string
	retention time.Duration
	// oldest is the earliest arrival that the stream can still have.
	oldest time.Time
	// shards includes the closed shards, which may have records that wait.
	shards   []string
	listedAt time.Time
}

func (s *stream) refresh(ctx context.Context) error {
	if time.Since(s.listedAt) < listEvery {
		return nil
	}
	name, arn := kinesisstream.Address(s.name)
	out, err := fetch(ctx, s.client.DescribeStreamSummary, &kinesis.DescribeStreamSummaryInput{StreamName: name, StreamARN: arn})
	if err != nil {
		return fmt.Errorf("describing stream %s: %w", s.name, err)
	}
	var shards []string
	for page := (&kinesis.ListShardsInput{StreamName: name, StreamARN: arn}); page != nil; {
		listing, err := fetch(ctx, s.client.ListShards, page)
		if err != nil {
			return fmt.Errorf("listing the shards of stream %s: %w", s.name, err)
		}
		for _, shard := range listing.Shards {
			shards = append(shards, aws.ToString(shard.ShardId))
		}
		page = nil
		if aws.ToString(listing.NextToken) != "" {
			page = &kinesis.ListShardsInput{NextToken: listing.NextToken, StreamARN: arn}
		}
	}
	summary := out.StreamDescriptionSummary
	s.arn, s.shards, s.listedAt = aws.ToString(summary.StreamARN), shards, time.Now()
	s.retention = time.Duration(aws.ToInt32(summary.RetentionPeriodHours)) * time.Hour
	s.oldest = time.Now().Add(-s.retention)
	if created := aws.ToTime(summary.StreamCreationTimestamp); created.After(s.oldest) {
		s.oldest = created
	}
	return nil
}

// search looks for the first record of a shard that a mark does not cover. It goes on where it stopped.
type search struct {
	stream *stream
	shard  string
	// from is the mark, or nil for the shard's start.
	from *record.Position

	outcome  outcome
	arrival  time.Time // of the record that was found
	iterator *string
	readAt   time.Time
}

type outcome int

const (
	searching outcome = iota
	found
	caughtUp
	// ended is caught up for good: the shard is closed.
	ended
)

func (s *stream) search(shard string, mark *record.Position) *search {
	if mark != nil && mark.Arrival.Before(s.oldest) {
		mark = nil // The mark's record has expired, or was in an earlier stream of this name.
	}
	return &search{stream: s, shard: shard, from: mark}
}

// advance may leave the search open: Kinesis gives empty pages for the quiet stretches of a shard.
func (s *search) advance(ctx context.Context) error {
	if s.outcome == caughtUp {
		s.outcome = searching
	}
	for reads := 0; s.outcome == searching && reads < readsAtATime; reads++ {
		if err := retry.Sleep(ctx, time.Until(s.readAt.Add(readPause))); err != nil {
			return err
		}
		if err := s.readPage(ctx); err != nil {
			return fmt.Errorf("reading stream %s: %w", s.stream.name, err)
		}
	}
	return nil
}

func (s *search) readPage(ctx context.Context) error {
	name, arn := kinesisstream.Address(s.stream.name)
	if s.iterator == nil || time.Since(s.readAt) > iteratorLife {
		request := &kinesis.GetShardIteratorInput{
			StreamName:        name,
			StreamARN:         arn,
			ShardId:           &s.shard,
			ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
		}
		if s.from != nil {
			request.ShardIteratorType, request.StartingSequenceNumber = types.ShardIteratorTypeAtSequenceNumber, &s.from.Sequence
		}
		out, err := fetch(ctx, s.stream.client.GetShardIterator, request)
		if err != nil {
			return err
		}
		s.iterator = out.ShardIterator
	}
	// Ask for two records: the mark's own and the next. Make one attempt, because a throttle means that the worker
	// needs the quota.
	once := brief()
	once.Attempts = 1
	page, err := retry.Fetch(ctx, once, func(ctx context.Context) (*kinesis.GetRecordsOutput, error) {
		return s.stream.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: s.iterator, StreamARN: arn, Limit: aws.Int32(2)})
	})
	s.iterator, s.readAt = nil, time.Now()
	if err != nil {
		return err
	}
	for _, r := range page.Records {
		if !s.covers(r) {
			s.outcome, s.arrival = found, aws.ToTime(r.ApproximateArrivalTimestamp)
			return nil
		}
	}
	s.iterator = page.NextShardIterator
	switch {
	case aws.ToString(s.iterator) == "":
		s.outcome = ended
	case aws.ToInt64(page.MillisBehindLatest) == 0:
		s.outcome = caughtUp
	}
	return nil
}

// covers reports whether the mark has passed all of r. It opens an aggregate, because a mark can stand inside one.
// It cannot see documents that only the pipeline would split out of a record.
func (s *search) covers(r types.Record) bool {
	if s.from == nil || aws.ToString(r.SequenceNumber) != s.from.Sequence {
		return false
	}
	return s.from.Index+1 >= len(record.SplitRaw(record.Record{Data: r.Data}).Documents)
}
