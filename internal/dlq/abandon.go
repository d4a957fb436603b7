package dlq

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/record"
)

// Abandon puts one shard's records into the bucket, as Lambda does with a batch that it gives up on. folder stands where Lambda
// has its mapping's id. The object is named after the first record, so a second call for the same batch replaces the first's.
func (q *Queue) Abandon(ctx context.Context, folder string, batch []record.Record) error {
	event, err := record.EncodeEvent(batch)
	if err != nil {
		return err
	}
	now := time.Now().UTC().Format(time.RFC3339)
	document, err := json.Marshal(map[string]string{"version": "1.0", "timestamp": now, "payload": string(event)})
	if err != nil {
		return err
	}
	first := batch[0].Position
	date := first.Arrival.UTC().Format("2006/01/02/2006-01-02T15.04.05")
	key := fmt.Sprintf("%s%s/%s/%s-%s", AbandonedPrefix, folder, first.Shard, date, first.Sequence)
	return q.transfers().Do(ctx, func(ctx context.Context) error {
		_, err := q.S3.PutObject(ctx, &s3.PutObjectInput{Bucket: &q.Bucket, Key: &key, Body: bytes.NewReader(document)})
		return err
	})
}
