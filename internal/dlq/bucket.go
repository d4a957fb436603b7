package dlq

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice/sluice/internal/retry"
)

// Object reads an object of a bucket.
func (q *Queue) Object(ctx context.Context, ref DataRef) ([]byte, error) {
	return retry.Fetch(ctx, q.transfers(), func(ctx context.Context) ([]byte, error) {
		out, err := q.S3.GetObject(ctx, &s3.GetObjectInput{Bucket: &ref.Bucket, Key: &ref.Key})
		if err != nil {
			return nil, err
		}
		defer out.Body.Close()
		return io.ReadAll(out.Body)
	})
}

// transfers is the policy for an operator's downloads and long polls, which a worker's timeout would cut short.
func (q *Queue) transfers() retry.Policy {
	policy := q.Retry
	policy.Timeout = max(policy.Timeout, time.Minute)
	return policy
}

// Fill gives a letter its data, if that lies in the bucket.
func (q *Queue) Fill(ctx context.Context, letter *Letter) (err error) {
	if letter.Data != nil {
		return nil
	}
	letter.Data, err = q.Object(ctx, *letter.DataRef)
	if err != nil {
		return fmt.Errorf("reading s3://%s/%s: %w", letter.DataRef.Bucket, letter.DataRef.Key, err)
	}
	return nil
}
