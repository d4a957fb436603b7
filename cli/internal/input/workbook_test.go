package input_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/cli/internal/input"
	. "github.com/sluice/sluice/internal/testbed"
)

var noFlags, fillMerged = input.Options{}, input.Options{FillMerged: true}

func TestWorkbooksAsTheyAreWritten(t *testing.T) {
	usual := newBook(`<row r="2"><c r="A2" t="s"><v>2</v></c><c r="B2" s="1"><v>46082</v></c></row>`)
	prefixed, strict, wide, backslashed := book{}, book{}, book{}, book{}
	for name, part := range usual {
		prefixed[name] = regexp.MustCompile(`<(/?)`).ReplaceAllString(part, "<${1}x:")
		strict[name] = strings.ReplaceAll(part, linkTypes, "http://purl.oclc.org/ooxml/officeDocument/relationships")
		wide[name] = utf16(t, unicode.LittleEndian, `<?xml version="1.0" encoding="UTF-16"?>`+part)
		backslashed[strings.ToUpper(strings.ReplaceAll(name, "/", `\`))] = part
	}
	for name, b := range map[string]book{
		"usual":                           usual,
		"prefixes":                        prefixed.replacing(sheetPart, "<x:c ", `<x:c xmlns:r="urn:r" `),
		"strict":                          strict,
		"UTF-16":                          wide,
		"backslashes and capitals":        backslashed,
		"a byte order mark":               usual.with(sheetPart, "\uFEFF"+usual[sheetPart]),
		"Latin-1":                         usual.with(stylesPart, "<?xml version='1.0' encoding='ISO-8859-1'?><!--\xe9-->"+usual[stylesPart]),
		"absolute targets":                usual.replacing(bookLinks, `Target="`, `Target="/xl/`),
		"targets that go up":              usual.replacing(bookLinks, `Target="`, `Target="..\XL\.\`),
		"an escaped target":               usual.moved(sheetPart, "xl/my sheet.xml").replacing(bookLinks, "worksheets/sheet1", "my%20sheet"),
		"strings elsewhere":               strict.moved(stringsPart, "text.xml").replacing(bookLinks, "sharedStrings.xml", "../text.xml"),
		"styles elsewhere":                usual.moved(stylesPart, "xl/looks.xml").replacing(bookLinks, "styles.xml", "looks.xml"),
		"parts that no relationship has":  usual.without(packageLinks).with(bookLinks, links(link("r1", "worksheet", "/"+sheetPart))),
		"no references":                   usual.with(sheetPart, regexp.MustCompile(` r="\w+"`).ReplaceAllString(usual[sheetPart], "")),
		"empty references":                usual.with(sheetPart, regexp.MustCompile(` r="\w+"`).ReplaceAllString(usual[sheetPart], ` r=""`)),
		"empty attributes":                usual.replacing(sheetPart, `t="s"`, `t="s" s=""`).replacing(sheetPart, "<row ", `<row ht="" `),
		"a stale reference":               newBook(`<row><c r="A1" t="s"><v>2</v></c><c r="B1" s="1"><v>46082</v></c></row>`),
		"a row that starts twice":         usual.replacing(sheetPart, `<c r="B2"`, `</row><row r="2"><c r="B2"`),
		"cells out of order":              newBook(`<row r="2"><c r="B2" s="1"><v>46082</v></c><c r="a2" t="s"><v>2</v></c></row>`),
		"indented":                        usual.replacing(sheetPart, "><", ">\n <").replacing(sheetPart, "<v>", "<v> "),
		"a damaged part that is not used": usual.with("xl/theme/theme1.xml", strings.Repeat("<a>", 1000)),
		"the workbook at the top": usual.moved(bookPart, "book.xml").replacing(packageLinks, bookPart, "book.xml").
			replacing(bookLinks, `Target="`, `Target="xl/`).moved(bookLinks, "_rels/book.xml.rels"),
		"a chart first": usual.replacing(bookPart, "<sheets>", `<sheets><sheet name="Chart" r:id="r9"/>`).
			replacing(bookLinks, "</Rel", link("r9", "chartsheet", "chart.xml")+"</Rel").with("xl/chart.xml", "<chartsheet/>"),
		"a style offered twice": usual.replacing(stylesPart, `<xf numFmtId="14"/>`, `<mc:AlternateContent><mc:Choice><xf/></mc:Choice>`+
			`<mc:Fallback><xf numFmtId="14"/></mc:Fallback></mc:AlternateContent>`),
		"formats for other uses": usual.replacing(stylesPart, "<cellXfs>",
			`<cellStyleXfs><xf/></cellStyleXfs><dxfs><numFmt numFmtId="14" formatCode="0"/></dxfs><cellXfs>`),
	} {
		t.Run(name, func(t *testing.T) {
			Equal(t, "the records", b.records(t, noFlags), []string{`2 {"id":"shared","value":"2026-03-01"}`})
			Equal(t, "the warnings", Must(b.open(t, noFlags))(t), "")
		})
	}
}

func TestWorkbookNeedsNoStylesOrSharedStrings(t *testing.T) {
	b := newBook(`<row><c r="A4" s="7"><v>1</v></c><c s="1"><v>2.5</v></c></row>`).without(stringsPart)
	for _, b := range []book{b.without(stylesPart), b.with(stylesPart, ""), b.with(stylesPart, "<styleSheet/>")} {
		Equal(t, b[stylesPart], b.records(t, noFlags), []string{`4 {"id":"1","value":"2.5"}`})
	}
}

func TestCellGivesItsText(t *testing.T) {
	const rich = `<r><rPr><b/></rPr><t>東</t></r><r><t xml:space="preserve">京 </t></r><rPh sb="0" eb="2"><t>トウキョウ</t></rPh>`
	for cell, want := range map[string]string{
		`<c t="s"><v>0</v></c>`:                                     "東京 ",
		`<c t="inlineStr"><is>` + rich + `</is></c>`:                "東京 ",
		`<c><is><t><![CDATA[a<]]>&amp;b</t></is></c>`:               "a<&b",
		`<c t="inlineStr" s="1"><v>45000</v></c>`:                   "45000",
		`<c t="str"><f>A1</f><v>1.10_x0009_</v></c>`:                `1.10\t`,
		`<c t="b"><v>1</v></c>`:                                     "true",
		`<c t="b" s="1"><v>0</v></c>`:                               "false",
		`<c t="b"><v>TRUE</v></c>`:                                  "true",
		`<c t=""><v>untyped</v></c>`:                                "untyped",
		`<c t="d" s="1"><v>2026-03-01T00:00:00.000</v></c>`:         "2026-03-01",
		`<c t="d" s="1"><v>2026-03-01T09:29:59.9999999</v></c>`:     "2026-03-01T09:30:00",
		`<c t="d"><v>2026-03-01</v></c>`:                            "2026-03-01",
		`<c t="d"><v>2026-03-01T09:30:00+02:00</v></c>`:             "2026-03-01T09:30:00+02:00",
		`<c t="d"><v>09:30:00.00000000000004</v></c>`:               "09:30:00",
		"a_x000D__x000a_b _xD83D__xDE00_ _x005F_x000D_ _x12_ _x00e": `a\r\nb 😀 _x000D_ _x12_ _x00e`,
		"#N/A": "#N/A",
	} {
		b := newBook(rowOf(2, "x", cell)).replacing(stringsPart, "<t>first</t>", rich)
		Equal(t, cell, b.records(t, noFlags), []string{`2 {"id":"x","value":"` + want + `"}`})
	}
}

// formatted has one number, in a format that is a code or the id of a built-in one.
func formatted[Format string | int](number string, format Format) book {
	b := newBook(rowOf(2, "x", `<c s="1"><v>`+number+`</v></c>`))
	if code, isCode := any(format).(string); isCode {
		return b.replacing(stylesPart, "<cellXfs>", `<numFmts><numFmt numFmtId="14" formatCode='`+code+`'/></numFmts><cellXfs>`)
	}
	return b.replacing(stylesPart, "14", fmt.Sprint(format))
}

func TestWorkbookKeepsDigitsAndGivesISODates(t *testing.T) {
	for _, test := range []struct {
		book book
		want string
	}{
		{formatted("19.899999999999999", 0), "19.9"},
		{formatted("19.899999999999999", `#,##0" days";[Red]-0`), "19.9"},
		{formatted("12345678901234567890", "0.00E+00"), "12345678901234567890"},
		{formatted("0.30000000000000004", "0%"), "0.30000000000000004"},
		{formatted("-1.5E-7", "General"), "-0.00000015"},
		{formatted("2", `0"[h]"`), "2"},
		{formatted("1234.5", "#,##0 USD"), "1234.5"},
		{formatted("1234.5", "Estándar"), "1234.5"},
		{formatted("46082", "dd/mm/yy"), "2026-03-01"},
		{formatted("46082.396", "[$-409]mmm d"), "2026-03-01T09:30:14.4"},
		{formatted("46082", "d.m.yyyy h:mm"), "2026-03-01T00:00:00"},
		{formatted("46082", 22), "2026-03-01T00:00:00"},
		{formatted("1", 14), "1900-01-01"},
		{formatted("-1", 14), "1899-12-29"},
		{formatted("44620", 14).replacing(bookPart, "<sheets>", `<workbookPr date1904="true"/><sheets>`), "2026-03-01"},
		{formatted("46082.396", "hh:mm"), "2026-03-01T09:30:14.4"},
		{formatted("46082.396", "mm:ss.0"), "2026-03-01T09:30:14.4"},
		{formatted("46082", 47), "2026-03-01T00:00:00"},
		{formatted("0.396", "[$-F400]h:mm:ss AM/PM"), "09:30:14.4"},
		{formatted("0", 20), "00:00:00"},
		{formatted("1899-12-31T09:30:00", 20).replacing(sheetPart, `s="1"`, `s="1" t="d"`), "09:30:00"},
		{formatted("1.5", "[h]:mm"), "36:00:00"},
		{formatted("1.5", "[MM]"), "36:00:00"},
		{formatted("-0.0001", "[ss].00"), "-00:00:08.64"},
		{formatted("-1.0625", 46), "-25:30:00"},
	} {
		Equal(t, test.book[stylesPart], test.book.records(t, noFlags), []string{`2 {"id":"x","value":"` + test.want + `"}`})
	}
}

func TestCellWithNoUsableValueFailsItsRow(t *testing.T) {
	for cell, want := range map[string]string{
		`<c t="e"><f>1/0</f><v>#DIV/0!</v></c>`: "cell B2 has the error #DIV/0!",
		`<c r="AB2" t="e"><v>#N/A</v></c>`:      "cell AB2 has the error #N/A",
		`<c t="s"><v>3</v></c>`:                 `cell B2 refers to the shared string "3", which the workbook does not have`,
		`<c t="s"><v>x</v></c>`:                 `cell B2 refers to the shared string "x", which the workbook does not have`,
		`<c s="1"><v>20260301</v></c>`:          "cell B2 has 20260301, which is out of range for a date or a time: format the cell as a number",
		`<c s="1"><v>NaN</v></c>`:               "cell B2 has NaN, which is out of range for a date or a time: format the cell as a number",
		`<c r="B3"><v>7</v></c>`:                "cell B3 is stored in row 2",
		`<c><v>NaN</v></c>`:                     "cell B2 has NaN, which is no number",
		`<c t="e"/>`:                            "cell B2 has the error #VALUE!",
		`<c r="A2"><v>7</v></c>`:                "cell A2 is in the file twice, with two values",
	} {
		records := newBook(rowOf(2, "x", cell), rowOf(3, "y")).records(t, noFlags)
		Equal(t, cell, records, []string{"2 ! " + want, `3 {"id":"y"}`})
	}
	Contains(t, formatted("-0.25", "hh:mm").records(t, noFlags)[0], "2 ! cell B2 has -0.25, which is negative", "[h]:mm")

	b := newBook().with(sheetPart, sheet(rowOf(1, "id", `<c t="e"><v>#REF!</v></c>`)+rowOf(2, "x", "y")))
	_, err := b.open(t, noFlags)
	Refused(t, err, "row 1 cannot be the header: cell B1 has the error #REF!", "--columns")
	Equal(t, "with --columns", b.records(t, input.Options{Columns: []string{"a", "b"}}), []string{`2 {"a":"x","b":"y"}`})
}

func TestFormulaWithNoResultIsNotDroppedSilently(t *testing.T) {
	for cell, warned := range map[string]bool{
		`<c><f>1+1</f><v/></c>`: true, `<c t="str"><f>1+1</f></c>`: true, `<c><f t="shared" si="0"/></c>`: true,
		`<c><f>1+1</f><v>2</v></c>`: false, `<c t="str"><f>""</f><v></v></c>`: false,
	} {
		warnings := Must(newBook(rowOf(2, cell)).open(t, noFlags))(t)
		Equal(t, cell, strings.Contains(warnings, "no saved result, as in cell A2"), warned)
	}
}

func TestMergedCellsAreReportedOrFilled(t *testing.T) {
	b := newBook(rowOf(2, "a", "North"), rowOf(3, "b"), rowOf(5, "c", "own"), rowOf(6, "d"), rowOf(7, "e"), rowOf(8, "f"),
		rowOf(10, "g", `<c t="e"><v>#N/A</v></c>`), rowOf(11, "h")).merging("A7:B7", "B2:B5", "B2:B5", "A2", "B8:B9", "B10:B11")
	Contains(t, Must(b.open(t, noFlags))(t), "merged cells (B2:B5, A7:B7, B8:B9, B10:B11)", "--fill-merged")
	Equal(t, "unfilled", b.records(t, noFlags)[1], `3 {"id":"b"}`)
	Equal(t, "the warnings once filled", Must(b.open(t, fillMerged))(t), "")
	Equal(t, "filled", b.records(t, fillMerged), []string{
		`2 {"id":"a","value":"North"}`, `3 {"id":"b","value":"North"}`, `5 {"id":"c","value":"North"}`, `6 {"id":"d"}`,
		`7 {"id":"e","value":"e"}`, `8 {"id":"f"}`, "10 ! cell B10 has the error #N/A", "11 ! cell B10 has the error #N/A",
	})
	blankAbove := newBook(rowOf(3, "a")).merging("A2:B3")
	Equal(t, "a range with no value", blankAbove.records(t, fillMerged), []string{`3 {"id":"a"}`})

	_, err := b.merging("A3:B3").open(t, fillMerged)
	Refused(t, err, "B2:B5 and A3:B3 overlap")
	_, err = readWith(fillMerged, "a,b\n1,2\n")
	Refused(t, err, "--fill-merged has no meaning")
}

func TestAPlaceholderForAFormulasResultIsReported(t *testing.T) {
	b := newBook(rowOf(2, "x", `<c><f>5*3</f><v>0</v></c>`))
	Equal(t, "with a real 0", Must(b.open(t, noFlags))(t), "")
	Contains(t, Must(b.replacing(bookPart, "</sheets>", `</sheets><calcPr fullCalcOnLoad="1"/>`).open(t, noFlags))(t), "as in cell B2")
}

func TestAnEmptyFirstSheetIsPassedOver(t *testing.T) {
	b := newBook(rowOf(2, "x", `<c t="inlineStr"><t>bare</t></c>`)).with("xl/empty.xml", sheet("")).
		replacing(bookPart, "<sheets>", `<sheets><sheet name="Sheet" r:id="r9"/>`).
		replacing(bookLinks, "<Relationships>", "<Relationships>"+link("r9", "worksheet", "empty.xml"))
	Equal(t, "the records", b.records(t, noFlags), []string{`2 {"id":"x","value":"bare"}`})
	Equal(t, "the warnings", Must(b.open(t, noFlags))(t), "")
}

func TestAFailedRowKeepsNoBadValueAndHasItsDecimalPoints(t *testing.T) {
	saved := newBook(rowOf(2, "1.234,5", `<c t="s"><v>99</v></c>`)).saved(t)
	file := Must(input.Options{DecimalComma: []string{"id"}}.Open("-", strings.NewReader(saved), limit))(t)
	Equal(t, "its text", string(Collect(t, file.Lines)[0].Data), "row:,1234.5,#VALUE!")
}

func TestHiddenRowsAndColumnsAreReportedAndRead(t *testing.T) {
	b := newBook(`<row hidden="1"/>`, strings.Repeat(`<row hidden="true"><c><v>1</v></c></row>`, 6), `<row ht="0"><c><v>1</v></c></row>`).
		replacing(sheetPart, "<sheetData>", `<cols><col min="1" hidden="0" width="10"/><col min="2" max="16384" hidden="1"/></cols><sheetData>`)
	Contains(t, Must(b.open(t, noFlags))(t), "hidden rows (3, 4, 5, 6, 7 and 2 more)", "hidden columns (B)")
	Equal(t, "the records", len(b.records(t, noFlags)), 7)
}

func TestWhatIsAboveTheHeaderGetsNoWarning(t *testing.T) {
	title := `<row hidden="1"><c t="e"><v>#REF!</v></c><c/><c><f>NOW()</f></c></row>`
	b := newBook().with(sheetPart, sheet(title+rowOf(2, "id")+rowOf(3, "a"))).merging("A1:B1")
	options := input.Options{HeaderRow: new(uint16(2))}
	Equal(t, "the warnings", Must(b.open(t, options))(t), "")
	Equal(t, "the records", b.records(t, options), []string{`3 {"id":"a"}`})
}

func TestChoiceOfSheet(t *testing.T) {
	const lookup = `<sheet name="Lookup" state="veryHidden" r:id="r9"/>`
	b := newBook(rowOf(2, "a")).with("xl/other.xml", sheet(rowOf(1, "id")+rowOf(2, "b"))).
		replacing(bookLinks, "</Rel", link("r9", "worksheet", "other.xml")+"</Rel").
		with(bookPart, tabs(lookup+`<sheet name="Data" r:id="r1"/><sheet name="Other" r:id="r9"/>`))
	Contains(t, Must(b.open(t, noFlags))(t), `only the sheet "Data" is read; --sheet chooses among Data, Other`)
	for name, id := range map[string]string{"": "a", "other": "b", "Lookup": "b"} {
		Equal(t, name, b.records(t, input.Options{Sheet: name}), []string{`2 {"id":"` + id + `"}`})
	}
	Equal(t, "only a hidden sheet", b.with(bookPart, tabs(lookup)).records(t, noFlags), []string{`2 {"id":"b"}`})
	_, err := b.open(t, input.Options{Sheet: "Date"})
	Refused(t, err, `no sheet "Date"`, "Data, Other")
}

func TestDamagedWorkbookIsRefusedBeforeAnyRow(t *testing.T) {
	b := newBook(strings.Repeat("<row><c><v>1</v></c></row>", 1500), "<!--last-->")
	ending := func(rows string) book { return b.replacing(sheetPart, "<!--last-->", rows) }
	for cause, b := range map[string]book{
		"a zip file with no sheet":              {"notes.txt": "hello"},
		"no sheet":                              b.with(bookPart, tabs("")),
		".xlsb workbook":                        b.moved(bookPart, "xl/workbook.bin").replacing(packageLinks, ".xml\"", ".bin\""),
		`the sheet "Data", but has no part`:     b.without(sheetPart),
		"cut short, inside <sheetData>":         b.replacing(sheetPart, "</sheetData></worksheet>", ""),
		"misplaced </row>":                      ending("<row><c></row>"),
		"sharedStrings.xml cannot be read":      b.replacing(stringsPart, "first", "&first"),
		"row 7 comes after row 1501":            ending(rowOf(7, "x")),
		"it has a row 1048577":                  ending(rowOf(1048577, "x")),
		`"XFE2000" is no cell`:                  ending(`<row><c r="XFE2000"/></row>`),
		`its cell "A2000" is in no row`:         ending(`<c r="A2000"><v>1</v></c>`),
		`in a merged range, "B-1" is no cell`:   b.merging("A1:B-1"),
		"its row 2000 has over 16384 cells":     ending(rowOf(2000, strings.Repeat("<c/>", 16385))),
		"its row 2001 has over 16384 cells":     ending(rowOf(2001, strings.Repeat(`<c r="A1"><v>1</v></c>`, 16385))),
		`opening charset "nonsense": htmlindex`: b.with(sheetPart, `<?xml version="1.0" encoding="nonsense"?>`+b[sheetPart]),
	} {
		_, err := b.open(t, noFlags)
		Refused(t, err, cause)
	}
	_, err := read(strings.Replace(b.saved(t), "<v>1</v>", "<v>2</v>", 1))
	Refused(t, err, sheetPart, "checksum error")
}
