package input_test

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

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

func TestErrorThatWasSavedAsTextGetsAWarning(t *testing.T) {
	file := Must(input.Options{}.Open("-", strings.NewReader("id,price\n#1,2\n2,3,#N/A\n3,#DIV/0!\n"), limit))(t)
	Contains(t, strings.Join(file.Warnings, "\n"), `"#DIV/0!" in row 4, column "price"`)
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

func TestEndlessRowStopsTheFile(t *testing.T) {
	for _, test := range []struct{ row, cause string }{
		{strings.Repeat("x", 17<<20), "over 16 MiB long"},
		{`5" pipe` + strings.Repeat("x", 17<<20), "over 16 MiB long"},
		{strings.Repeat("1,", 2<<20), "over 524288 delimiters"},
		{`"1"x` + strings.Repeat(",", 2<<20), "over 524288 delimiters"},
	} {
		_, err := read("a,b\n1,2\n" + test.row + "\n8,9\n")
		Refused(t, err, "row 3", test.cause)
	}
	_, err := read(strings.Repeat("a,", 200_000) + "\n1,2\n")
	Refused(t, err, "row 1 cannot be the header", "over 131072 cells")
	wide := strings.Repeat(", ", 400_000) + "\n"
	Equal(t, "wide blank rows", Must(read("a,b\n"+wide+wide+wide+"8,9\n"))(t), []string{`5 {"a":"8","b":"9"}`})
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
