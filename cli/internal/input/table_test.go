package input_test

import (
	"archive/zip"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/xuri/excelize/v2"

	"github.com/sluice/sluice/cli/internal/input"
	. "github.com/sluice/sluice/internal/testbed"
)

const first, second = ` {"id":"007","zip":"00501","note":"a,b;c\nd"}`, ` {"id":"0E8","note":"é"}`

func TestTablesAsTheyAreSaved(t *testing.T) {
	const clean = "id,zip,note\n007,00501,\"a,b;c\nd\"\n0E8,,é\n"
	with := func(delimiter string) string {
		return strings.ReplaceAll("id|zip|note\n007|00501|\"a,b;c\nd\"\n0E8||é\n", "|", delimiter)
	}
	for name, test := range map[string]struct {
		file    string
		options input.Options
		rows    [2]string
	}{
		"clean":                          {file: clean},
		"gzip":                           {file: Gzip(clean)},
		"spaced":                         {file: with(", ")},
		"tabs":                           {file: with("\t")},
		"Excel's hint":                   {file: "sep=~\r\n" + with("~")},
		"spaced, but not before a quote": {file: strings.Replace(with(", "), `, "`, `,"`, 1)},
		"mark, semicolons and CRLF":      {file: "\uFEFF" + strings.ReplaceAll(with(";"), "\n", "\r\n")},
		"CR":                             {file: strings.ReplaceAll(clean, "\n", "\r")},
		"spaces and empty columns":       {file: " id ,, zip,note ,\n007,,00501,\"a,b;c\nd\",,\n0E8, ,,é"},
		"blank rows":                     {file: "\r\n" + strings.Replace(clean, "0E8", ",,\n\n , \n0E8", 1) + "\n\n", rows: [2]string{"3", "7"}},
		"a title": {
			file:    "Shops, 2026\n\n" + with(";"),
			options: input.Options{HeaderRow: new(uint16(3))},
			rows:    [2]string{"4", "5"},
		},
		"no header": {
			file:    clean[12:],
			options: input.Options{HeaderRow: new(uint16), Columns: []string{"id", "zip", "note"}},
			rows:    [2]string{"1", "2"},
		},
		"windows-1252": {file: strings.Replace(clean, "é", "\xe9", 1), options: input.Options{Encoding: "windows-1252"}},
	} {
		if test.rows[0] == "" {
			test.rows = [2]string{"2", "3"}
		}
		Equal(t, name, Must(readWith(test.options, test.file))(t), []string{test.rows[0] + first, test.rows[1] + second})
	}
	Equal(t, "a header that starts as zlib does", Must(read("HK,n\na,1\n"))(t), []string{`2 {"HK":"a","n":"1"}`})
}

func TestAmbiguousTableNamesTheFlagThatDecidesIt(t *testing.T) {
	for file, parts := range map[string][]string{
		"Shops\n\nid,n\n1,2\n":               {"row 1 does not name column 2", "--header-row 3"},
		"Shops,,\nby,me,\nid,a,b\n1,2,3\n":   {"--header-row 3"},
		"Shops, 2026\nid;a;b\n1;2;3\n4;5;\n": {"--header-row 2"},
		"id,n, n\n1,2,3\n":                   {`columns 2 and 3 are both named "n"`, "--columns"},
		"id,n\n1,\xe9\n":                     {"row 2", "--encoding"},
	} {
		_, err := read(file)
		Refused(t, err, parts...)
	}
	const prices = "id;price\n1.000;1.234,50\n2;1.234\n3;n/a\n"
	warnings := Must(input.Options{}.Open("-", strings.NewReader(prices), limit))(t).Warnings
	Contains(t, warnings[0], `"1.234,50" in row 2`, "--decimal-comma price")
	Equal(t, "with the flag", Must(readWith(input.Options{DecimalComma: []string{"price"}}, prices))(t),
		[]string{`2 {"id":"1.000","price":"1234.50"}`, `3 {"id":"2","price":"1234"}`, `4 {"id":"3","price":"n/a"}`})
}

func TestBadRowFailsAlone(t *testing.T) {
	for row, want := range map[string]string{
		"1,2,3":                           "! the row has 3 cells, and the header names 2 columns",
		`"1"x,2`:                          "! a quote in the row is misplaced, or left open",
		"1,\"open\n2,\"b\"":               "! a quote in the row is misplaced, or left open, and takes in the next 1 lines",
		"a,b":                             "! the row repeats the header",
		"1," + strings.Repeat("x", limit): "! the record is 316 bytes long, over the limit of 300",
		`1,5" pipe`:                       `{"a":"1","b":"5\" pipe"}`,
	} {
		Equal(t, row, Must(read("a,b\n"+row+"\n8,9\n"))(t), []string{"2 " + want, `3 {"a":"8","b":"9"}`})
	}
	late := Must(read("a,b\n" + strings.Repeat("1,2\n", 2000) + "\xe9,1\n3,4"))(t)
	Contains(t, strings.Join(late[2000:], "\n"), "2002 ! the text is not UTF-8", `2003 {"a":"3"`)
	_, err := read("a,b\n1,2\n3,\"" + strings.Repeat("4,5\n", 5<<20))
	Refused(t, err, "row 3", "a quote may be left open")
}

