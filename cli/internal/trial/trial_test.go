package trial

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/jobstatus"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestTheSummarySaysWhyDocumentsWereSkipped(t *testing.T) {
	skips := jobstatus.Skips{Unmatched: 80, Duplicates: 2}
	result := Result{Skipped: 82}
	result.setReport(report.Report{Status: jobstatus.Status{Skipped: skips}})

	var text strings.Builder
	result.Print(&terminal.Page{Out: &text})
	Contains(t, text.String(), "82  skipped\n", "Of the succeeded: 80 unmatched (no route), 2 duplicates\n")

	var decoded struct {
		Skipped         int
		SkippedByReason jobstatus.Skips
	}
	Check(t, json.Unmarshal(Must(json.Marshal(result))(t), &decoded))
	Equal(t, "skipped, which stays a number", decoded.Skipped, 82)
	Equal(t, "skippedByReason", decoded.SkippedByReason, skips)
}
