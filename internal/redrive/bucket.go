package redrive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

// Batches counts the batches that Lambda gave up on.
type Batches struct {
	Replayed int `json:"replayed"`
	// Records is the Kinesis records in those replayed. DeadLetters is their documents that failed, and are now in the queue.
	Records     int `json:"records"`
	DeadLetters int `json:"deadLetters"`
	// Left batches could not be replayed, and Filtered ones hold other jobs too.
	Left     int `json:"left"`
	Filtered int `json:"filtered"`
}

func (p *pass) replayBucket(ctx context.Context) error {
	queue := p.Worker.Queue
	for object, err := range queue.AbandonedBatches(ctx) {
		if err != nil {
			return err
		}
		document, err := queue.Object(ctx, object.DataRef)
		if _, taken := errors.AsType[*types.NoSuchKey](err); taken {
			continue // Another redrive has finished it.
		}
		if err == nil {
			err = p.replayObject(ctx, object, document)
		}
		if err != nil {
			return fmt.Errorf("replaying s3://%s/%s: %w", object.Bucket, object.Key, err)
		}
	}
	return nil
}

func (p *pass) replayObject(ctx context.Context, object dlq.Abandoned, document []byte) error {
	batches := &p.result.Batches
	records, unusable := dlq.ParseAbandoned(document)
	if unusable == nil && p.tooOld(object.At) {
		unusable = errTooOld
	}
	if unusable != nil {
		batches.Left++
		p.warn("s3://%s/%s is left as it is: %v", object.Bucket, object.Key, unusable)
		return nil
	}
	if chosen, err := p.whollyOfJob(ctx, records); err != nil || !chosen {
		batches.Filtered++
		return err
	}
	if !p.DryRun {
		if err := p.replay(ctx, records); err != nil {
			return err
		}
		if err := p.Worker.Queue.Forget(ctx, object.DataRef); err != nil {
			return err
		}
	}
	batches.Replayed, batches.Records = batches.Replayed+1, batches.Records+len(records)
	return nil
}

// whollyOfJob applies the filter. A batch has one mark, so it is replayed whole or not at all.
func (p *pass) whollyOfJob(ctx context.Context, records []record.Record) (bool, error) {
	builder, err := p.Worker.Applier.Builder(ctx)
	if err != nil || p.Filter.Job == "" {
		return err == nil, err
	}
	for _, r := range records {
		for _, d := range builder.Split(r).Documents {
			if builder.Build(d).Job != p.Filter.Job {
				return false, nil
			}
		}
	}
	return true, nil
}

// replay runs the worker over a batch until it is settled. The batch's own mark lets each round skip what is done.
func (p *pass) replay(ctx context.Context, records []record.Record) error {
	if len(records) == 0 {
		return nil
	}
	name := sha256.Sum256([]byte(records[0].Position.ID()))
	for {
		round, cancel := context.WithTimeout(ctx, roundTime)
		summary := p.Worker.Process(round, records, hex.EncodeToString(name[:8]))
		cancel()
		for outcome, count := range summary.Outcomes {
			if outcome.Failed() {
				p.result.Batches.DeadLetters += count
			}
		}
		if summary.HandedBack == 0 || len(summary.Outcomes) == 0 && !errors.Is(summary.Cause, jobstatus.ErrMarkMoved) {
			return summary.Cause
		}
	}
}