func TestWorkbookKeepsDigitsAndGivesISODates(t *testing.T) {
	book := excelize.NewFile()
	Must(book.NewSheet("Data"))(t)
	Check(t, book.SetSheetRow("Data", "B2", &[]string{"id", "value"}))
	var want []string
	for i, cell := range []struct {
		value        any
		format, want string
	}{
		{"00501", "", "00501"}, {"1.10", "0.00", "1.10"}, {"45000", "yyyy-mm-dd", "45000"}, {true, "", "true"},
		{json.Number("19.899999999999999"), "", "19.9"}, {json.Number("19.899999999999999"), `#,##0" days";[Red]-0`, "19.9"},
		{json.Number("12345678901234567890"), "0.00E+00", "12345678901234567890"},
		{json.Number("0.30000000000000004"), "0%", "0.30000000000000004"},
		{json.Number("-1.5E-7"), "General", "-0.00000015"},
		{46082, "dd/mm/yy", "2026-03-01"}, {46082.396, "[$-409]mmm d", "2026-03-01T09:30:14.4"}, {46082, "d.m.yyyy h:mm", "2026-03-01T00:00:00"},
		{1.5, "[h]:mm", "36:00:00"}, {time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC), "", "2026-03-01T09:30:00"},
	} {
		row := fmt.Sprint(2*i + 3)
		Check(t, book.SetCellStr("Data", "B"+row, "x"))
		if digits, ok := cell.value.(json.Number); ok {
			Check(t, book.SetCellDefault("Data", "C"+row, string(digits)))
		} else {
			Check(t, book.SetCellValue("Data", "C"+row, cell.value))
		}
		if cell.format != "" {
			Check(t, book.SetCellStyle("Data", "C"+row, "C"+row, Must(book.NewStyle(&excelize.Style{CustomNumFmt: &cell.format}))(t)))
		}
		want = append(want, row+` {"id":"x","value":"`+cell.want+`"}`)
	}
	saved := Must(book.WriteToBuffer())(t).String()
	Equal(t, "the rows", Must(readWith(input.Options{Sheet: "Data"}, saved))(t), want)
	Contains(t, Must(input.Options{}.Open("-", strings.NewReader(saved), limit))(t).Warnings[0], "--sheet chooses among Sheet1, Data")
	_, err := readWith(input.Options{Sheet: "Date"}, saved)
	Refused(t, err, `no sheet "Date"`, "Sheet1, Data")
}

func TestFormulaWithNoResultIsNotDroppedSilently(t *testing.T) {
	for cell, warned := range map[string]bool{
		`<c r="A2"><f>1+1</f><v/></c>`: true, `<c r="A2" t="str"><f>1+1</f></c>`: true,
		`<c r="A2"><f>1+1</f><v>2</v></c>`: false, `<c r="A2" t="str"><f>""</f><v></v></c>`: false,
	} {
		book := excelize.NewFile()
		book.Sheet.Delete("xl/worksheets/sheet1.xml")
		sheet := `<worksheet><sheetData><row r="1"><c r="A1"><v>1</v></c></row><row r="2">` + cell + `</row></sheetData></worksheet>`
		book.Pkg.Store("xl/worksheets/sheet1.xml", []byte(sheet))
		file := Must(input.Options{}.Open("-", Must(book.WriteToBuffer())(t), limit))(t)
		Equal(t, cell, strings.Contains(fmt.Sprint(file.Warnings), "no saved result, as in cell A2"), warned)
	}
}

func TestWorkbookPastTheLimitIsRefusedUnread(t *testing.T) {
	var file strings.Builder
	archive := zip.NewWriter(&file)
	Must(archive.CreateRaw(&zip.FileHeader{Name: "xl/worksheets/sheet1.xml", Method: zip.Deflate, UncompressedSize64: 129 << 20}))(t)
	Check(t, archive.Close())
	_, err := read(file.String())
	Refused(t, err, "128 MiB unzipped", "save it as CSV")
}

// FuzzTable wants any cell back as it was written, in the right row.
func FuzzTable(f *testing.F) {
	for _, seed := range []string{"a", `"`, "a;b\n\n", "sep=;\na;b", "a,b\n\"", ",\r,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		options := input.Options{Delimiter: ","}
		_, _ = readWith(options, cell) // Any result will do, as long as the read ends.
		if cell == "" || len(cell) > limit/10 || !utf8.ValidString(cell) || strings.Contains(cell, "\r") {
			return
		}
		var file strings.Builder
		Check(t, csv.NewWriter(&file).WriteAll([][]string{{"a", "b"}, {"1", cell}, {"2"}}))
		records := Must(readWith(options, file.String()))(t)
		var got map[string]string
		Check(t, json.Unmarshal([]byte(strings.TrimPrefix(records[0], "2 ")), &got))
		Equal(t, "the cell and the next row", append([]string{got["b"]}, records[1:]...), []string{cell, `3 {"a":"2"}`})
	})
}
