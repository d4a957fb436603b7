package report

import (
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/jobstatus"
)

// describeSkips words each reason for which documents were skipped, such as "80 unmatched (no route)".
// It leaves out the reasons that did not occur, so it is empty if nothing was skipped.
func describeSkips(skips jobstatus.Skips) string {
	var parts []string
	for _, reason := range []struct {
		documents int64
		text      string
	}{
		{skips.Unmatched, terminal.Count(skips.Unmatched) + " unmatched (no route)"},
		{skips.Missed, terminal.Count(skips.Missed) + " missed (their if was false)"},
		{skips.Duplicates, terminal.Some(skips.Duplicates, "duplicate")},
		{skips.ByRule, terminal.Count(skips.ByRule) + " skipped by a rule"},
	} {
		if reason.documents > 0 {
			parts = append(parts, reason.text)
		}
	}
	return strings.Join(parts, ", ")
}
