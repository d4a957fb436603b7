package top

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// If the mark moved within justMoved, the age of its record is taken as the lag. That leaves the shard's
	// read quota to a worker that is busy.
	justMoved   = 5 * time.Second
	behindAfter = time.Minute
	// stuckAfter is twice the function's timeout in the template.
	stuckAfter = 2 * time.Minute
	// rateLasts is how long a mark's rate describes the present. A mark keeps its last rate for ever.
	rateLasts = 10 * time.Second
	// paceLasts is how long a key counts as throttled. A mark keeps a pace for longer, so that a cold worker can start from it.
	paceLasts = 10 * time.Second
)

// follower keeps track of one shard.
type follower struct {
	stream *stream
	bucket *bucket
	id     string
	// exact reads the stream even if the mark has just moved, to learn whether any record waits at all.
	exact bool

	mark   string    // the id of the last mark that was read
	seenAt time.Time // when that mark was first read
	search *search   // from that mark
	// stood is how long the worker has been busy without moving that mark. batchTime is how long it took to move the mark before.
	stood, batchTime time.Duration
	// abandonedKey names the last object that was read from the bucket, and abandonedThrough is its last record.
	abandonedKey     string
	abandonedThrough *record.Position
	// counters is what was read of the slow debt that the mark countersMark has.
	counters     *SlowCounters
	countersMark string
	finished     bool
}

// reading is one look at a shard.
type reading struct {
	Shard
	// stored is what the status table says of the shard, less what is out of date.
	stored ledger.ShardView
	// finished says that the shard is closed, and all of it is written.
	finished bool
	err      error
}

func (f *follower) read(ctx context.Context, store ledger.Store) (r reading) {
	r.ID, r.State, r.finished = f.id, Unknown, f.finished
	if r.finished {
		return r
	}
	r.stored, r.err = store.View(ctx, record.Position{Stream: f.stream.arn, Shard: f.id})
	if r.err != nil {
		r.stored, r.RateUnknown, r.ParkedUnknown = ledger.ShardView{}, true, true
		return r
	}
	f.passAbandoned(ctx, &r.stored)
	r.Lag, r.err = f.lag(ctx, r.stored)
	if f.nothingWaits(r.stored) { // A batch that ended in dead letters leaves its outage in the mark, though nothing waits for it now.
		r.stored.Outages = slices.DeleteFunc(r.stored.Outages, func(o retry.Outage) bool { return o.HoldEnded })
	}
	r.State, r.MovedAt = f.state(r), r.stored.At
	r.SlowCounters = f.slowCounters(ctx, store, r.stored)
	for _, backlog := range r.stored.Backlogs {
		r.Parked += backlog.Documents
	}
	f.setRate(&r)
	f.finished = f.search.outcome == ended && r.State == Idle && r.Parked == 0
	r.finished = f.finished
	return r
}

// passAbandoned moves the view past a batch that Lambda has abandoned since the mark moved. Those records wait in the bucket.
// If they were taken to wait in the stream, a shard that gets no more records would look stuck for ever.
func (f *follower) passAbandoned(ctx context.Context, stored *ledger.ShardView) {
	object, exists := f.bucket.latest[f.id]
	if exists && object.Key != f.abandonedKey && !object.At.Before(stored.At.Truncate(time.Second)) {
		// Ignore the error: the shard then shows the batch's records as waiting, and the next reading tries again.
		if last, err := f.bucket.lastRecord(ctx, object, f.stream.arn); err == nil {
			f.abandonedKey, f.abandonedThrough = object.Key, last
		}
	}
	if f.abandonedThrough != nil && !f.abandonedThrough.Arrival.Before(f.stream.oldest) {
		stored.PassOver(*f.abandonedThrough)
	}
}

// setRate gives the reading the mark's rate, and keeps the mark's hot keys, unless they are out of date.
func (f *follower) setRate(r *reading) {
	still := time.Since(r.stored.At)
	working := r.State == Busy || r.State == Behind || r.State == Unknown
	if working && r.Lag != nil {
		f.stood = min(still, r.Lag.duration(), behindAfter)
	}
	r.stored.HotKeys = slices.DeleteFunc(r.stored.HotKeys, func(hot ledger.HotKey) bool {
		return r.stored.At.Sub(hot.ThrottledAt) > paceLasts
	})
	switch {
	// A shard whose batches each take 50 s is not at rest between two of them.
	case working && still <= max(rateLasts, f.batchTime*3/2):
		r.Rate = math.Round(r.stored.Rate*10) / 10
	// Records have waited for a while. The worker may be writing them or may not be invoked, and only its next commit will tell.
	case working && (r.Lag == nil || r.Lag.duration() > rateLasts):
		r.RateUnknown = true
		if still > stuckAfter {
			r.stored.HotKeys = nil
		}
	default:
		r.stored.HotKeys = nil
	}
}

func (f *follower) lag(ctx context.Context, stored ledger.ShardView) (*Seconds, error) {
	mark := ""
	if stored.Mark != nil {
		mark = stored.Mark.ID()
	}
	if f.search == nil || mark != f.mark {
		f.mark, f.seenAt, f.search = mark, time.Now(), f.stream.search(f.id, stored.Mark)
		f.batchTime, f.stood = f.stood, 0
	}
	if !stored.OldestOwed.IsZero() { // Any record that waits in the stream is younger.
		return new(secondsOf(time.Since(stored.OldestOwed))), nil
	}
	if stored.Mark != nil && time.Since(stored.At) < justMoved && !f.exact {
		return new(secondsOf(time.Since(stored.Mark.Arrival))), nil
	}
	switch err := f.search.advance(ctx); f.search.outcome {
	case searching:
		return nil, err
	case found:
		return new(secondsOf(time.Since(f.search.arrival))), nil
	default:
		return new(Seconds(0)), nil
	}
}

func (f *follower) nothingWaits(stored ledger.ShardView) bool {
	return stored.OldestOwed.IsZero() && f.search.nothingWaits()
}

func (f *follower) state(r reading) State {
	// A mark of format 1 does not say when it moved.
	still := time.Since(cmp.Or(r.stored.At, f.seenAt))
	lag, some := f.search.recentWait()
	if r.Lag != nil {
		lag, some = r.Lag.duration(), true
	}
	switch {
	case len(r.stored.Outages) > 0:
		return Waiting
	case r.err != nil:
		return Unknown
	case f.nothingWaits(r.stored):
		return Idle
	case !some || r.Lag == nil && lag < stuckAfter: // An older record may wait too.
		return Unknown
	case lag < behindAfter:
		return Busy
	case r.stored.Mark == nil:
		return Unread
	case min(still, lag) >= stuckAfter:
		return Stuck
	default:
		return Behind
	}
}
