package main

import (
	"errors"
	"fmt"
	"html/template"
	"os"
)

type bar struct {
	result
	Y, Width int
	First    bool // of its workload
}

var chartTemplate = template.Must(template.New("chart").Parse(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {{.Height}}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="20" fill="#555">Records a second. Each workload has its own scale.</text>
{{- range .Bars}}
<g transform="translate(0 {{.Y}})">{{if .First}}<text x="10" y="-6" font-weight="bold">{{.Workload}}</text>{{end}}
<text x="160" y="11" text-anchor="end">{{.Handler}}</text><rect x="168" width="{{.Width}}" height="14" fill="{{if .Ours}}#2a63c4{{else}}#a9b1bd{{end}}"/>
<text x="{{.Width}}" dx="174" y="11">{{printf "%.0f" .Rate}}{{.Flaws}}</text></g>
{{- end}}
</svg>
`))

// Flaws is what a rate does not show.
func (b bar) Flaws() (text string) {
	if b.wrong > 0 {
		text += fmt.Sprintf(", %d items wrong", b.wrong)
	}
	if b.table.Throttled > 0 {
		text += fmt.Sprintf(", %.1f%% throttled", b.throttled())
	}
	return text
}

func writeChart(name string) error {
	const widest, rowHeight, gap = 320, 18, 28
	fastest := map[string]float64{}
	for _, r := range results {
		fastest[r.Workload] = max(fastest[r.Workload], r.Rate)
	}
	var chart struct {
		Bars   []bar
		Height int
	}
	chart.Height = gap
	for i, r := range results {
		b := bar{result: r, Width: int(widest * r.Rate / fastest[r.Workload]), First: i == 0 || results[i-1].Workload != r.Workload}
		if b.First {
			chart.Height += gap
		}
		b.Y = chart.Height
		chart.Bars, chart.Height = append(chart.Bars, b), chart.Height+rowHeight
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(chartTemplate.Execute(file, chart), file.Close())
}
