package audit

import (
	"iter"
	"strconv"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/verify"
)

// PrintVerified names each wrong item, and ends with the counts.
func PrintVerified(page *terminal.Page, r *verify.Result, findings iter.Seq[verify.Finding]) {
	for f := range findings {
		printFinding(page, f)
		page.Line("")
	}
	sample := ""
	if r.Sample < 1 {
		sample = ", and a sample of " + strconv.FormatFloat(100*r.Sample, 'g', 6, 64) + "% of their items"
	}
	page.Line("Compared %s%s.", terminal.Some(r.Documents, "document"), sample)
	page.Row(r.Right, "right")
	page.RowIfAny(r.Missing, "missing")
	page.RowIfAny(r.Differ, "different")
	page.RowIfAny(r.ShouldBeGone, "stored, and should be gone")
	for _, reason := range r.Reasons {
		page.Row(reason.Items, "not checked, such as "+reason.Example.Text()+": "+reason.Why)
	}
	if r.Unsettled > 0 {
		page.Line("Not checked: %s that the worker has not come to yet.", terminal.Some(r.Unsettled, "more document"))
	}
	if r.Refused > 0 {
		page.Line("The pipeline refuses %s. To see why, run sluice check on the same range.", terminal.Some(r.Refused, "document"))
	}
}

func printFinding(page *terminal.Page, f verify.Finding) {
	switch f.Problem {
	case verify.Missing:
		page.Line("%s is missing. It should have been written by %s.", f.Text(), f.Record)
	case verify.ShouldBeGone:
		page.Line("%s should be gone. It should have been deleted by %s.", f.Text(), f.Record)
	case verify.Differs:
		page.Line("%s differs. It should last have been written by %s.", f.Text(), f.Record)
	}
	for _, d := range f.Attributes {
		from := ""
		if d.Record != f.Record && d.Record.Shard != "" {
			from = ", from " + d.Record.String()
		}
		if f.Problem == verify.Missing {
			page.Line("  %s should be %s%s", d.Attribute, shown(d.Expected), from)
		} else {
			page.Line("  %s has %s, and should have %s%s", d.Attribute, shown(d.Stored), shown(d.Expected), from)
		}
	}
}
