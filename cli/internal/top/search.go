package top

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	kinesisstream "github.com/sluice/sluice/internal/stream"
)

const (
	// A shard serves five reads a second, to all its readers together.
	readPause, readsAtATime = time.Second, 5
	// iteratorLife is within Kinesis's five minutes.
	iteratorLife = 4 * time.Minute
	// If a search takes long, the records of the last recentTime are looked for first.
	recentTime = 5 * time.Minute
	// clockMargin allows for arrival times that step back, and for this machine's clock.
	clockMargin = time.Minute
	// atTip allows for Kinesis, which may put a reader of an idle shard slightly behind.
	atTip = time.Second
)

// search looks for the first record of a shard that a mark does not cover. It goes on where it stopped.
//
// Kinesis gives empty pages for the quiet stretches of a shard, so a search across hours can take hundreds of reads. Until it
// ends, a second walk watches the last few minutes. That tells an idle shard from one whose records are not being written.
type search struct {
	stream *stream
	shard  string
	// from is the mark, or nil for the shard's start.
	from *record.Position

	walk
	// recent is nil unless the search has been left open.
	recent *walk
	readAt time.Time
}

// walk reads a shard page by page.
type walk struct {
	outcome outcome
	arrival time.Time // of the record that was found
	// clearUntil says that no record from before this time waits. It is zero if the walk must begin at the mark.
	clearUntil time.Time
	iterator   *string
	issuedAt   time.Time
}

type outcome int

const (
	searching outcome = iota
	found
	caughtUp
	// ended is caught up for good: the shard is closed.
	ended
)

func (s *stream) search(shard string, mark *record.Position) *search {
	if mark != nil && mark.Arrival.Before(s.oldest) {
		mark = nil // The mark's record has expired, or was in an earlier stream of this name.
	}
	return &search{stream: s, shard: shard, from: mark}
}

// nothingWaits reports whether no record waits, as far as the search has come.
func (s *search) nothingWaits() bool {
	w := &s.walk
	if w.outcome == searching && s.recent != nil {
		w = s.recent
	}
	return w.outcome == caughtUp || w.outcome == ended
}

// recentWait is the age of a recent record that waits. The lag is at least that.
func (s *search) recentWait() (_ time.Duration, some bool) {
	if s.recent == nil || s.recent.outcome != found {
		return 0, false
	}
	return time.Since(s.recent.arrival), true
}

// advance may leave the search open.
func (s *search) advance(ctx context.Context) error {
	if err := s.goOn(ctx, &s.walk); err != nil || s.outcome != searching {
		s.recent = nil
		return err
	}
	if s.recent == nil {
		s.recent = &walk{clearUntil: time.Now().Add(-recentTime)}
	}
	return s.goOn(ctx, s.recent)
}

func (s *search) goOn(ctx context.Context, w *walk) error {
	if w.outcome == caughtUp {
		w.outcome = searching
	}
	for reads := 0; w.outcome == searching && reads < readsAtATime; reads++ {
		if err := retry.Sleep(ctx, time.Until(s.readAt.Add(readPause))); err != nil {
			return err
		}
		if err := s.readPage(ctx, w); err != nil {
			return fmt.Errorf("reading stream %s: %w", s.stream.name, err)
		}
	}
	return nil
}

// seek gives a walk a new iterator. It does not go back over the quiet stretch that the walk has crossed.
func (s *search) seek(ctx context.Context, w *walk) error {
	name, arn := kinesisstream.Address(s.stream.name)
	request := &kinesis.GetShardIteratorInput{StreamName: name, StreamARN: arn, ShardId: &s.shard}
	switch {
	case !w.clearUntil.IsZero() && (s.from == nil || w.clearUntil.After(s.from.Arrival.Add(clockMargin))):
		request.ShardIteratorType, request.Timestamp = types.ShardIteratorTypeAtTimestamp, &w.clearUntil
	case s.from != nil:
		request.ShardIteratorType, request.StartingSequenceNumber = types.ShardIteratorTypeAtSequenceNumber, &s.from.Sequence
	default:
		request.ShardIteratorType = types.ShardIteratorTypeTrimHorizon
	}
	out, err := fetch(ctx, s.stream.client.GetShardIterator, request)
	if err == nil {
		w.iterator, w.issuedAt = out.ShardIterator, time.Now()
	}
	return err
}

func (s *search) readPage(ctx context.Context, w *walk) error {
	if w.iterator == nil || time.Since(w.issuedAt) > iteratorLife {
		if err := s.seek(ctx, w); err != nil {
			return err
		}
	}
	// Ask for two records: the mark's own and the next. Make one attempt, because a throttle means that the worker
	// needs the quota.
	_, arn := kinesisstream.Address(s.stream.name)
	page, err := retry.Fetch(ctx, brief().Once(), func(ctx context.Context) (*kinesis.GetRecordsOutput, error) {
		return s.stream.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: w.iterator, StreamARN: arn, Limit: aws.Int32(2)})
	})
	s.readAt = time.Now()
	if _, throttled := errors.AsType[*types.ProvisionedThroughputExceededException](err); err != nil && !throttled {
		w.iterator = nil
	}
	if err != nil {
		return err
	}
	for _, r := range page.Records {
		if !s.covers(r) {
			w.outcome, w.arrival = found, aws.ToTime(r.ApproximateArrivalTimestamp)
			return nil
		}
	}
	behind := time.Duration(aws.ToInt64(page.MillisBehindLatest)) * time.Millisecond
	w.iterator, w.issuedAt = page.NextShardIterator, s.readAt
	switch {
	case aws.ToString(w.iterator) == "":
		w.outcome = ended
	case behind == 0 || behind < atTip && len(page.Records) == 0:
		w.outcome, w.clearUntil = caughtUp, s.readAt.Add(-clockMargin)
	}
	return nil
}

// covers reports whether the mark has passed all of r. It opens an aggregate, because a mark can stand inside one.
// It cannot see documents that only the pipeline would split out of a record.
func (s *search) covers(r types.Record) bool {
	if s.from == nil || aws.ToString(r.SequenceNumber) != s.from.Sequence {
		return false
	}
	return s.from.Index+1 >= len(record.SplitRaw(record.Record{Data: r.Data}).Documents)
}
