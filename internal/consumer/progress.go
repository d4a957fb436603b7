package consumer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
)

const (
	// firstProgressAfter is how long a delivery runs before it stores any progress beside its commits. A quicker one pays nothing.
	firstProgressAfter = time.Second
	progressEvery      = time.Second
	// mostJobsInProgress bounds the calls for a window that has many jobs. Those that have moved least wait for the next time.
	mostJobsInProgress = 16
)

// applyWithProgress makes a round, and keeps its jobs' progress moving meanwhile.
func (d *delivery) applyWithProgress(ctx context.Context, tasks []apply.Task, round apply.Round) apply.Report {
	if d.origin.Kind == change.FromBucket { // The shard may have counted these documents already.
		return d.applier.Apply(ctx, tasks, round)
	}
	round.Headway = apply.NewHeadway(tasks)
	p := progress{store: d.ledger.Progress(), headway: round.Headway, shown: map[string]shownProgress{}}
	running, end := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for running.Err() == nil {
			select {
			case <-running.Done():
			case <-time.After(time.Until(d.progressDue)):
				d.progressDue = time.Now().Add(progressEvery)
				p.show(ctx)
			}
		}
	})
	// Let a note that is under way finish. Otherwise it could conflict with the commit, and short rounds would never store one.
	defer showing.Wait()
	defer end()
	return d.applier.Apply(ctx, tasks, round)
}

// progress is what one round has shown of its jobs.
type progress struct {
	store   ledger.Progress
	headway apply.Headway
	shown   map[string]shownProgress
}

// shownProgress is the number of a job's uncounted documents that are shown as processed, with what that was worked out from.
type shownProgress struct {
	documents int
	from      apply.JobHeadway
}

// next is what to show now.
func (s shownProgress) next(now apply.JobHeadway) shownProgress {
	if now == s.from {
		return s
	}
	// A document that has had its call counts as three quarters. If it counted whole, progress would stand still during the writes.
	documents := now.Finished + now.Called*3/4
	// A few slow documents must move it too. But one is always left out: whoever waits for the number that was sent must
	// not see it before the last commit.
	return shownProgress{documents: min(max(documents, s.documents+1), now.Finished+now.Called, now.Documents-1), from: now}
}

// show stores the progress of the jobs that have moved.
func (p progress) show(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, progressEvery)
	defer stop()
	moved := map[string]shownProgress{}
	for job, now := range p.headway.ByJob() {
		if next := p.shown[job].next(now); next.documents > p.shown[job].documents {
			moved[job] = next
		}
	}
	gain := func(job string) int { return moved[job].documents - p.shown[job].documents }
	jobs := slices.SortedFunc(maps.Keys(moved), func(a, b string) int { return cmp.Compare(gain(b), gain(a)) })
	jobs = jobs[:min(len(jobs), mostJobsInProgress)]
	errs := make([]error, len(jobs))
	var storing sync.WaitGroup
	for i, job := range jobs {
		storing.Go(func() { errs[i] = p.store.Note(ctx, job, moved[job].documents) })
	}
	storing.Wait()
	for i, job := range jobs {
		if errs[i] == nil { // A note that failed is only tried again. If the status table is down, the commit says so.
			p.shown[job] = moved[job]
		}
	}
}
