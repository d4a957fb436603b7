package history

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"
	"unique"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

// Snapshot is how far the worker had come at one moment.
type Snapshot struct {
	At     time.Time
	Shards []*Shard
	// Warnings name the batches in the bucket whose records are not known.
	Warnings []string

	byID     map[string]*Shard
	hasMarks bool
	store    ledger.Store
	failures *failures
}

// Shard is a shard with what the status table and the bucket say of it.
type Shard struct {
	stream.Shard
	// Ledger is nil without a status table.
	Ledger   *ledger.Ledger
	Tenures  ledger.Tenures
	Redriven []ledger.RedrivenBatch

	abandoned []record.Range
	parcels   []parcel
	// spans are what the shard had settled of the redriven batches, and refused is the last span if it had refusals.
	spans, refused []ledger.Span
}

type parcel struct {
	record.Range
	change.OpenParcel
}

// InBucket reports whether a position is in a batch that waits for its redrive.
func (s *Shard) InBucket(p record.Position) bool {
	return slices.ContainsFunc(s.abandoned, func(r record.Range) bool { return r.Covers(p) })
}

// Unfinished gives ranges behind the mark that have all the documents which are parked or in the bucket, and some others.
func (s *Shard) Unfinished() []record.Range {
	ranges := slices.Clone(s.abandoned)
	for _, p := range s.parcels {
		// A backlog can have thousands of parcels, so one range stands for all.
		if len(ranges) == len(s.abandoned) {
			ranges = append(ranges, p.Range)
		}
		all := &ranges[len(s.abandoned)]
		all.From = slices.MinFunc([]record.Position{all.From, p.From}, record.Position.CompareSequence)
		all.Through = slices.MaxFunc([]record.Position{all.Through, p.Through}, record.Position.CompareSequence)
	}
	return ranges
}

// TakeSnapshot lists the shards, and reads what the deployment has of a status table and a bucket.
//
// It reads them in the order in which a document moves on: the mark, the bucket, the parcels, and later the failures. So a
// document that moves meanwhile is found in one of them.
func TakeSnapshot(ctx context.Context, d *deployment.Deployment, from *stream.Stream) (*Snapshot, error) {
	s := &Snapshot{At: time.Now(), byID: map[string]*Shard{}}
	shards, err := from.Shards(ctx)
	for _, shard := range shards {
		s.byID[shard.Shard] = &Shard{Shard: shard}
		s.Shards = append(s.Shards, s.byID[shard.Shard])
	}
	if err != nil || d.StatusTable == "" {
		return s, err
	}
	s.store = ledger.Store{Jobs: jobstatus.New(d.DynamoDB, d.StatusTable, Patient), Target: d.Table}
	s.failures = &failures{
		jobs: s.store.Jobs, seed: maphash.MakeSeed(), known: map[uint64]unique.Handle[Outcome]{}, editedItems: map[uint64][]uint64{},
	}
	if err := s.forEachShard(ctx, s.readMark); err != nil {
		return nil, err
	}
	s.hasMarks = slices.ContainsFunc(s.Shards, func(shard *Shard) bool { return shard.Ledger.Mark() != nil || len(shard.Tenures) > 0 })
	if d.Bucket != "" {
		if err := s.readBucket(ctx, d.Queue()); err != nil {
			return nil, err
		}
	}
	if err := s.forEachShard(ctx, s.readRedriven); err != nil {
		return nil, err
	}
	return s, s.readParcels(ctx)
}

func (s *Snapshot) forEachShard(ctx context.Context, read func(context.Context, *Shard) error) error {
	const shardsAtOnce = 16
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(shardsAtOnce)
	for _, shard := range s.Shards {
		reads.Go(func() error { return read(ctx, shard) })
	}
	return reads.Wait()
}

