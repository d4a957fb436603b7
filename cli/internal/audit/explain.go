package audit

import (
	"iter"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/explain"
	"github.com/sluice/sluice/internal/statustable"
	"github.com/sluice/sluice/internal/stream"
)

// PrintExplained shows the items as they are, what is still to reach them, and then their documents.
func PrintExplained(page *terminal.Page, r *explain.Result, events iter.Seq[explain.Event]) {
	if len(r.Items) == 0 {
		page.Line("No item has this partition key. With a sort key, explain can also tell whether one was deleted.")
		page.Line("")
	}
	for _, it := range r.Items {
		printItem(page, it)
		page.Line("")
	}
	page.Line("The partition key has %s.", terminal.Some(len(r.Failures), "open failure"))
	for _, f := range r.Failures {
		page.Line("  %s in job %s, %s: %s", stream.Moment(f.FailedAt), f.Job, f.Reason, f.Error)
		page.Line("    %s", f.Excerpt)
		page.Line("    --id %s", f.ID)
	}
	if len(r.Parked) == 0 {
		page.Line("It has no parked writes.")
	}
	for _, p := range r.Parked {
		page.Line("It has writes in a parcel of %s from %s, parked since %s.",
			terminal.Some(p.Documents, "document"), p.Shard, stream.Moment(p.Oldest))
	}
	if r.IsZero() {
		page.Line("With --since, explain also lists each document that touched it.")
	} else {
		printEvents(page, events)
	}
}

func printItem(page *terminal.Page, it explain.Item) {
	if it.Stored == nil {
		page.Line("%s is not stored.", it.Text())
	} else {
		page.Line("%s:", it.Text())
		page.Line("  %s", it.Stored)
	}
	switch w := it.LastWrite; {
	case w == nil && it.Stored != nil && !it.HasCounters:
		page.Line("It has no guard attributes, so its last write is not known: another program wrote it, or a pipeline with guard: false.")
	case w == nil:
	case w.Record.Shard == "":
		page.Line("Its last %s was by record %s at %s, of a shard that the stream no longer has.",
			w.Operation, w.Record.Sequence, stream.Moment(w.Record.Arrival))
	case w.Document == "":
		page.Line("Its last %s was by %s, which the stream no longer has.", w.Operation, w.Record)
	default:
		page.Line("Its last write was the %s of %s:", w.Operation, w.Record)
		page.Line("  %s", w.Document)
	}
	if it.HasCounters {
		page.Line("It has counters. The item does not show which records changed them.")
	}
}

func printEvents(page *terminal.Page, events iter.Seq[explain.Event]) {
	last := ""
	for e := range events {
		if name := e.Text(); name != last {
			last = name
			page.Line("")
			page.Line("Documents for %s:", name)
		}
		outcome := strings.TrimSuffix(strings.TrimSpace(e.Operation+" "+e.Outcome)+": "+e.Why, ": ")
		page.Line("  %s  %s", e.Record.Arrival.UTC().Format(statustable.TimeLayout), outcome)
		page.Line("    %s", e.Document)
		page.Line("    %s", e.Record.Place())
	}
	if last == "" {
		page.Line("No document of the range touched it.")
	}
}
