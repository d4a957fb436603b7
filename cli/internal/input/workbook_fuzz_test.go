package input_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	units "unicode/utf16"

	"github.com/sluice/sluice/cli/internal/input"
	. "github.com/sluice/sluice/internal/testbed"
)

// FuzzWorkbookParts changes the XML of one part. A workbook that opens must give all its rows, in order.
func FuzzWorkbookParts(f *testing.F) {
	seed := formatted("46082.5", "[h]:mm;d").merging("B2:B4", "A5:B5").
		replacing(sheetPart, "<sheetData>", `<cols><col min="2" max="3" hidden="1"/></cols><sheetData>`).
		replacing(sheetPart, "</sheetData>", rowOf(3, `<c t="s"><v>2</v></c>`)+rowOf(4, `<c r="A4" t="d"><v>2026-03-01T09:30:00</v></c>`)+
			rowOf(5, "_x000D_a")+rowOf(6, `<c t="e"><f/><v>#N/A</v></c>`, `<c><v>1.5E-7</v></c>`)+"</sheetData>")
	parts := []string{sheetPart, stringsPart, stylesPart, bookPart, bookLinks, packageLinks}
	for i, name := range parts {
		f.Add(uint8(i), seed[name], true)
	}
	f.Fuzz(func(t *testing.T, part uint8, xml string, fill bool) {
		saved := seed.with(parts[int(part)%len(parts)], xml).saved(t)
		file, err := input.Options{FillMerged: fill}.Open("-", strings.NewReader(saved), limit)
		if err != nil {
			return
		}
		previous := 0
		for line, err := range file.Lines {
			Check(t, err)
			if line.Number <= previous || line.Refusal == "" && !json.Valid(line.Data) {
				t.Fatalf("after row %d came row %d: %s", previous, line.Number, line.Data)
			}
			previous = line.Number
		}
	})
}

// FuzzWorkbookText wants any text back from its escapes, and any bytes as a zip file or as a number's format to end without a panic.
func FuzzWorkbookText(f *testing.F) {
	for _, seed := range []string{"a", "_x000D_\r😀", `[$-409][h]"d"\m`, "PK\x05\x06" + strings.Repeat("\x00", 18)} {
		f.Add(seed, 46082.5)
	}
	f.Fuzz(func(t *testing.T, text string, number float64) {
		_, _ = read("PK\x03\x04" + text) // Any result will do, as long as the read ends.
		_, _ = read(formatted(fmt.Sprint(number), text).saved(t))
		if text == "" || len(text) > limit/10 || !utf8.ValidString(text) {
			return
		}
		var escaped strings.Builder
		for _, unit := range units.Encode([]rune(text)) {
			fmt.Fprintf(&escaped, "_x%04X_", unit)
		}
		records := newBook(rowOf(2, "x", escaped.String())).records(t, noFlags)
		var got map[string]string
		Check(t, json.Unmarshal([]byte(strings.TrimPrefix(records[0], "2 ")), &got))
		Equal(t, "the cell", got["value"], text)
	})
}
