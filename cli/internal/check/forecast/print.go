package forecast

import (
	"fmt"
	"strconv"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/cli/internal/terminal"
)

// Print writes the forecast for a terminal.
func (f *Forecast) Print(page *terminal.Page) {
	const row = "%6s  %9s  %15s  %15s  %15s  %11s%s"
	rate := strconv.FormatFloat(f.Rate, 'f', -1, 64) + " records"
	if f.Rate == 1 {
		rate = "1 record"
	}
	page.Line("Forecast for 30 days at %s a second, on %s, with a batch size of %s:",
		rate, terminal.Some(f.Shards, "shard"), terminal.Count(f.BatchSize))
	page.Line("")
	page.Line("%17s  %32s  %15s", "Records", "Write units,", "Write units,")
	page.Line(row, "Window", "a batch", "Invocations", "your tables", "status table", "Price", "")
	for _, m := range append([]Month{f.Month}, f.Longer...) {
		page.Line(row, fmt.Sprint(m.Window, " s"), fmt.Sprintf("%.1f", m.BatchRecords),
			terminal.Count(m.Invocations), terminal.Count(m.TableUnits), terminal.Count(m.StatusUnits), dollars(m.Dollars), f.label(m))
	}
	page.Line("")
	f.printAdvice(page)
	for _, note := range f.Notes {
		page.Line("%s", note)
	}
	page.Line("The price is for on-demand write units and Lambda requests in us-east-1. It leaves out Lambda's duration, reads and Kinesis.")
}

func (f *Forecast) label(m Month) string {
	switch {
	case m.Window == f.Window:
		return "  assumed (--window)"
	case f.Better != nil && m.Window == f.Better.Window:
		return "  better"
	default:
		return ""
	}
}

func (f *Forecast) printAdvice(page *terminal.Page) {
	switch better := f.Better; {
	case better != nil:
		page.Line("A window of %d s saves %s a month (%.0f%%): %s and %s.", better.Window, dollars(better.SavedDollars),
			100*better.SavedDollars/f.Month.Dollars, terminal.Some(better.SavedUnits, "write unit"),
			terminal.Some(better.SavedInvocations, "invocation"))
		page.Line("A record then reaches the table up to %.3g s later. To use it, deploy with BatchingWindowSeconds=%d.",
			better.AddedWait, better.Window)
	case f.Month.FullBatches:
		page.Line("Keep this window. A batch reaches the batch size, or Lambda's 6 MB, before the window ends, so a longer one changes nothing.")
	case len(f.Longer) == 0:
		page.Line("No longer window was tried, because there is little left to save past %d s.", windows[len(windows)-1])
	case f.Longer[0].SampleTooSmall:
		page.Line("The sample is too small to show whether a longer window is worth its delay.")
	default:
		page.Line("Keep this window. No longer one saves both %.0f%% and %s a month.", 100*leastShare, dollars(leastDollars))
	}
}

func dollars(amount float64) string {
	return message.NewPrinter(language.English).Sprintf("$%.2f", amount)
}
