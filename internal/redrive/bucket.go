package redrive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Batches says what became of the batches that Lambda gave up on.
type Batches struct {
	Redriven int `json:"replayed"`
	// Records is the Kinesis records in those redriven. DeadLetters is their documents that failed, and are now in the queue.
	Records     int `json:"records"`
	DeadLetters int `json:"deadLetters"`
	// Left batches could not be redriven, and Filtered ones have other jobs too.
	Left     int `json:"left"`
	Filtered int `json:"filtered"`
	// OutOfRange batches have a record that arrived outside the filter's period.
	OutOfRange int `json:"outOfRange"`
}

// batch is an abandoned batch that is to be redriven. Its records are read again when it is next, to save memory.
type batch struct {
	dlq.Abandoned
	// name is that of its ledger in the status table.
	name string
	last record.Position
	// pipeline is the version that its shard ran when it had the batch. It is empty if the shard does not remember.
	pipeline string
}

// surveyBucket finds the batches that the filter chooses, and where each ends.
func (p *pass) surveyBucket(ctx context.Context) (batches []batch, _ error) {
	for object, err := range p.Worker.Queue.AbandonedBatches(ctx) {
		if err != nil {
			return nil, err
		}
		switch records := p.read(ctx, object); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case len(records) == 0:
		case !p.whollyOfJob(records):
			p.result.Batches.Filtered++
		default:
			b := batch{Abandoned: object, last: records[len(records)-1].Position}
			shard, err := p.Worker.Ledgers.OpenShard(ctx, b.last)
			if err == nil {
				b.name, b.last.Generation = nameOf(records, shard), shard.GenerationOfAbandoned(b.last)
				b.pipeline, err = shard.PipelineAt(ctx, b.last)
			}
			if err != nil {
				return nil, err
			}
			batches = append(batches, b)
		}
	}
	return batches, nil
}

// read gives no records for a batch that must be left, and says why. One bad object must not keep the others from their redrive.
func (p *pass) read(ctx context.Context, object dlq.Abandoned) (records []record.Record) {
	document, err := p.Worker.Queue.Object(ctx, object.DataRef)
	if _, taken := errors.AsType[*types.NoSuchKey](err); taken {
		return nil // Another redrive has finished it.
	}
	if err == nil {
		records, err = dlq.ParseAbandoned(document)
	}
	if err == nil && !p.whollyInPeriod(object, records) {
		p.result.Batches.OutOfRange++
		return nil
	}
	if err == nil && p.tooOld(object.At) {
		err = errTooOld
	}
	if err == nil && len(records) > 0 && time.Since(object.At) > oldestWithCounters {
		err = p.checkNoCounters(ctx, records[0].Position)
	}
	if err != nil {
		p.leave(object, err)
		return nil
	}
	return records
}

// oldestWithCounters leaves a week for Lambda's retries, within the time that the status table remembers what was counted.
const oldestWithCounters = jobstatus.Lifetime - 8*24*time.Hour

func (p *pass) checkNoCounters(ctx context.Context, shard record.Position) error {
	l, err := p.Worker.Ledgers.OpenShard(ctx, shard)
	if traits := p.applier.Traits; err == nil && (l.KeepsSpans() || traits.Unrepeatable() && !traits.Code) {
		return errors.New("it is so old that Sluice may have forgotten which of its counter updates and transactions were made, " +
			"and a redrive could repeat them; check its items by hand")
	}
	return err
}

func (p *pass) leave(object dlq.Abandoned, why error) {
	p.result.Batches.Left++
	p.warn("s3://%s/%s is left as it is: %s", object.Bucket, object.Key, retry.Message(why))
}

// whollyOfJob applies the filter. A batch has one mark, so it is redriven whole or not at all.
func (p *pass) whollyOfJob(records []record.Record) bool {
	if p.Filter.Job == "" {
		return true
	}
	for _, r := range records {
		for _, d := range p.applier.Transform.Split(r).Documents {
			if p.applier.Transform.Plan(d).Job != p.Filter.Job {
				return false
			}
		}
	}
	return true
}

