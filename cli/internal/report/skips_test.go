package report_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/jobstatus"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestOnlyTheSkipsThatOccurredAreShown(t *testing.T) {
	const headline = "Job j: running, 2,000 processed (no total declared), 2,000 succeeded, 0 failed\n"
	for skips, want := range map[jobstatus.Skips]string{
		{}:              "",
		{Duplicates: 1}: "1 duplicate",
		{Unmatched: 1080, Missed: 14, Duplicates: 2, ByRule: 3}: "1,080 unmatched (no route), 14 missed (their if was false), " +
			"2 duplicates, 3 skipped by a rule",
	} {
		r := report.Report{Status: jobstatus.Status{Job: "j", State: jobstatus.Running, Processed: 2000, Succeeded: 2000, Skipped: skips}}
		var text, page strings.Builder
		r.Print(&terminal.Page{Out: &text})
		Check(t, r.WriteHTML(&page))
		if want == "" {
			Equal(t, "the text", text.String(), headline+"No failures.\n")
			Equal(t, "skips on the page", strings.Contains(page.String(), "Of the succeeded"), false)
			continue
		}
		Equal(t, "the text", text.String(), headline+"Of the succeeded: "+want+"\nNo failures.\n")
		Contains(t, page.String(), "<b>Of the succeeded:</b> "+want+"</p>")
	}
}
