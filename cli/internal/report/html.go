package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"safe":    terminal.Safe,
	"count":   terminal.Count[int],
	"count64": terminal.Count[int64],
	"clock":   clock,
	"span":    span,
	"keys":    listKeys,
	"lines":   listLines,
	"sample":  sampleOf,
	"counter": counterOf,
	"skips":   describeSkips,
	"arrived": describeRange,
	"fields":  strings.Fields,
	"words":   strings.NewReplacer("_", " ").Replace,
	"percent": func(part, whole int) float64 { return float64(1000*part/max(whole, 1)) / 10 },
}).Parse(pageSource))

// view is a report with what its charts are scaled by.
type view struct {
	Report
	Reasons []string
	Peak    int
	Width   time.Duration
	End     time.Time
}

// WriteHTML writes one page that needs no other file and runs no script.
func (r Report) WriteHTML(out io.Writer) error {
	const fewestPeriods = 12
	v := view{Report: r, Reasons: []string{"invalid", "rejected", "exhausted"}, Width: time.Duration(r.PeriodSeconds) * time.Second}
	for _, period := range r.Timeline {
		v.Peak, v.End = max(v.Peak, period.Count), period.From.Add(v.Width)
	}
	for ; v.Peak > 0 && len(v.Timeline) < fewestPeriods; v.End = v.End.Add(v.Width) {
		v.Timeline = append(v.Timeline, Period{From: v.End})
	}
	return page.Execute(out, v)
}
