package pipeline_test

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const commas, tabs = "format: csv\ncolumns: [id, v]\n", "format: tsv\ncolumns: [id, v]\n"

func TestDelimitedRecords(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	Must(zipper.Write([]byte("a,1\nb,2\n")))(t)
	Check(t, zipper.Close())
	const two = `put {"id":"a","v":"1"} | put {"id":"b","v":"2"}`
	wantOutcomes(t, [][]string{
		{commas, "\ufeffa,1\r\n\r\nb,2", two},
		{commas, zipped.String(), two},
		{commas, Aggregate(record.Label{}, "a,1\n", "b,2"), two},
		{commas, "id,v\na,", `skipped | put {"id":"a"}`},
		{commas, "a,\"x,\n\"\"y\"\"\"\nb,5\" pipe\nc,", `put {"id":"a","v":"x,\n\"y\""} | put {"id":"b","v":"5\" pipe"} | put {"id":"c"}`},
		{commas, "HK,1", `put {"id":"HK","v":"1"}`},
		{tabs, "\"a\t,\nb\t-", `put {"id":"\"a","v":","} | put {"id":"b","v":"-"}`},
		{tabs + "missing: '-'\ntypes: {v: number}", "a\t-\nb\t07", `put {"id":"a"} | put {"id":"b","v":7}`},
		{commas, "a,1,2\nb,2", "invalid", `the row has 3 cells, but the pipeline lists 2 columns | put {"id":"b"`},
		{commas, "a,\"1\nb,2", "invalid", "a quote in the row is misplaced, or left open"},
		{commas, "5\" a,\"1\nb,2", "invalid", "left open"},
		{commas, "v,id", "invalid", "in another order"},
		{commas, "ID,V", "skipped"},
		{commas, "a,\xff", "invalid", "not UTF-8"},
		{commas, strings.Repeat(",", 1<<20), "invalid", "far more cells"},
		{commas, "\n", "invalid", "the record is empty"},
		{"", "1\t2\t/path", "invalid", "format: csv or tsv"},
	})
}

// FuzzCells wants any text split without a panic, and a cell that a CSV writer has written read back as it was.
func FuzzCells(f *testing.F) {
	f.Add("a,\"b\n\"\"\",c\t\r\n\"")
	p := Pipeline(f, commas)
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range documents(p, text) {
			if err := p.Plan(d).Err; err != nil && strings.HasPrefix(err.Error(), "panic: ") {
				t.Fatal(err)
			}
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\r") {
			return
		}
		var written strings.Builder
		Check(t, csv.NewWriter(&written).WriteAll([][]string{{"a", text}, {"b", text}}))
		rows := documents(p, written.String())
		Equal(t, "rows", len(rows), 2)
		plan := p.Plan(rows[1])
		Check(t, plan.Err)
		Equal(t, "the cell", item.Text(plan.Writes[0].Fields["v"]), text)
	})
}
