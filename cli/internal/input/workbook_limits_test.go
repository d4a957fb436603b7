package input_test

import (
	"archive/zip"
	"fmt"
	"runtime"
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

func TestWorkbookPastTheLimitIsRefusedUnread(t *testing.T) {
	var file strings.Builder
	archive := zip.NewWriter(&file)
	Must(archive.CreateRaw(&zip.FileHeader{Name: sheetPart, Method: zip.Deflate, UncompressedSize64: 129 << 20}))(t)
	Check(t, archive.Close())
	_, err := read(file.String())
	Refused(t, err, "128 MiB unzipped", "save it as CSV")
}

func TestDeepXMLIsRefusedInEveryPartThatIsRead(t *testing.T) {
	b := newBook()
	for name, part := range b {
		_, err := b.with(name, strings.Replace(part, ">", ">"+strings.Repeat("<a>", 100), 1)).open(t, noFlags)
		Refused(t, err, name, "nested over 100 deep")
	}
}

func TestWorkbookThatWouldFillTheMemoryIsRefused(t *testing.T) {
	const reuse = `<c t="s"><v>0</v></c>`
	long, repeat := strings.Repeat("x", 5<<20), strings.Repeat
	sharing := func(rows string) book { return newBook(rows).replacing(stringsPart, "first", long) }
	for cause, b := range map[string]book{
		"over 256 MiB of text by row 53":    sharing(repeat("<row>"+reuse+"</row>", 1000)),
		"over 256 MiB of text by row 16384": newBook(repeat(`<row><c r="XFD"><v>1</v></c></row>`, 20_000)),
		"row 2 has over 16 MiB of text":     sharing("<row>" + repeat(reuse, 4) + "<cut short"),
		"a text or a tag of over 8 MiB":     newBook(`<row r="` + long + long + `"/>`),
		"text or a tag of over 8 MiB":       newBook(rowOf(2, "<c><v>"+long+"<!---->"+long+"</v></c>")),
		"a tag of over 8 MiB":               newBook(rowOf(2, "<c><is>"+repeat("<t>"+long+"</t>", 2)+"</is></c>")),
		"over 200000 attributes":            newBook("<row " + repeat(`a="" `, 300_000) + "/>"),
		"over 2500000 shared strings":       newBook().replacing(stringsPart, "<si/>", repeat("<si/>", 2_500_000)),
		"over 524288 styles":                newBook().replacing(stylesPart, "<cellXfs>", "<cellXfs>"+repeat("<xf/>", 1<<19)),
		"over 1024 bytes long":              formatted("1", repeat("0", 2000)),
		"over 1048576 merged ranges":        newBook().merging(strings.Fields(repeat("1:2 ", 1<<20+1))...),
		"over 65536 sheets":                 newBook().with(bookPart, tabs(repeat("<sheet/>", 70_000))),
		"over 255 bytes long":               newBook().replacing(bookPart, "Data", repeat("Data", 100)),
		"is over 4 MiB long":                newBook().replacing(bookLinks, "r3", long),
		"over 100000 parts":                 newBook().with("entries", repeat("PK\x01\x02", 100_000)),
	} {
		_, err := b.open(t, noFlags)
		Refused(t, err, cause)
	}
	_, err := sharing(rowOf(2, reuse)).merging("A2:D2").open(t, fillMerged)
	Refused(t, err, "with merged cells filled, row 2 has over 16 MiB of text")
	_, err = newBook(repeat("<row><c><v>1</v></c></row>", 10_000)).merging("A2:XFD1048576").open(t, fillMerged)
	Refused(t, err, "with merged cells filled, the sheet has over 256 MiB of text")

	Equal(t, "a long text fails alone", sharing(rowOf(2, reuse)+rowOf(3, "a")).records(t, noFlags),
		[]string{fmt.Sprintf("2 ! the record is %d bytes long, over the limit of 300", len(long)+len(`{"id":""}`)), `3 {"id":"a"}`})
	Equal(t, "the last cell fails alone", newBook(rowOf(2, "a"), `<row><c r="XFD1048576"><v>1</v></c></row>`).records(t, noFlags),
		[]string{`2 {"id":"a"}`, "1048576 ! the row has 16384 cells, and the header names 2 columns"})
}

func TestLongRowIsRefusedWithoutACopy(t *testing.T) {
	b := newBook(rowOf(2, "a", `<c t="s"><v>0</v></c>`)).replacing(stringsPart, "first", strings.Repeat("x", 5<<20))
	file := Must(noFlags.Open("-", strings.NewReader(b.saved(t)), limit))(t)
	var (
		before, after runtime.MemStats
		kept          []string
	)
	runtime.ReadMemStats(&before)
	for line, err := range file.Lines {
		Check(t, err)
		kept = append(kept, string(line.Data))
	}
	runtime.ReadMemStats(&after)
	Equal(t, "the row's start", kept, []string{"row:,a," + strings.Repeat("x", 193) + "…"})
	Equal(t, "it allocated less than the row's size", after.TotalAlloc-before.TotalAlloc < 5<<20, true)
}
