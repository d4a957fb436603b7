package report

import (
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jobstatus"
)

// soundRecords counts the open failures whose records need no change.
type soundRecords struct {
	// exhausted ones only ran out of attempts. The others wait for something that their cause's next step names.
	exhausted, others int
}

func (s *soundRecords) add(f jobstatus.Failure) {
	switch {
	case f.Reason == change.Exhausted.String():
		s.exhausted++
	case !NeedsChange(f.Reason, f.Error):
		s.others++
	}
}

// firstStep keeps the reader from correcting records that have nothing wrong with them. It is empty if there are none.
func (s soundRecords) firstStep(job string, arrived *Range, open int) string {
	if s.exhausted+s.others == 0 {
		return ""
	}
	step := "Redrive before you correct anything. " +
		"No change is needed to " + terminal.Count(s.exhausted+s.others) + " of " + terminal.Some(open, "failed record") + "."
	if s.others > 0 {
		step += " For " + terminal.Count(s.others) + ", the problem is in the table: see the next step under their cause."
	}
	if s.exhausted > 0 {
		step += " For the " + terminal.Count(s.exhausted) + " that only ran out of attempts: " +
			"sluice redrive --job=" + terminal.Quote(job) + " --reason=exhausted" + arrived.flags()
	}
	return step
}
