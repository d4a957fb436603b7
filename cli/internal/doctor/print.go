package doctor

import (
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
)

// Print writes a line for each finding, with its remedy below.
func (r Report) Print(page *terminal.Page) {
	for _, f := range r.Findings {
		page.Line("%-11s  %-22s  %s", strings.ReplaceAll(string(f.Verdict), "_", " "), f.Check, terminal.Safe(f.Detail))
		if f.Remedy != "" {
			page.Line("%-11s  %-22s  to fix it: %s", "", "", terminal.Safe(f.Remedy))
		}
	}
	page.Line("")
	page.Line("%d ok, %s, %s, %d not checked.",
		r.Count(OK), terminal.Some(r.Count(Fault), "fault"), terminal.Some(r.Count(Warning), "warning"), r.Count(NotChecked))
}
