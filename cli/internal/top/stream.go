package top

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	kinesisstream "github.com/sluice/sluice/internal/stream"
)

const listEvery = 30 * time.Second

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
