package jobstatus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// State is how far a job has come.
type State string

// The states. A job is running until its total is declared and reached.
const (
	Running               State = "running"
	Completed             State = "completed"
	CompletedWithFailures State = "completed_with_failures"
)

// Status is a job's counts over all shards.
type Status struct {
	Job       string    `json:"job"`
	State     State     `json:"state"`
	Total     *int64    `json:"total"`
	Processed int64     `json:"processed"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
	UpdatedAt time.Time `json:"updatedAt"`
	// Skipped breaks down the part of Succeeded that was not written whole.
	Skipped Skips `json:"skipped"`
}

// ErrNoJob means that the table has nothing about a job.
var ErrNoJob = errors.New("no such job")

func (s *Status) add(stored item.Item) {
	if total, declared := stored["total"]; declared {
		s.Total = aws.Int64(statustable.Integer(total))
	}
	s.Succeeded += statustable.Integer(stored["succeeded"])
	s.Failed += statustable.Integer(stored["failed"])
	for why, attribute := range skipAttributes {
		*s.Skipped.of(why) += statustable.Integer(stored[attribute])
	}
	s.Processed = s.Succeeded + s.Failed
	if at := statustable.Instant(item.Text(stored["updatedAt"])); at.After(s.UpdatedAt) {
		s.UpdatedAt = at
	}
	switch {
	case s.Total == nil || s.Processed < *s.Total:
		s.State = Running
	case s.Failed > 0:
		s.State = CompletedWithFailures
	default:
		s.State = Completed
	}
}

// Status reads one job: with one Query, unless its counts have spilled.
func (t *Table) Status(ctx context.Context, job string) (Status, error) {
	status := Status{Job: job}
	if err := record.CheckJob(job); err != nil {
		return status, err
	}
	for stored, err := range t.itemsOf(ctx, job) {
		if err != nil {
			return status, err
		}
		status.add(stored)
	}
	if status.State == "" {
		return status, fmt.Errorf("%w: %q is not in status table %s", ErrNoJob, job, t.Name)
	}
	return status, nil
}

// itemsOf gives a job's header and all its counts.
func (t *Table) itemsOf(ctx context.Context, job string) iter.Seq2[item.Item, error] {
	return func(yield func(item.Item, error) bool) {
		for partitions := []string{jobPrefix + job}; len(partitions) > 0; partitions = partitions[1:] {
			for stored, err := range t.Query(ctx, partitions[0]) {
				if err == nil && jobOfItem(stored) != job {
					continue
				}
				if !yield(stored, err) || err != nil {
					return
				}
				for n := range statustable.Integer(stored["spills"]) {
					partitions = append(partitions, spillPartition(job, n))
				}
			}
		}
	}
}

// JobOf gives the job whose header or counts have a key, and false for any other item.
func JobOf(pk, sk string) (string, bool) {
	job, ok := strings.CutPrefix(pk, jobPrefix)
	// A job's id can be any text, so only the sort key tells a spill from a job that is named like one.
	if end := strings.LastIndex(job, spillInfix); end >= 0 && strings.HasPrefix(sk, spillPrefix) {
		job = job[:end]
	}
	return job, ok && record.CheckJob(job) == nil
}

func jobOfItem(stored item.Item) string {
	job, _ := JobOf(item.Text(stored["pk"]), item.Text(stored["sk"]))
	return job
}

// Recent lists every job, from the one that changed last. It scans the table, which has no index.
func (t *Table) Recent(ctx context.Context) ([]Status, error) {
	jobs := map[string]*Status{}
	for stored, err := range t.Scan(ctx, jobPrefix) {
		if err != nil {
			return nil, err
		}
		job := jobOfItem(stored)
		if jobs[job] == nil {
			jobs[job] = &Status{Job: job}
		}
		jobs[job].add(stored)
	}
	recent := make([]Status, 0, len(jobs))
	for _, status := range jobs {
		recent = append(recent, *status)
	}
	slices.SortFunc(recent, func(a, b Status) int { return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(a.Job, b.Job)) })
	return recent, nil
}
