package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestRangeGoesByArrivalAndLeavesTheJobsCountsWhole(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		start := time.Now()
		var records []record.Record
		for _, key := range []string{"early", "chosen", "late"} {
			records = append(records, b.Records(`{"pk":"`+key+`","sk":"s","n":1e999}`)...)
			time.Sleep(time.Hour)
		}
		b.Process(records) // All three fail at one time, which is outside the range.
		period := record.Period{Since: start.Add(time.Hour - time.Nanosecond), Until: start.Add(2 * time.Hour)}
		r := Must(report.ReadWithin(t.Context(), b.Status(), record.Unassigned, period))(t)
		Equal(t, "failed, open, and outside", []int{int(r.Failed), r.Open, r.Range.FailedOutside}, []int{3, 1, 2})
		Equal(t, "keys", r.Keys, []report.KeyCount{{Key: "chosen", Count: 1}})
		Contains(t, r.Causes[0].NextStep, r.Causes[0].ID+" --since=2000-01-01T01:00:00Z --until=2000-01-01T02:00:00Z -o failed.jsonl")

		var page, text, asJSON strings.Builder
		Check(t, r.WriteHTML(&page))
		Check(t, terminal.WriteJSON(&asJSON, r))
		r.Print(&terminal.Page{Out: &text})
		const words = "arrived at or after 2000-01-01 01:00:00 UTC and before 2000-01-01 02:00:00 UTC, which leaves out 2 of the failed."
		Contains(t, text.String(), "3 failed\nThose counts are the whole job's.", words, "Failures in that range: 1 open")
		Contains(t, page.String(), words)
		Contains(t, asJSON.String(), `"since": "2000-01-01T01:00:00Z"`, `"until": "2000-01-01T02:00:00Z"`, `"failedOutside": 2`)
	})
}
