package stream

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// shardsAtOnce bounds the pages that are in memory.
const shardsAtOnce = 32

// Reader reads shards from some time on. Each call to Read goes on where the last one stopped.
type Reader struct {
	stream  *Stream
	since   time.Time
	cursors map[string]*cursor
}

// Reader starts at a time, or with zero at the oldest record. It may give a few records from before that time.
func (s *Stream) Reader(since time.Time) *Reader {
	return &Reader{stream: s, since: since, cursors: map[string]*cursor{}}
}

// Page is some records of one shard. It is never empty.
type Page struct {
	Records []record.Record
	// Times orders the records among those of other shards. Each is the record's arrival, unless an earlier record of its shard or
	// of an ancestor arrived later: arrival times can step back.
	Times []time.Time
}

// Take is given a shard's pages in order, and returns how many of the first records it has taken. If that is not all of
// them, the shard is read no further, and the next call to Read starts at the first of the rest.
type Take func(context.Context, Page) (taken int, _ error)

// Read reads shards side by side, each after its parents. A shard is read until it has ended, has no more records for now, or has
// passed until. So take may get records from after that time.
func (r *Reader) Read(ctx context.Context, shards []Shard, until time.Time, take Take) error {
	done := map[string]chan struct{}{}
	for _, shard := range shards {
		done[shard.Shard] = make(chan struct{})
		if r.cursors[shard.Shard] == nil {
			r.cursors[shard.Shard] = &cursor{stream: r.stream, since: r.since, last: shard.Position}
		}
	}
	reading, ctx := errgroup.WithContext(ctx)
	slots := make(retry.Slots, shardsAtOnce)
	for _, shard := range shards {
		reading.Go(func() error {
			defer close(done[shard.Shard])
			c, slot := r.cursors[shard.Shard], &retry.Slot{Of: slots}
			for _, parent := range shard.Parents {
				if done[parent] != nil {
					<-done[parent]
					c.advanceTime(r.cursors[parent].time)
				}
			}
			if slot.Take(ctx) != nil {
				return ctx.Err()
			}
			defer slot.Give()
			return c.read(ctx, until, take)
		})
	}
	return reading.Wait()
}
