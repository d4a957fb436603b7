package doctor

import (
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
)

// PrintFindings writes a line for each finding, with its remedy below.
func PrintFindings(page *terminal.Page, findings []Finding) {
	for _, f := range findings {
		page.Line("%-11s  %-22s  %s", strings.ReplaceAll(string(f.Verdict), "_", " "), f.Check, terminal.Safe(f.Detail))
		purpose := "to fix it"
		if f.Verdict == NotChecked {
			purpose = "to check it"
		}
		if f.Remedy != "" {
			page.Line("%-11s  %-22s  %s: %s", "", "", purpose, terminal.Safe(f.Remedy))
		}
	}
}

// PrintCounts writes the line that ends a report.
func (r Report) PrintCounts(page *terminal.Page) {
	page.Line("")
	page.Line("%d ok, %s, %s, %d not checked.",
		r.Count(OK), terminal.Some(r.Count(Fault), "fault"), terminal.Some(r.Count(Warning), "warning"), r.Count(NotChecked))
}
