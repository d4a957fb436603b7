package input

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice/sluice/cli/internal/input/xlsx"
	"github.com/sluice/sluice/internal/record"
)

var errEmptySheet = errors.New("the sheet has no values")

func (o Options) openWorkbook(file io.Reader, limit int) (File, error) {
	book, err := xlsx.Open(file)
	if err != nil {
		return File{}, err
	}
	offered := slices.DeleteFunc(slices.Clone(book.Sheets), func(s xlsx.Sheet) bool { return s.Hidden })
	if len(offered) == 0 {
		offered = book.Sheets
	}
	if o.Sheet != "" {
		i := slices.IndexFunc(book.Sheets, func(s xlsx.Sheet) bool { return strings.EqualFold(s.Name, o.Sheet) })
		if i < 0 {
			return File{}, fmt.Errorf("it has no sheet %q with cells; its sheets are %s", o.Sheet, namesOf(offered))
		}
		offered = book.Sheets[i:][:1]
	}
	// Programs often leave an empty sheet before their own. Each try reads the shared strings again, so there are only a few.
	const mostEmpty = 5
	opened, err := o.openSheet(book, offered[0], limit)
	for tries := 0; errors.Is(err, errEmptySheet) && len(offered) > 1 && tries < mostEmpty; tries++ {
		offered = offered[1:]
		opened, err = o.openSheet(book, offered[0], limit)
	}
	if errors.Is(err, errEmptySheet) {
		opened, err = File{Lines: record.LinesOf(nil), Warnings: opened.Warnings}, nil
	}
	if len(offered) > 1 {
		choice := fmt.Sprintf("only the sheet %q is read; --sheet chooses among %s", offered[0].Name, namesOf(offered))
		opened.Warnings = append(opened.Warnings, choice)
		if err != nil {
			err = fmt.Errorf("%w; %s", err, choice)
		}
	}
	return opened, err
}

func namesOf(sheets []xlsx.Sheet) string {
	names := make([]string, len(sheets))
	for i, sheet := range sheets {
		names[i] = sheet.Name
	}
	return strings.Join(names, ", ")
}

// openSheet gives its warnings beside an error too, as merged cells may be why the header is refused.
func (o Options) openSheet(book *xlsx.Book, sheet xlsx.Sheet, limit int) (File, error) {
	reading := xlsx.Reading{FillMerged: o.FillMerged}
	if o.HeaderRow != nil {
		reading.FirstRow = int(*o.HeaderRow)
	}
	next, findings, err := book.Read(sheet, reading)
	if err != nil {
		return File{}, err
	}
	if !findings.HasValues {
		return File{Warnings: o.sheetWarnings(findings)}, errEmptySheet
	}
	opened, err := o.openTable(notBlank(next), ",", limit)
	opened.Warnings = append(opened.Warnings, o.sheetWarnings(findings)...)
	return opened, err
}

func notBlank(next xlsx.Rows) rows {
	return func() (row, error) {
		for {
			read, err := next()
			if err != nil {
				return row{}, err
			}
			if r := newRow(read.Number, read.Cells); len(r.cells) > 0 {
				r.badCell = read.Fault
				return r, nil
			}
		}
	}
}

func (o Options) sheetWarnings(found xlsx.Findings) (warnings []string) {
	warn := func(places xlsx.Places, format string) {
		if places.Count > 0 {
			warnings = append(warnings, fmt.Sprintf(format, places))
		}
	}
	warn(found.Uncalculated, "the workbook has formulas with no saved result, as in cell %s, and they are read as empty or as 0; "+
		"open it in a spreadsheet and save it")
	if !o.FillMerged {
		warn(found.Merges, "the sheet has merged cells (%s), and a range's value is only in its first cell; "+
			"--fill-merged gives it to the others")
	}
	warn(found.HiddenRows, "the sheet has hidden rows (%s), and they are read like the others; "+
		"delete them to leave them out, or unhide or unfilter them to end this warning")
	warn(found.HiddenColumns, "the sheet has hidden columns (%s), and they are read like the others; "+
		"delete them to leave them out, or unhide them to end this warning")
	return warnings
}
