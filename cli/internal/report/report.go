// Package report groups a job's failures by cause, and writes them as text, CSV or HTML.
package report

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

// Report is a job's state, and the failures that still count against it.
type Report struct {
	// Status is always the whole job's. If there is a Range, all that follows is only of the records that arrived in it.
	jobstatus.Status
	Range *Range `json:"range,omitempty"`
	// Open failures wait in the queue, and Dropped ones were discarded. Redriven ones are in no cause.
	// Lost documents were in a parcel that was written off.
	Open     int        `json:"open"`
	Dropped  int        `json:"dropped"`
	Lost     int        `json:"lost"`
	Redriven int        `json:"redriven"`
	Causes   []Cause    `json:"causes"`
	Keys     []KeyCount `json:"keys"`
	// FirstStep says what to do before any record is corrected. It is empty unless some open failures need no correction.
	FirstStep string `json:"firstStep,omitempty"`
	// Timeline has a period of PeriodSeconds for each step from the first failure to the last.
	Timeline      []Period `json:"timeline"`
	PeriodSeconds int64    `json:"periodSeconds"`
}

// Period counts the failures from one moment to the next period's.
type Period struct {
	From     time.Time      `json:"from"`
	Count    int            `json:"count"`
	ByReason map[string]int `json:"byReason"`
}

// Read makes a job's report from the status table.
func Read(ctx context.Context, table *jobstatus.Table, job string) (Report, error) {
	return ReadWithin(ctx, table, job, record.Period{})
}

// ReadWithin is like Read, but takes only the failures of records that arrived in a period.
func ReadWithin(ctx context.Context, table *jobstatus.Table, job string, arrived record.Period) (Report, error) {
	status, err := table.Status(ctx, job)
	if err != nil {
		return Report{}, err
	}
	header, err := table.Header(ctx, job)
	if err != nil {
		return Report{}, err
	}
	r, causes, moments := Report{Status: status, Range: rangeOf(arrived)}, Builder{}, map[moment]int{}
	var sound soundRecords
	for f, err := range table.Failures(ctx, job) {
		switch {
		case err != nil:
			return Report{}, err
		case r.Range != nil && !r.Range.Contains(f.Arrival()):
			if f.Resolution != jobstatus.Redriven {
				r.Range.FailedOutside += documentsOf(f)
			}
			continue
		case f.Resolution == jobstatus.Redriven:
			r.Redriven++
			continue
		case isLoss(f):
			r.Lost += f.Lost
		case f.Resolution == jobstatus.Dropped:
			r.Dropped++
		default:
			r.Open++
			sound.add(f)
		}
		causes.Add(f)
		moments[moment{f.FailedAt.Unix(), f.Reason}] += documentsOf(f)
	}
	r.Causes, r.Keys = causes.Causes(), Top(causes.keys)
	for i, c := range r.Causes {
		if c.lost { // It gets no id, as it has no dead letters to choose.
			r.Causes[i].NextStep = lostStep
			continue
		}
		r.Causes[i].ID = c.id
		if c.open {
			r.Causes[i].NextStep = nextStep(c, job, r.Range)
		}
		if header.Sheet != nil {
			r.Causes[i].NextStep = forSpreadsheets.Replace(r.Causes[i].NextStep)
		}
	}
	r.FirstStep = sound.firstStep(job, r.Range, r.Open)
	r.Timeline, r.PeriodSeconds = timeline(moments)
	return r, nil
}

type moment struct {
	second int64
	reason string
}

func timeline(moments map[moment]int) (periods []Period, width int64) {
	const mostPeriods, minute, hour = 40, 60, 3600
	if len(moments) == 0 {
		return []Period{}, 1
	}
	sorted := slices.SortedFunc(maps.Keys(moments), func(a, b moment) int { return int(a.second - b.second) })
	first, last := sorted[0].second, sorted[len(sorted)-1].second
	for _, width = range []int64{1, 2, 5, 15, 30, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, 24 * hour, 7 * 24 * hour} {
		if (last-first)/width < mostPeriods {
			break
		}
	}
	for step := first / width; step <= last/width; step++ {
		periods = append(periods, Period{From: time.Unix(step*width, 0).UTC(), ByReason: map[string]int{}})
	}
	for m, count := range moments {
		period := &periods[m.second/width-first/width]
		period.Count += count
		period.ByReason[m.reason] += count
	}
	return periods, width
}
