package doctor

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

// Probe sends a marked record through each shard, as one job, and adds how long the worker took to count them all.
func (r *Report) Probe(ctx context.Context, d *deployment.Deployment, patience time.Duration) {
	if r.paused {
		r.add("probe", unchecked("none was sent, because the stream's mapping is paused").mend("sluice resume"))
		return
	}
	r.add("probe", probe(ctx, d, patience))
}

func probe(ctx context.Context, d *deployment.Deployment, patience time.Duration) Finding {
	if d.Stream == "" {
		return unnamed(deployment.Stream)
	}
	if d.StatusTable == "" {
		return unnamed(deployment.StatusTable)
	}
	client, job := kinesis.NewFromConfig(d.AWS), "probe-"+rand.Text()[:10]
	hashKeys, err := producer.ShardStarts(ctx, client, d.Stream)
	if err != nil {
		return unread("stream "+d.Stream, "kinesis:ListShards", err)
	}
	status := d.Status()
	if err := status.Declare(ctx, job, int64(len(hashKeys))); err != nil {
		return unread("table "+d.StatusTable, "dynamodb:UpdateItem", err)
	}
	start := time.Now()
	if err := putOnEach(ctx, client, d.Stream, hashKeys, record.Probe(job)); err != nil {
		return unread("stream "+d.Stream, "kinesis:PutRecords", err)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	counted, err := status.Wait(waiting, job, func(jobstatus.Status) {})
	switch {
	case err == nil:
		return ok("%s, with a record through each, counted within %s",
			terminal.Some(len(hashKeys), "shard"), time.Since(start).Round(10*time.Millisecond))
	case waiting.Err() == nil:
		return unread("table "+d.StatusTable, "dynamodb:Query", err)
	}
	return fault("after %s, the worker has counted the records of %d of %d shards", patience, counted.Processed, len(hashKeys)).
		mend("look at the function's log and IteratorAge, and follow the probe with: sluice status %s --wait", job)
}

func putOnEach(ctx context.Context, client *kinesis.Client, streamName string, hashKeys []string, data []byte) error {
	const shardsAtOnce = 16
	name, arn := stream.Address(streamName)
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(shardsAtOnce)
	for _, hashKey := range hashKeys {
		entry := types.PutRecordsRequestEntry{Data: data, PartitionKey: aws.String("sluice-probe"), ExplicitHashKey: &hashKey}
		puts.Go(func() error {
			return retry.ForAWS().Do(ctx, func(ctx context.Context) error {
				request := &kinesis.PutRecordsInput{StreamName: name, StreamARN: arn, Records: []types.PutRecordsRequestEntry{entry}}
				out, err := client.PutRecords(ctx, request)
				if err == nil && aws.ToInt32(out.FailedRecordCount) > 0 {
					return &smithy.GenericAPIError{Code: aws.ToString(out.Records[0].ErrorCode), Message: aws.ToString(out.Records[0].ErrorMessage)}
				}
				return err
			})
		})
	}
	return puts.Wait()
}
