package top

import (
	"context"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// After a failure the bucket is listed more rarely, because a call that hangs holds up the screen.
const bucketEvery, bucketAfterFailure, longestBucketRead = 10 * time.Second, time.Minute, 5 * time.Second

// Abandoned is the batches that Lambda has given up on, and that wait in the bucket for a redrive.
type Abandoned struct {
	// Batches is nil if the bucket was not listed, and NotRead then says why.
	Batches *int   `json:"batches"`
	NotRead string `json:"notRead,omitempty"`
	// Oldest is when Lambda gave up on the first of them.
	Oldest time.Time `json:"oldest,omitzero"`
}

// bucket is what S3 last said of the abandoned batches.
type bucket struct {
	queue *dlq.Queue

	Abandoned
	// latest has the last batch that each shard lost, by the shard's id.
	latest   map[string]dlq.Abandoned
	nextRead time.Time
}

// refresh returns no error, because top works without the bucket's name, and without any permission for S3.
func (b *bucket) refresh(ctx context.Context) {
	if b.queue.Bucket == "" {
		b.NotRead = "no bucket is set. Give --stack or --payload-bucket"
		return
	}
	if time.Now().Before(b.nextRead) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, longestBucketRead)
	defer cancel()
	found, latest := Abandoned{Batches: new(0)}, map[string]dlq.Abandoned{}
	for object, err := range b.queue.AbandonedBatches(ctx) {
		if err != nil {
			b.Abandoned, b.nextRead = Abandoned{NotRead: retry.Message(err)}, time.Now().Add(bucketAfterFailure)
			return
		}
		*found.Batches++
		found.Oldest = earliest(found.Oldest, object.At)
		if shard := shardOf(object); !object.At.Before(latest[shard].At) {
			latest[shard] = object
		}
	}
	b.Abandoned, b.latest, b.nextRead = found, latest, time.Now().Add(bucketEvery)
}

// shardOf reads a name such as aws/lambda/MAPPING/SHARD/2030/01/31/NAME.
func shardOf(object dlq.Abandoned) string {
	_, rest, _ := strings.Cut(strings.TrimPrefix(object.Key, dlq.AbandonedPrefix), "/")
	shard, _, _ := strings.Cut(rest, "/")
	return shard
}

// lastRecord returns nil if the object is not a batch of the stream.
func (b *bucket) lastRecord(ctx context.Context, object dlq.Abandoned, streamARN string) (*record.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, longestBucketRead)
	defer cancel()
	document, err := b.queue.Object(ctx, object.DataRef)
	if err != nil {
		return nil, err
	}
	records, _ := dlq.ParseAbandoned(document) // Ignore the error: sluice redrive reports an object that it cannot use.
	if len(records) == 0 || records[len(records)-1].Position.Stream != streamARN {
		return nil, nil
	}
	return new(records[len(records)-1].Position), nil
}

func (s Snapshot) abandonedLines() []line {
	switch a := s.Abandoned; {
	case a.NotRead != "":
		return []line{sentence(caution, "Abandoned batches are unknown: %s", a.NotRead)}
	case a.Batches == nil || *a.Batches == 0:
		return nil
	case *a.Batches == 1:
		return []line{sentence(alarm, "1 abandoned batch, from %s. To write its records: sluice redrive", s.ago(a.Oldest))}
	default:
		const many = "%s abandoned batches, the first from %s. To write their records: sluice redrive"
		return []line{sentence(alarm, many, terminal.Count(*a.Batches), s.ago(a.Oldest))}
	}
}
