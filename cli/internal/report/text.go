package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/jobstatus"
)

// PrintStatus writes a job's status in one line, and in a second any documents that were skipped.
func PrintStatus(page *terminal.Page, s jobstatus.Status) {
	page.Line("%s", headline(s))
	if skips := describeSkips(s.Skipped); skips != "" {
		page.Line("Of the succeeded: %s", skips)
	}
}

func headline(s jobstatus.Status) string {
	total := " processed (no total declared)"
	if s.Total != nil {
		total = " of " + terminal.Count(*s.Total) + " processed"
	}
	underWay := ""
	if s.UnderWay > 0 {
		underWay = ", about " + terminal.Count(s.UnderWay) + " under way"
	}
	return fmt.Sprintf("Job %s: %s, %s%s, %s succeeded, %s failed%s",
		s.Job, s.State, terminal.Count(s.Processed), total, terminal.Count(s.Succeeded), terminal.Count(s.Failed), underWay)
}

// Print writes the report for a terminal.
func (r Report) Print(page *terminal.Page) {
	PrintStatus(page, r.Status)
	within := ""
	if r.Range != nil {
		page.Line("%s", describeRange(r.Range))
		within = " in that range"
	}
	if len(r.Causes) == 0 && r.Redriven == 0 {
		page.Line("No failures%s.", within)
		return
	}
	lost := ""
	if r.Lost > 0 {
		lost = ", " + terminal.Count(r.Lost) + " lost"
	}
	page.Line("Failures%s: %s open, %s dropped, %s redriven%s",
		within, terminal.Count(r.Open), terminal.Count(r.Dropped), terminal.Count(r.Redriven), lost)
	if r.FirstStep != "" {
		page.Line("First: %s", r.FirstStep)
	}
	for _, c := range r.Causes {
		c.Print(page)
		page.Line("%11s%s", "", span(c))
		if c.NextStep != "" {
			page.Line("%11snext: %s", "", c.NextStep)
		}
	}
}

// Print writes a cause with its examples.
func (c Cause) Print(page *terminal.Page) {
	const keys, lines = 3, 12
	page.Line("")
	page.Row(c.Count, c.Reason+": "+c.Cause)
	for _, example := range c.Examples {
		where := "e.g."
		if example.Line > 0 {
			where = fmt.Sprintf("line %d:", example.Line)
		}
		page.Line("%11s%s %s", "", where, sampleOf(example))
		if counter := counterOf(c, example); counter != "" {
			page.Line("%13scounter: %s", "", counter)
		}
	}
	if len(c.Lines) > len(c.Examples) {
		page.Line("%11slines: %s", "", listLines(c.Lines, lines))
	}
	if len(c.Keys) > 0 {
		page.Line("%11skeys: %s", "", listKeys(c.Keys[:min(len(c.Keys), keys)]))
	}
}

// counterOf is the counter's item that an example's error names, unless the cause's title shows it already.
func counterOf(c Cause, example jobstatus.Failure) string {
	if _, counter := cause.CutCounter(example.Error); !strings.HasSuffix(c.Cause, counter) {
		return counter
	}
	return ""
}

func span(c Cause) string { return "first " + clock(c.FirstAt) + ", last " + clock(c.LastAt) }

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func listKeys(keys []KeyCount) string {
	texts := make([]string, len(keys))
	for i, k := range keys {
		texts[i] = fmt.Sprintf("%s (%s)", k.Key, terminal.Count(k.Count))
	}
	return strings.Join(texts, ", ")
}

func listLines(lines []int, limit int) string {
	var texts []string
	for _, line := range lines[:min(len(lines), limit)] {
		texts = append(texts, strconv.Itoa(line))
	}
	if len(lines) > limit {
		texts = append(texts, "…")
	}
	return strings.Join(texts, ", ")
}

// WriteCSV writes a row for each cause.
func (r Report) WriteCSV(out io.Writer) error {
	rows := [][]string{{"job", "reason", "cause", "count", "firstAt", "lastAt", "keys", "lines", "exampleId", "example", "nextStep"}}
	for _, c := range r.Causes {
		row := []string{
			r.Job, c.Reason, c.Cause, strconv.Itoa(c.Count), c.FirstAt.Format(time.RFC3339), c.LastAt.Format(time.RFC3339),
			listKeys(c.Keys), listLines(c.Lines, shownLines), c.Examples[0].ID, sampleOf(c.Examples[0]), c.NextStep,
		}
		for i, cell := range row {
			row[i] = inert(cell)
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// inert keeps a spreadsheet from taking a cell for a formula.
func inert(cell string) string {
	cell = terminal.Safe(cell)
	if terminal.IsFormula(cell) {
		return "'" + cell
	}
	return cell
}
