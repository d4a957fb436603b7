package report

import (
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/record"
)

// Range is the arrival times that a report's failures are limited to.
type Range struct {
	record.Period
	// FailedOutside is the number of documents that count as the job's failures, and that the report leaves out.
	FailedOutside int `json:"failedOutside"`
}

// rangeOf is nil for all of time. Arrivals are whole milliseconds, so rounding the ends up chooses the same records,
// and keeps the nanoseconds of --since 90m out of the report.
func rangeOf(period record.Period) *Range {
	if period.IsZero() {
		return nil
	}
	roundUp := func(t time.Time) time.Time { return t.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC() }
	return &Range{Period: record.Period{Since: roundUp(period.Since), Until: roundUp(period.Until)}}
}

// flags give a command the same range. They have times and not durations, which would mean other records by the time it is run.
func (r *Range) flags() string {
	if r == nil {
		return ""
	}
	return " " + r.ends("--since=", "--until=", " ", time.RFC3339Nano)
}

// describeRange says which of a report's counts the range applies to. It follows the job's own counts.
func describeRange(r *Range) string {
	text := "Those counts are the whole job's. What follows is only of records that arrived " +
		r.ends("at or after ", "before ", " and ", "2006-01-02 15:04:05.999 UTC")
	if r.FailedOutside > 0 {
		text += ", which leaves out " + terminal.Count(r.FailedOutside) + " of the failed"
	}
	return text + "."
}

func (r *Range) ends(since, until, separator, layout string) string {
	var ends []string
	if !r.Since.IsZero() {
		ends = append(ends, since+r.Since.Format(layout))
	}
	if !r.Until.IsZero() {
		ends = append(ends, until+r.Until.Format(layout))
	}
	return strings.Join(ends, separator)
}
