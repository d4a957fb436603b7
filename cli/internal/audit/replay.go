package audit

import (
	"cmp"
	"iter"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/replay"
)

// PrintReplayed gives examples and the items that are left, and ends with the counts.
func PrintReplayed(page *terminal.Page, r *replay.Result, left iter.Seq[replay.Left]) {
	verb := ""
	if r.DryRun {
		verb = "would be "
	}
	for _, e := range r.Examples {
		page.Line("For example, %s %s%s:", e.Text(), cmp.Or(verb, "was "), e.Kind)
		for _, d := range e.Attributes {
			page.Line("  %s: %s -> %s", d.Attribute, shown(d.Stored), shown(d.Expected))
		}
	}
	for l := range left {
		page.Line("%s: %s: %s.", map[bool]string{true: "Left as it is", false: "Not exact"}[l.Exact], l.Text(), l.Why)
	}
	if len(r.Examples)+r.Inexact+r.Newer > 0 {
		page.Line("")
	}
	if r.Was == "" {
		page.Line("The range has %s.", terminal.Some(r.Documents.Chosen, "document"))
	} else {
		page.Line("The old pipeline processed %s of the range, and today's pipeline gives different writes for %s.",
			terminal.Some(r.Documents.Chosen, "document"), terminal.Count(r.Documents.Differing))
	}
	printItems(page, r, verb)
	page.RowIfAny(r.Documents.Failed, "in dead letters, which are left to sluice redrive")
	page.RowIfAny(r.Documents.Unfinished, "parked, between parked documents, or in an abandoned batch: replay again once those are written")
	page.RowIfAny(r.Documents.Refused, "skipped by the old pipeline and refused by today's, with no dead letter")
	page.RowIfAny(r.Documents.Replayed, "already replayed with a different pipeline: replay again with that one as --was")
	page.RowIfAny(r.Documents.DedupedOtherwise, "with another dedupe id today: a replay cannot change which documents were duplicates")
	if len(r.Unsettled) > 0 && !r.DryRun {
		page.Line("The old pipeline may have written part of a later batch in %s. Replay again once the worker has processed that batch.",
			strings.Join(r.Unsettled, ", "))
	}
}

func printItems(page *terminal.Page, r *replay.Result, verb string) {
	page.RowIfAny(r.Created, "items "+verb+"created")
	page.Row(r.Changed, "items "+verb+"changed")
	for _, a := range r.Attributes {
		if a.Set > 0 {
			page.Line("%11s%s set in %s", "", a.Attribute, terminal.Count(a.Set))
		}
		if a.Removed > 0 {
			page.Line("%11s%s removed from %s", "", a.Attribute, terminal.Count(a.Removed))
		}
	}
	page.RowIfAny(r.Deleted, "items "+verb+"deleted")
	page.RowIfAny(r.Newer, "items keep a newer change")
	page.RowIfAny(r.Inexact, "items may still be wrong, and are listed above as not exact")
}
