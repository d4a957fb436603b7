package main

import (
	"bytes"
	"fmt"
	"html/template"
	"strconv"
	"strings"
)

type bar struct {
	// Title is set on the first bar of a part.
	Title, Handler, Figure string
	Ours                   bool
	Y, Width               int
	value                  float64
}

var chartTemplate = template.Must(template.New("chart").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 {{.Height}}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
{{- range .Bars}}
<g transform="translate(0 {{.Y}})">{{with .Title}}<text x="10" y="-8" font-weight="bold">{{.}}</text>{{end}}
<text x="320" y="11" text-anchor="end">{{.Handler}}</text>
{{- /* the bar */ -}}
<rect x="328" width="{{.Width}}" height="14" fill="{{if .Ours}}#2a63c4{{else}}#a9b1bd{{end}}"/>
<text x="{{.Width}}" dx="334" y="11">{{.Figure}}</text></g>
{{- end}}
</svg>
`))

// drawChart shows the first figure of each charted table in the page, each on its own scale.
func drawChart(page string) ([]byte, error) {
	const rowHeight, gap = 18, 32
	var chart struct {
		Bars   []bar
		Height int
	}
	for _, p := range parts {
		if !p.charted {
			continue
		}
		start, end, err := findTable(page, p.name)
		if err != nil {
			return nil, err
		}
		bars, err := barsOf(p.name, parseTable(page[start:end]))
		if err != nil {
			return nil, fmt.Errorf("charting %s: %w", p.name, err)
		}
		chart.Height += gap
		for _, b := range bars {
			b.Y = chart.Height
			chart.Bars, chart.Height = append(chart.Bars, b), chart.Height+rowHeight
		}
	}
	var svg bytes.Buffer
	err := chartTemplate.Execute(&svg, chart)
	return svg.Bytes(), err
}

func barsOf(name string, t table) (bars []bar, err error) {
	const widest = 440
	largest := 0.0
	for _, row := range t[1:] {
		b := bar{Handler: row[0], Figure: row[1], Ours: strings.HasPrefix(row[0], guarded.name)}
		b.value, err = strconv.ParseFloat(strings.ReplaceAll(b.Figure, ",", ""), 64)
		if err != nil {
			return nil, err
		}
		if bars == nil {
			b.Title = name + ": " + strings.ToLower(t[0][1])
		}
		bars, largest = append(bars, b), max(largest, b.value)
	}
	for i := range bars {
		bars[i].Width = max(1, int(widest*bars[i].value/largest))
	}
	return bars, nil
}