func (s *Snapshot) readMark(ctx context.Context, shard *Shard) (err error) {
	// A debt is open only for a moment, unless its worker is stuck. Wait that moment, as its documents are unsettled until then.
	const looks, pause = 5, 100 * time.Millisecond
	for look := 1; ; look++ {
		shard.Ledger, err = s.store.OpenShard(ctx, shard.Position)
		if err != nil || !shard.Ledger.HasDebt() || look == looks || retry.Sleep(ctx, pause) != nil {
			break
		}
	}
	if err != nil {
		return err
	}
	shard.Tenures, err = shard.Ledger.Tenures(ctx)
	if err == nil {
		shard.refused, err = shard.Ledger.Refusals(ctx, shard.Position)
	}
	return err
}

func (s *Snapshot) readBucket(ctx context.Context, bucket *dlq.Queue) error {
	for object, err := range bucket.AbandonedBatches(ctx) {
		if err != nil {
			return err
		}
		document, err := bucket.Object(ctx, object.DataRef)
		if _, redriven := errors.AsType[*types.NoSuchKey](err); redriven {
			continue
		} else if err != nil {
			return err
		}
		records, err := dlq.ParseAbandoned(document)
		if err != nil {
			const warning = "the abandoned batch s3://%s/%s cannot be read, so its documents are treated as written, though they may not be: %v"
			s.Warnings = append(s.Warnings, fmt.Sprintf(warning, object.Bucket, object.Key, err))
		}
		if len(records) == 0 {
			continue
		}
		batch := record.Range{From: records[0].Position, Through: records[len(records)-1].Position}
		if shard := s.byID[batch.From.Shard]; shard != nil && shard.Stream == batch.From.Stream {
			generation := shard.Ledger.GenerationOfAbandoned(batch.From)
			batch.From.Generation, batch.Through.Generation, batch.Through.Index = generation, generation, record.MaxDocuments
			shard.abandoned = append(shard.abandoned, batch)
		}
	}
	return nil
}

func (s *Snapshot) readRedriven(ctx context.Context, shard *Shard) (err error) {
	shard.Redriven, err = shard.Ledger.RedrivenBatches(ctx)
	for _, batch := range shard.Redriven {
		spans, spansErr := shard.Ledger.Spans(ctx, batch.From, batch.Through)
		shard.spans, err = append(shard.spans, spans...), errors.Join(err, spansErr)
	}
	return err
}

func (s *Snapshot) readParcels(ctx context.Context) error {
	open, err := s.store.OpenParcels(ctx)
	for _, shard := range s.Shards {
		mark := shard.Ledger.Mark()
		for _, p := range open {
			if mark != nil && p.ShardKey == mark.ShardKey() {
				shard.parcels = append(shard.parcels, parcel{p.Range(*mark), p.Open()})
			}
		}
	}
	return err
}

// HasMarks reports whether Sluice's worker has run on the stream. If not, another program writes the table.
func (s *Snapshot) HasMarks() bool { return s.hasMarks }

// Settled reports whether the worker has passed a document, and owes no sum for it. Without marks, that is taken to be so for
// all that had arrived by the time of the snapshot.
func (s *Snapshot) Settled(p record.Position) bool {
	if !s.hasMarks {
		return !p.Arrival.After(s.At)
	}
	l := s.byID[p.Shard].Ledger
	return l.Covers(p) && !l.OwesUpdatesAt(p)
}

// End is a time by which all that is settled had arrived, even if this machine's clock is behind.
func (s *Snapshot) End() time.Time {
	end := s.At
	for _, shard := range s.Shards {
		if s.hasMarks && shard.Ledger.Mark() != nil && shard.Ledger.Mark().Arrival.After(end) {
			end = shard.Ledger.Mark().Arrival
		}
	}
	return end
}

// Descends reports whether a shard is another, or came from that one by splits and merges.
func (s *Snapshot) Descends(shard, from string) bool {
	// A shard's number is higher than those of its parents, so the search can stop at a lower one.
	if shard <= from || s.byID[shard] == nil {
		return shard == from
	}
	return slices.ContainsFunc(s.byID[shard].Parents, func(parent string) bool { return s.Descends(parent, from) })
}
