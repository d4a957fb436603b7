package deployment

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

// recordReader reads single records from the stream, for a worker to which Lambda delivers aggregates in parts.
type recordReader struct {
	*Deployment
	// opened saves a DescribeStreamSummary for each batch. Kinesis allows an account only 20 of those a second.
	opened atomic.Pointer[stream.Stream]
}

// read returns nil if the stream no longer has the record.
func (r *recordReader) read(ctx context.Context, at record.Position) (*record.Record, error) {
	from, err := r.open(ctx, at.Stream)
	var found *record.Record
	if err == nil {
		found, err = from.RecordAt(ctx, at)
	}
	// Kinesis forgets a closed shard once its records have expired. The stream may have been deleted, too.
	if retry.IsMissing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading an aggregate from the stream, because Lambda may have split it over two batches: %w", err)
	}
	return found, nil
}

func (r *recordReader) open(ctx context.Context, arn string) (*stream.Stream, error) {
	if known := r.opened.Load(); known != nil && known.ARN == arn {
		return known, nil
	}
	opened, err := stream.Open(ctx, kinesis.NewFromConfig(r.AWS), arn, 0)
	r.opened.Store(opened)
	return opened, err
}
