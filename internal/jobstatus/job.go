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
	Job   string `json:"job"`
	State State  `json:"state"`
	Total *int64 `json:"total"`
	// Processed is Succeeded, Failed and UnderWay together.
	Processed int64     `json:"processed"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
	UpdatedAt time.Time `json:"updatedAt"`
	// Skipped breaks down the part of Succeeded that was not written whole.
	Skipped Skips `json:"skipped"`
	// UnderWay estimates the work that is done on documents that are not counted yet. It is zero once the job has ended.
	UnderWay int64 `json:"underWay,omitzero"`
}

// ErrNoJob means that the table has nothing about a job.
var ErrNoJob = errors.New("no such job")

// Status reads one job: with one Query, unless its counts have spilled.
func (t *Table) Status(ctx context.Context, job string) (Status, error) {
	if err := record.CheckJob(job); err != nil {
		return Status{Job: job}, err
	}
	sum := newJobSum(job)
	for stored, err := range t.itemsOf(ctx, job) {
		if err != nil {
			return Status{Job: job}, err
		}
		sum.add(stored)
	}
	if sum.empty() {
		return Status{Job: job}, fmt.Errorf("%w: %q is not in status table %s", ErrNoJob, job, t.Name)
	}
	return sum.status(), nil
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
	jobs := map[string]*jobSum{}
	for stored, err := range t.Scan(ctx, jobPrefix) {
		if err != nil {
			return nil, err
		}
		job := jobOfItem(stored)
		if jobs[job] == nil {
			jobs[job] = newJobSum(job)
		}
		jobs[job].add(stored)
	}
	recent := make([]Status, 0, len(jobs))
	for _, sum := range jobs {
		recent = append(recent, sum.status())
	}
	slices.SortFunc(recent, func(a, b Status) int { return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(a.Job, b.Job)) })
	return recent, nil
}
