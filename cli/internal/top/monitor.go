package top

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

const (
	shardsAtOnce = 64
	// longestRead keeps the screen moving when a service hangs. What is not read by then is unknown.
	longestRead = 30 * time.Second
)

// Monitor reads a deployment again and again. It keeps what it has learnt, so that later reads need fewer calls.
type Monitor struct {
	deployment *deployment.Deployment
	store      ledger.Store
	queue      *dlq.Queue
	bucket     *bucket
	stream     *stream
	jobs       *jobs
	pause      pause
	shards     map[string]*follower
	// nextExpiredRead is when to look for the parcels of shards that are no longer listed.
	nextExpiredRead time.Time
}

// NewMonitor fails if the stream cannot be read. Whatever fails later is a problem in a snapshot.
func NewMonitor(ctx context.Context, d *deployment.Deployment) (*Monitor, error) {
	status := jobstatus.New(d.DynamoDB, d.StatusTable, brief())
	queue := &dlq.Queue{SQS: d.SQS, S3: d.S3, URL: d.QueueURL, Bucket: d.Bucket, Retry: brief()}
	m := &Monitor{
		deployment: d, store: ledger.Store{Jobs: status, Target: d.Table}, queue: queue, bucket: &bucket{queue: queue},
		jobs: &jobs{status: status}, shards: map[string]*follower{},
		stream: &stream{client: kinesis.NewFromConfig(d.AWS), name: d.Stream},
	}
	return m, m.stream.refresh(ctx)
}

// brief is a retry policy that gives up soon, because the next refresh tries again anyway.
func brief() retry.Policy {
	policy := retry.ForAWS()
	policy.Attempts, policy.Hold = 3, 0
	return policy
}

func fetch[In, Out, Options any](
	ctx context.Context,
	call func(context.Context, *In, ...func(*Options)) (*Out, error),
	in *In,
) (*Out, error) {
	return retry.Fetch(ctx, brief(), func(ctx context.Context) (*Out, error) { return call(ctx, in) })
}

// Read takes a snapshot. Calls must not overlap.
func (m *Monitor) Read(ctx context.Context) Snapshot {
	ctx, cancel := context.WithTimeout(ctx, longestRead)
	defer cancel()
	s := Snapshot{Stream: m.deployment.Stream, Table: m.deployment.Table}
	var queueErr, jobsErr error
	var others sync.WaitGroup
	others.Go(func() { s.DeadLetters, queueErr = m.deadLetters(ctx) })
	var running []jobstatus.Status
	others.Go(func() { running, jobsErr = m.jobs.running(ctx) })
	others.Go(func() { s.Paused = m.pause.read(ctx, m.deployment) })
	m.bucket.refresh(ctx)
	s.Abandoned = m.bucket.Abandoned
	streamErr := m.stream.refresh(ctx)
	readings, shardsErr := m.readShards(ctx, false)
	if m.findChildren(ctx) {
		readings, shardsErr = m.readShards(ctx, false)
	}
	parked, parkedErr := m.readParked(ctx, readings)
	others.Wait()
	if slices.Contains(s.Paused, mappings.Stream) {
		markPaused(readings)
	}
	s.gather(readings, parked)
	s.setJobs(running)
	for _, err := range []error{streamErr, shardsErr, parkedErr, queueErr, jobsErr} {
		if err != nil {
			s.Problems = append(s.Problems, retry.Message(err))
		}
	}
	s.At = time.Now().UTC().Truncate(time.Millisecond)
	// A script expects an empty list in the JSON, not null.
	s.Shards, s.HotKeys, s.Outages = listed(s.Shards), listed(s.HotKeys), listed(s.Outages)
	s.Jobs, s.Problems = listed(s.Jobs), listed(s.Problems)
	return s
}

func listed[T any](list []T) []T { return append([]T{}, list...) }

func (m *Monitor) readShards(ctx context.Context, exact bool) ([]reading, error) {
	readings, present := make([]reading, len(m.stream.shards)), map[string]*follower{}
	var group errgroup.Group
	group.SetLimit(shardsAtOnce)
	for i, id := range m.stream.shards {
		f := cmp.Or(m.shards[id], &follower{stream: m.stream, bucket: m.bucket, id: id})
		present[id], f.exact = f, exact
		group.Go(func() error {
			readings[i] = f.read(ctx, m.store)
			return readings[i].err
		})
	}
	err := group.Wait()
	m.shards = present
	if err != nil {
		failed := slices.DeleteFunc(slices.Clone(readings), func(r reading) bool { return r.err == nil })
		err = fmt.Errorf("%s: %w", terminal.Some(len(failed), "shard"), err)
	}
	return slices.DeleteFunc(readings, func(r reading) bool { return r.finished }), err
}

// findChildren lists the shards again if one has just been read to its end, and reports whether there are new ones. Otherwise a
// parent would leave the screen up to listEvery before its children came, and their documents would be missing from the sum.
func (m *Monitor) findChildren(ctx context.Context) bool {
	for _, f := range m.shards {
		if f.search != nil && f.search.outcome == ended && f.search.readAt.After(m.stream.listedAt) {
			m.stream.listedAt = time.Time{}
			_ = m.stream.refresh(ctx) // Ignore the error: the next reading tries again, and reports it.
			return slices.ContainsFunc(m.stream.shards, func(id string) bool { return m.shards[id] == nil })
		}
	}
	return false
}

// deadLetters returns the queue's depth. It includes the letters that a running command has received and so hidden.
func (m *Monitor) deadLetters(ctx context.Context) (*int, error) {
	visible, hidden, err := m.queue.Depth(ctx)
	if err != nil {
		return nil, err
	}
	return new(visible + hidden), nil
}

// readParked reads the parcels of expired shards, and how fast parked documents are written. While there are no such parcels,
// it looks for them only every listEvery.
func (m *Monitor) readParked(ctx context.Context, readings []reading) (p parked, err error) {
	if !time.Now().Before(m.nextExpiredRead) {
		known := map[string]bool{}
		for _, id := range m.stream.shards {
			known[record.Position{Stream: m.stream.arn, Shard: id}.ShardKey()] = true
		}
		p.ofExpiredShards, err = m.store.Backlogs(ctx, func(shardKey string) bool { return !known[shardKey] })
		if err != nil {
			return p, fmt.Errorf("counting parked documents: %w", err)
		}
		if len(p.ofExpiredShards) == 0 {
			m.nextExpiredRead = time.Now().Add(listEvery)
		}
	}
	if len(p.backlogs(readings)) == 0 && !slices.ContainsFunc(readings, func(r reading) bool { return len(r.stored.HotKeys) > 0 }) {
		return p, nil
	}
	drained, err := m.store.Drained(ctx)
	if err != nil {
		return p, fmt.Errorf("finding how fast parked documents are written: %w", err)
	}
	p.drained = &drained
	return p, nil
}