// whollyInPeriod applies the filter's period. It warns of a batch that is partly in it, whose chosen records are left with the rest.
func (p *pass) whollyInPeriod(object dlq.Abandoned, records []record.Record) bool {
	inside := 0
	for _, r := range records {
		if p.Filter.hasArrivalOf(r.Position) {
			inside++
		}
	}
	if inside > 0 && inside < len(records) && p.whollyOfJob(records) {
		byArrival := func(a, b record.Record) int { return a.Position.Arrival.Compare(b.Position.Arrival) }
		since := slices.MinFunc(records, byArrival).Position.Arrival.UTC().Truncate(time.Second)
		until := slices.MaxFunc(records, byArrival).Position.Arrival.UTC().Truncate(time.Second).Add(time.Second)
		p.warn("s3://%s/%s is left, because a batch is redriven whole, and the range has only %d of its %d records; "+
			"--since=%s --until=%s has them all",
			object.Bucket, object.Key, inside, len(records), since.Format(time.RFC3339), until.Format(time.RFC3339))
	}
	return inside == len(records)
}

func (p *pass) redriveBatch(ctx context.Context, b batch) error {
	if p.before.UnseenLetters && (p.applier.Traits.Merges || p.applier.Traits.Transacts) {
		p.leave(b.Abandoned, errors.New("older dead letters for its items would have to go first, and part of the dead-letter queue could not "+
			"be read; redrive again in a minute"))
		return nil
	}
	records := p.read(ctx, b.Abandoned)
	if len(records) == 0 {
		return ctx.Err()
	}
	if !p.DryRun {
		err := p.noteBegun(ctx, b.name, records)
		if err == nil {
			err = p.process(ctx, b, records)
		}
		if errors.Is(err, consumer.ErrPositionsUnknown) {
			p.leave(b.Abandoned, fmt.Errorf("%w; --force redrives it, but may skip some documents of its first record, "+
				"or write them out of order", err))
			return nil
		}
		if err == nil {
			err = p.noteRedriven(ctx, b.last)
		}
		if err == nil {
			err = p.Worker.Queue.Forget(ctx, b.DataRef)
		}
		if err != nil {
			return fmt.Errorf("redriving s3://%s/%s: %w", b.Bucket, b.Key, err)
		}
	}
	p.result.Batches.Redriven++
	p.result.Batches.Records += len(records)
	return nil
}

// nameOf names a batch by its first record.
func nameOf(records []record.Record, shard *ledger.Ledger) string {
	name := []byte(records[0].Position.ID())
	// If the batch is only a part of one aggregate, the next batch begins with the same sequence number. Their bytes tell them apart.
	if len(records) == 1 && (records[0].Repacked || shard.MayBeUnpacked(records[0].Position)) {
		name = append(name, records[0].Data...)
	}
	sum := sha256.Sum256(name)
	return hex.EncodeToString(sum[:8])
}

// noteBegun stores which pipeline is about to make a batch's writes.
func (p *pass) noteBegun(ctx context.Context, name string, records []record.Record) error {
	first, last := records[0].Position, records[len(records)-1].Position
	shard, err := p.Worker.Ledgers.OpenShard(ctx, first)
	if err != nil {
		return err
	}
	// The worker gives all of a batch's records the generation of the first.
	first.Generation = shard.GenerationOfAbandoned(first)
	last.Generation = first.Generation
	return shard.NoteBatchRedrive(ctx, name, p.applier.Traits.Version, first, last)
}

func (p *pass) noteRedriven(ctx context.Context, last record.Position) error {
	shard, err := p.Worker.Ledgers.OpenShard(ctx, last)
	if err != nil {
		return err
	}
	return shard.NoteRedriven(ctx, last)
}

// process runs the worker over a batch until it is settled. The batch's own mark lets each round skip what is done.
func (p *pass) process(ctx context.Context, b batch, records []record.Record) error {
	otherPipeline := b.pipeline != "" && b.pipeline != p.applier.Traits.Version
	abandoned := consumer.Abandoned{Name: b.name, OtherPipeline: otherPipeline, FailingLetters: p.before.FailingLetters, Force: p.Force}
	for {
		round, cancel := context.WithTimeout(ctx, roundTime)
		summary := p.Worker.ProcessAbandoned(round, records, abandoned)
		cancel()
		for outcome, documents := range summary.Outcomes {
			if outcome.Failed() {
				p.result.Batches.DeadLetters += documents
			}
		}
		if summary.HandedBack == 0 || len(summary.Outcomes) == 0 && !errors.Is(summary.Cause, ledger.ErrMarkMoved) {
			return summary.Cause
		}
	}
}
