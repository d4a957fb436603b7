package input_test

import (
	"archive/zip"
	"fmt"
	"html"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/cli/internal/input"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	packageLinks, bookPart, bookLinks  = "_rels/.rels", "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
	sheetPart, stringsPart, stylesPart = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/styles.xml"
	linkTypes                          = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
)

// book is a workbook's parts, by name.
type book map[string]string

// newBook has one sheet, with the header id and value above the given rows. Its shared string 2 is "shared", and its style 1 is a date.
func newBook(rows ...string) book {
	return book{
		packageLinks: links(link("r1", "officeDocument", bookPart)),
		bookPart:     tabs(`<sheet name="Data" sheetId="1" r:id="r1"/>`),
		bookLinks: links(link("r1", "worksheet", "worksheets/sheet1.xml"),
			link("r2", "sharedStrings", "sharedStrings.xml"), link("r3", "styles", "styles.xml")),
		sheetPart:   sheet(rowOf(1, "id", "value") + strings.Join(rows, "")),
		stringsPart: `<sst><si><t>first</t></si><si/><si><t>shared</t></si></sst>`,
		stylesPart:  `<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>`,
	}
}

func links(each ...string) string {
	return "<Relationships>" + strings.Join(each, "") + "</Relationships>"
}

func link(id, kind, target string) string {
	return fmt.Sprintf(`<Relationship Id="%s" Type="%s/%s" Target="%s"/>`, id, linkTypes, kind, target)
}

func tabs(sheets string) string {
	return `<workbook xmlns:r="` + linkTypes + `"><sheets>` + sheets + `</sheets></workbook>`
}

func sheet(rows string) string { return "<worksheet><sheetData>" + rows + "</sheetData></worksheet>" }

// rowOf takes each cell as text, or as XML if it starts with <c.
func rowOf(number int, cells ...string) string {
	for i, cell := range cells {
		if !strings.HasPrefix(cell, "<c") {
			cells[i] = `<c t="inlineStr"><is><t>` + html.EscapeString(cell) + `</t></is></c>`
		}
	}
	return fmt.Sprintf(`<row r="%d">%s</row>`, number, strings.Join(cells, ""))
}

func (b book) with(part, content string) book {
	changed := maps.Clone(b)
	changed[part] = content
	return changed
}

func (b book) without(part string) book {
	changed := maps.Clone(b)
	delete(changed, part)
	return changed
}

func (b book) moved(from, to string) book { return b.without(from).with(to, b[from]) }

func (b book) replacing(part, old, replacement string) book {
	return b.with(part, strings.ReplaceAll(b[part], old, replacement))
}

func (b book) merging(ranges ...string) book {
	list := `<mergeCells><mergeCell ref="` + strings.Join(ranges, `"/><mergeCell ref="`) + `"/></mergeCells>`
	return b.replacing(sheetPart, "</sheetData>", "</sheetData>"+list)
}

func (b book) saved(t *testing.T) string {
	var file strings.Builder
	archive := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(b)) {
		part := Must(archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store}))(t)
		Must(io.WriteString(part, b[name]))(t)
	}
	Check(t, archive.Close())
	return file.String()
}

func (b book) records(t *testing.T, options input.Options) []string {
	t.Helper()
	return Must(readWith(options, b.saved(t)))(t)
}

// open gives the warnings as lines of one text.
func (b book) open(t *testing.T, options input.Options) (warnings string, _ error) {
	file, err := options.Open("-", strings.NewReader(b.saved(t)), limit)
	return strings.Join(file.Warnings, "\n"), err
}
