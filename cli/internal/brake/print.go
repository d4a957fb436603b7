package brake

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/ledger"
)

// Print writes the result for a terminal.
func (r Result) Print(page *terminal.Page) {
	page.Line("%s", r.headline())
	for _, c := range r.Mappings {
		page.Line("  %s %s", c.Source.Name(), c.outcome(r.Wanted))
	}
	if r.RetentionHours != nil {
		page.Line("")
		r.printDeadlines(page)
	}
	if r.Wanted == mappings.Disabled && r.Done {
		page.Line("")
		page.Line("An invocation that had begun may still write until it ends. A deploy can end the pause: terraform apply")
		page.Line("enables the mappings, and so can a stack update that changes them. To go on: sluice resume")
	}
}

func (r Result) headline() string {
	verb := "resumed"
	if r.Wanted == mappings.Disabled {
		verb = "paused"
	}
	switch {
	case r.Done:
		return strings.ToUpper(verb[:1]) + verb[1:] + "."
	case slices.ContainsFunc(r.Mappings, func(c Change) bool { return c.State == r.Wanted }):
		return "Only partly " + verb + ". It is safe to run the command again."
	default:
		return "Not " + verb + " yet. It is safe to run the command again."
	}
}

func (c Change) outcome(wanted string) string {
	switch state := strings.ToLower(c.State); {
	case c.Before == wanted:
		return "was already " + state
	case c.State == wanted:
		return "is now " + state
	case c.Error != "":
		return "was last seen " + state + ": " + c.Error
	default:
		return "was still " + state + " when the wait ended"
	}
}

func (r Result) printDeadlines(page *terminal.Page) {
	page.Line("The stream keeps a record for %s.", terminal.Some(*r.RetentionHours, "hour"))
	if r.MaximumRecordAge != nil {
		page.Line("But the mapping's MaximumRecordAgeInSeconds makes Lambda give up on one after %s s.", terminal.Count(*r.MaximumRecordAge))
	}
	switch {
	case r.Expires == nil:
	case r.OldestRecord != nil:
		page.Line("The oldest waiting record arrived at %s, and expires at %s.", r.OldestRecord.Format(clock), withTimeLeft(*r.Expires))
	case r.Wanted == mappings.Disabled:
		page.Line("No record waits. One that arrives now expires at %s.", withTimeLeft(*r.Expires))
	default:
		page.Line("No record waits.")
	}
	if r.ParkedExpires != nil {
		page.Line("Parked documents become dead letters after %.0f days, the oldest at %s.",
			ledger.LongestParked.Hours()/24, withTimeLeft(*r.ParkedExpires))
	}
	switch {
	case r.Wanted == mappings.Disabled:
		page.Line("A record that expires is lost, so resume early enough for the worker to catch up.")
	case r.OldestRecord != nil:
		page.Line("Watch the worker catch up with: sluice top")
	}
}

const clock = "2006-01-02 15:04 MST"

func withTimeLeft(deadline time.Time) string {
	minutes := int(time.Until(deadline).Round(time.Minute).Minutes())
	if minutes < 1 {
		return deadline.Format(clock) + ", with no time left"
	}
	return fmt.Sprintf("%s, in %dh%02dm", deadline.Format(clock), minutes/60, minutes%60)
}
