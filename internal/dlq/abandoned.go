package dlq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// AbandonedPrefix is where Lambda puts the batches that it gives up on.
const AbandonedPrefix = "aws/lambda/"

// Abandoned is an object that Lambda put in the on-failure bucket.
type Abandoned struct {
	DataRef
	At time.Time
}

// AbandonedBatches lists the objects shard by shard, oldest first.
func (q *Queue) AbandonedBatches(ctx context.Context) iter.Seq2[Abandoned, error] {
	return func(yield func(Abandoned, error) bool) {
		pages := s3.NewListObjectsV2Paginator(q.S3, &s3.ListObjectsV2Input{Bucket: &q.Bucket, Prefix: aws.String(AbandonedPrefix)})
		for pages.HasMorePages() {
			page, err := retry.Fetch(ctx, q.transfers(), func(ctx context.Context) (*s3.ListObjectsV2Output, error) { return pages.NextPage(ctx) })
			if err != nil {
				yield(Abandoned{}, fmt.Errorf("listing bucket %s: %w", q.Bucket, err))
				return
			}
			for _, object := range page.Contents {
				if !yield(Abandoned{DataRef{q.Bucket, aws.ToString(object.Key)}, aws.ToTime(object.LastModified)}, nil) {
					return
				}
			}
		}
	}
}

// ParseAbandoned reads the records in Lambda's on-failure document.
func ParseAbandoned(document []byte) ([]record.Record, error) {
	var parsed struct {
		Payload jsontext.Value `json:"payload"`
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, fmt.Errorf("it is not Lambda's on-failure document: %w", err)
	}
	switch event := parsed.Payload; event.Kind() {
	case '{':
		return record.ParseEvent(event)
	case '"':
		event, _ = jsontext.AppendUnquote(nil, event) // Unmarshal has checked it.
		return record.ParseEvent(event)
	default:
		return nil, errors.New("it names a batch but contains no records: read them back from the stream by its KinesisBatchInfo")
	}
}

// Forget deletes an object whose records are settled.
func (q *Queue) Forget(ctx context.Context, ref DataRef) error {
	return q.Retry.Do(ctx, func(ctx context.Context) error {
		_, err := q.S3.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &ref.Bucket, Key: &ref.Key})
		return err
	})
}
