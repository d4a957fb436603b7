package dlq

import (
	"context"
	"maps"
	"time"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
)

// This file finds out whether a reader has every letter. An empty poll does not show that, because a message may be hidden or
// just not delivered, and nor does a depth that may be a minute late. There are two kinds of evidence:
//
//   - The status table is exact. A letter is sent before its failure is stored, and deleted after that is closed. So a reader
//     that has the letter of every open failure has every letter that a redrive would apply.
//   - The depth is true once the reader has had the same messages for a minute. That is slow, so it decides only where the
//     status table cannot: if that cannot be read, or has open failures whose letters were purged or have expired.

const (
	// longestPoll is the wait of a poll for letters that shorter ones did not bring.
	longestPoll = 8 * time.Second
	// longestSearch and mostComparisons end the search in a queue that keeps filling.
	longestSearch   = 3 * time.Minute
	mostComparisons = 3
)

// search is the state of one call to FindUnseen.
type search struct {
	*Received
	deadline time.Time
	// lacking has the open failures whose letters were not received. It is nil if the status table did not say.
	lacking map[string]time.Time
	waited  bool
}

// FindUnseen receives the letters that ReceiveAll has missed, and sets Unseen to the number that it cannot get.
// beforeComparing, if set, is called each time before the letters are compared with the status table.
func (r *Received) FindUnseen(ctx context.Context, beforeComparing func() error) error {
	s := &search{Received: r, deadline: time.Now().Add(longestSearch)}
	for comparisons := 1; ; comparisons++ {
		if beforeComparing != nil {
			if err := beforeComparing(); err != nil {
				return err
			}
		}
		s.compare(ctx)
		r.Unseen = len(s.lacking)
		if s.lacking != nil && (r.Unseen == 0 || comparisons == mostComparisons) {
			return nil
		}
		before := len(r.receipts)
		// A letter that comes now may be newer than the comparison, and may follow one that is still unseen. So compare again.
		if err := s.pollForLacking(ctx); err != nil || s.lacking == nil || len(r.receipts) == before {
			return err
		}
	}
}

// compare sets lacking. It reads a large status table for no longer than the depth takes to become true.
func (s *search) compare(ctx context.Context) {
	s.lacking = nil
	if s.queue.Jobs == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, depthDelay)
	defer cancel()
	// Ignore the error: the depth decides instead, so an export needs no access to the status table.
	s.lacking, _ = openFailures(ctx, s.queue.Jobs)
	s.forgetReceived()
}

func (s *search) forgetReceived() {
	maps.DeleteFunc(s.lacking, func(id string, _ time.Time) bool { return s.Letters[id] != nil })
}

// openFailures gives the time of each failure that waits for a redrive, by id.
func openFailures(ctx context.Context, table *jobstatus.Table) (map[string]time.Time, error) {
	jobs, err := table.Recent(ctx)
	if err != nil {
		return nil, err
	}
	failedAt := map[string]time.Time{}
	for _, job := range jobs {
		if job.Failed == 0 {
			continue
		}
		for failure, err := range table.Failures(ctx, job.Job) {
			if err != nil {
				return nil, err
			}
			if failure.Resolution == jobstatus.Open {
				failedAt[failure.ID] = failure.FailedAt
			}
		}
	}
	return failedAt, nil
}

// pollForLacking receives until no letter is lacking, or until waiting is of no more use. It sets Unseen.
func (s *search) pollForLacking(ctx context.Context) error {
	for poll := 2 * time.Second; ; poll = min(2*poll, longestPoll) {
		polledAt := time.Now()
		if err := s.gather(ctx, poll); err != nil {
			return err
		}
		s.forgetReceived()
		if over, err := s.judge(ctx, polledAt); over || err != nil {
			return err
		}
		if !s.waited && s.queue.Waiting != nil {
			s.queue.Waiting("dead letters that SQS has not shown yet, which takes about a minute")
		}
		s.waited = true
		// An empty poll may come back early, and must not be repeated in a tight loop.
		if err := retry.Sleep(ctx, poll-time.Since(polledAt)); err != nil {
			return err
		}
	}
}

// judge sets Unseen after a poll, and reports whether the search is over.
func (s *search) judge(ctx context.Context, polledAt time.Time) (over bool, err error) {
	compared := s.lacking != nil
	s.Unseen = len(s.lacking)
	if compared && s.Unseen == 0 {
		return true, nil
	}
	visible, hidden, err := s.queue.Depth(ctx)
	if err != nil {
		return true, err
	}
	others := max(visible+hidden-len(s.receipts), 0)
	lostHaveShown := polledAt.Sub(s.lastLostReply) >= HiddenFor
	if polledAt.Sub(s.lastFresh) >= depthDelay && lostHaveShown {
		if !compared || others < s.Unseen {
			s.Unseen = others
		}
		return true, nil
	}
	if !compared {
		s.Unseen = max(others, 1) // With neither kind of evidence, nobody may be told that none is left.
	}
	// A depth that shows just the lacking letters as hidden means that another reader has them, and may keep them for long.
	withAnotherReader := compared && lostHaveShown && visible == 0 && others == s.Unseen
	return withAnotherReader || len(s.receipts) >= MaxReceived || polledAt.After(s.deadline), nil
}
