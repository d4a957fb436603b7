package input

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// A workbook is kept in memory, so it has limits: as a file, and unzipped.
const maxWorkbookBytes, maxUnzippedBytes = 32 << 20, 128 << 20

var errWorkbookTooLarge = fmt.Errorf("a workbook may have %d MiB, and %d MiB unzipped: save it as CSV, which has no limit",
	maxWorkbookBytes>>20, maxUnzippedBytes>>20)

func (o Options) openWorkbook(file io.Reader, limit int) (File, error) {
	book, err := readWorkbook(file)
	if err != nil {
		return File{}, err
	}
	sheets := slices.DeleteFunc(book.GetSheetList(), func(name string) bool {
		visible, _ := book.GetSheetVisible(name) // The name is the book's own.
		return !visible && name != o.Sheet
	})
	if len(sheets) == 0 {
		return File{}, errors.New("it is a zip file with no sheet: Sluice reads .xlsx workbooks, and files compressed by gzip, zlib or zstd")
	}
	sheet := cmp.Or(o.Sheet, sheets[0])
	next, err := rowsOf(book, sheet)
	if _, absent := errors.AsType[excelize.ErrSheetNotExist](err); absent {
		return File{}, fmt.Errorf("it has no sheet %q; its sheets are %s", sheet, strings.Join(sheets, ", "))
	}
	var opened File
	if err == nil {
		opened, err = o.openTable(next, ",", limit)
	}
	opened.Warnings = append(opened.Warnings, formulaWarnings(book)...)
	if o.Sheet == "" && len(sheets) > 1 {
		choice := fmt.Sprintf("only the sheet %q is read; --sheet chooses among %s", sheet, strings.Join(sheets, ", "))
		opened.Warnings = append(opened.Warnings, choice)
		if err != nil {
			err = fmt.Errorf("%w; %s", err, choice)
		}
	}
	return opened, err
}

func readWorkbook(file io.Reader) (*excelize.File, error) {
	zipped, err := io.ReadAll(io.LimitReader(file, maxWorkbookBytes+1))
	if err != nil {
		return nil, err
	}
	if len(zipped) > maxWorkbookBytes {
		return nil, errWorkbookTooLarge
	}
	archive, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		return nil, fmt.Errorf("damaged workbook: %w", err)
	}
	room := uint64(maxUnzippedBytes)
	for _, part := range archive.File {
		if part.UncompressedSize64 > room {
			return nil, errWorkbookTooLarge
		}
		room -= part.UncompressedSize64
	}
	// With equal limits, no part goes to a temporary file, where a kill would leave it.
	limits := excelize.Options{UnzipSizeLimit: maxUnzippedBytes, UnzipXMLSizeLimit: maxUnzippedBytes}
	book, err := excelize.OpenReader(bytes.NewReader(zipped), limits)
	if err != nil {
		return nil, fmt.Errorf("it is a zip file, but no sound .xlsx workbook: %w", err)
	}
	return book, nil
}

// rowsOf streams a sheet twice over, as stored and as shown. Asking for a cell's type or style would load
// the whole sheet, at many times its size.
func rowsOf(book *excelize.File, sheet string) (rows, error) {
	cells, err := newCellReader(book)
	if err != nil {
		return nil, err
	}
	stored, err := book.Rows(sheet)
	if err != nil {
		return nil, err
	}
	shown, err := book.Rows(sheet)
	number := 0
	return func() (row, error) {
		for stored.Next() && shown.Next() {
			number++
			values, storedErr := stored.Columns(excelize.Options{RawCellValue: true})
			kinds, shownErr := shown.Columns()
			if err := cmp.Or(storedErr, shownErr); err != nil {
				return row{}, fmt.Errorf("reading row %d: %w", number, err)
			}
			for i := range min(len(values), len(kinds)) {
				values[i] = cells.text(values[i], kinds[i])
			}
			if r := newRow(number, values); len(r.cells) > 0 {
				return r, nil
			}
		}
		return row{}, cmp.Or(stored.Error(), io.EOF)
	}, err
}
