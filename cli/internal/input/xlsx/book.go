// Package xlsx streams the rows of a workbook as text.
//
// It stands on archive/zip and encoding/xml because excelize cannot do the job: its row reader hides a cell's type, so an
// error looks like text, it drops a cell that it cannot parse, and it loads whole parts with no bound on their depth or size.
package xlsx

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// Excel allows a sheet's name 31 characters. These bounds leave room for other writers.
const maxSheets, maxSheetNameBytes = 1 << 16, 255

var errNoSheet = errors.New("it is a zip file with no sheet: Sluice reads .xlsx workbooks, and files compressed by gzip, zlib or zstd")

// Book is a workbook whose sheets are known, but not yet read.
type Book struct {
	// Sheets has at least one sheet, in the order of the tabs. It leaves out charts, which have no cells.
	Sheets []Sheet

	archive                    archive
	stringsPart, stylesPart    string
	from1904, awaitCalculation bool
}

// Sheet is one tab of a workbook.
type Sheet struct {
	Name   string
	Hidden bool
	part   string
}

// Open reads a workbook into memory, still zipped.
func Open(file io.Reader) (*Book, error) {
	parts, err := readArchive(file)
	if err != nil {
		return nil, err
	}
	ofPackage, err := parts.relationshipsOf("")
	if err != nil {
		return nil, err
	}
	main := ofPackage.target("officedocument", "xl/workbook.xml")
	switch {
	case parts[main] == nil:
		return nil, errNoSheet
	case path.Ext(main) == ".bin":
		return nil, errors.New("it is an .xlsb workbook: save it as .xlsx, or as CSV")
	}
	related, err := parts.relationshipsOf(main)
	if err != nil {
		return nil, err
	}
	book := &Book{
		archive:     parts,
		stringsPart: related.target("sharedstrings", path.Join(path.Dir(main), "sharedstrings.xml")),
		stylesPart:  related.target("styles", path.Join(path.Dir(main), "styles.xml")),
	}
	if err := book.readSheetList(parts.open(main), related); err != nil {
		return nil, err
	}
	if len(book.Sheets) == 0 {
		return nil, errNoSheet
	}
	return book, nil
}

func (b *Book) readSheetList(p *part, related relationships) error {
	byID := map[string]relationship{}
	for _, r := range related {
		byID[r.id] = r
	}
	for section := range p.children(p.root()) {
		if section.name == "workbookPr" {
			b.from1904 = b.from1904 || section.flag("date1904")
		}
		if section.name == "calcPr" {
			b.awaitCalculation = section.flag("fullCalcOnLoad")
		}
		if section.name != "sheets" {
			continue
		}
		for tab := range p.children(section) {
			name, content := tab.attribute("name"), byID[tab.attribute("id")]
			switch {
			case len(b.Sheets) == maxSheets:
				return fmt.Errorf("the workbook has over %d sheets", maxSheets)
			case len(name) > maxSheetNameBytes:
				return fmt.Errorf("the name of the sheet %.31q is over %d bytes long", name, maxSheetNameBytes)
			case tab.name == "sheet" && content.kind != "chartsheet" && content.kind != "dialogsheet":
				hidden := strings.HasSuffix(strings.ToLower(tab.attribute("state")), "hidden") // There is also veryHidden.
				b.Sheets = append(b.Sheets, Sheet{Name: unescape(name), Hidden: hidden, part: content.target})
			}
		}
	}
	return p.err
}
