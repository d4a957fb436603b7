package top

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

// Only a scan finds jobs, and a scan's cost grows with the status table. So the longer a scan takes, the longer
// the next one is put off. After a scan that had to be cut short, the next comes in 25 minutes.
const (
	longestScan, shortestRest = 5 * time.Second, 30 * time.Second
	restPerScanTime           = 300
	// followedJobs is how many of the latest jobs are read by their keys between scans.
	followedJobs = 10
)

var errLongScan = fmt.Errorf("the status table takes more than %s to scan; sluice status JOB reads one job", longestScan)

type jobs struct {
	status *jobstatus.Table

	known    []jobstatus.Status
	scanErr  error
	nextScan time.Time
}

// running lists the jobs that have not ended. Those that had changed most recently at the last scan come first.
// The job of the records that name none never ends, so it is among them.
func (j *jobs) running(ctx context.Context) ([]jobstatus.Status, error) {
	scans := !time.Now().Before(j.nextScan)
	if scans {
		j.scanErr = j.scan(ctx)
	}
	if !scans || j.scanErr != nil {
		if err := j.follow(ctx); err != nil {
			return nil, fmt.Errorf("reading jobs: %w", err) // The counts that are known are out of date.
		}
	}
	j.known = slices.DeleteFunc(j.known, func(s jobstatus.Status) bool { return s.State != jobstatus.Running })
	if j.scanErr != nil {
		return j.known, fmt.Errorf("finding jobs: %w", j.scanErr)
	}
	return j.known, nil
}

func (j *jobs) scan(ctx context.Context) error {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, longestScan)
	defer cancel()
	all, err := j.status.Recent(ctx)
	j.nextScan = time.Now().Add(max(shortestRest, restPerScanTime*time.Since(start)))
	switch {
	case err == nil:
		j.known = all
	case ctx.Err() != nil:
		return errLongScan
	default:
		j.nextScan = time.Now().Add(shortestRest)
	}
	return err
}

func (j *jobs) follow(ctx context.Context) error {
	for i := range j.known {
		if i >= followedJobs && j.known[i].Job != record.Unassigned {
			continue
		}
		status, err := j.status.Status(ctx, j.known[i].Job)
		if err != nil && !errors.Is(err, jobstatus.ErrNoJob) {
			return err
		}
		j.known[i] = status
	}
	return nil
}
