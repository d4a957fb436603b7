package jobstatus

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// stallAfter is longer than a batch takes under the template's timeout.
const stallAfter = time.Minute

// StalledFor is how long a running job has not moved, or zero if it is moving or has ended.
func (s Status) StalledFor() time.Duration {
	if idle := time.Since(s.UpdatedAt); s.State == Running && !s.UpdatedAt.IsZero() && idle >= stallAfter {
		return idle.Round(time.Second)
	}
	return 0
}

// Wait follows a job, which need not exist yet, until it ends or ctx does. It returns the last status seen.
func (t *Table) Wait(ctx context.Context, job string, seen func(Status)) (Status, error) {
	const firstPause, longestPause = 100 * time.Millisecond, time.Second
	last := Status{Job: job, State: Running}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		status, err := t.Status(ctx, job)
		switch {
		case err == nil:
			last = status
		case ctx.Err() == nil && !errors.Is(err, ErrNoJob) && !errors.Is(err, retry.ErrOutOfTime):
			return last, err
		}
		seen(last)
		if last.State != Running {
			return last, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
}
