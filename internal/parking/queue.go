package parking

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// Prefix is where large parcels lie in the bucket.
	Prefix = "parked/"
	// mostInMessage fits, as base64, in a queue whose limit is 256 KiB.
	mostInMessage = 180 << 10
	// attempts are few: a shard can do without parking, and should not wait for it.
	attempts = 3
)

// Queue is the parking queue.
type Queue struct {
	URL string
	// Letters lends its clients, its bucket and its backoff.
	Letters *dlq.Queue
}

func (q *Queue) briefly(ctx context.Context, try func(context.Context) error) error {
	policy := q.Letters.Retry.For("")
	policy.Attempts = min(policy.Attempts, attempts)
	return policy.Do(ctx, try)
}

// Send queues a parcel of documents, which must be in shard order.
func (q *Queue) Send(ctx context.Context, p Parcel, parked []Document) (err error) {
	p.Format, p.First, p.SentAt = format, parked[0].Document.Position, time.Now().UTC()
	p.Documents, err = pack(parked)
	if err != nil {
		return err
	}
	if packed := p.Documents; len(packed) > mostInMessage {
		p.Documents, p.DocumentsRef = nil, &dlq.DataRef{Bucket: q.Letters.Bucket, Key: Prefix + strings.ReplaceAll(p.Name, "#", "-")}
		err = q.briefly(ctx, func(ctx context.Context) error {
			input := &s3.PutObjectInput{Bucket: &p.DocumentsRef.Bucket, Key: &p.DocumentsRef.Key, Body: bytes.NewReader(packed)}
			_, err := q.Letters.S3.PutObject(ctx, input)
			return err
		})
		if err != nil {
			return err
		}
	}
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return q.briefly(ctx, func(ctx context.Context) error {
		_, err := q.Letters.SQS.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &q.URL, MessageBody: new(string(body))})
		return err
	})
}

// Open returns a parcel's documents.
func (q *Queue) Open(ctx context.Context, p Parcel) (parked []Document, err error) {
	if ref := p.DocumentsRef; ref != nil {
		bucket := *q.Letters
		bucket.Retry = bucket.Retry.For("the bucket")
		p.Documents, err = bucket.Object(ctx, *ref)
		if err != nil {
			return nil, fmt.Errorf("reading s3://%s/%s: %w", ref.Bucket, ref.Key, err)
		}
	}
	parked, err = unpack(p.Documents, p.First)
	if err != nil {
		return nil, retry.Final(fmt.Errorf("%w: %w", ErrNotParcel, err))
	}
	return parked, nil
}

// Return has a message delivered again after a wait, in place of the queue's long timeout.
func (q *Queue) Return(ctx context.Context, receipt string, after time.Duration) error {
	return q.briefly(ctx, func(ctx context.Context) error {
		input := &sqs.ChangeMessageVisibilityInput{QueueUrl: &q.URL, ReceiptHandle: &receipt, VisibilityTimeout: int32(after.Seconds())}
		_, err := q.Letters.SQS.ChangeMessageVisibility(ctx, input)
		return err
	})
}
