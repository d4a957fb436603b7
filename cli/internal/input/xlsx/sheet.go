package xlsx

import (
	"errors"
	"fmt"
	"io"
)

// A small file can stand for far more text than its own size: cells may share a long string, lie in far columns, or be filled
// from one merged cell. This bounds a sheet's text, with a byte for each cell, as it would be in CSV.
const maxSheetBytes = 256 << 20

// Reading says how to read a sheet.
type Reading struct {
	// FirstRow is where the table starts. The findings leave out what lies above it, such as a merged title.
	FirstRow int
	// FillMerged gives all cells of a merged range the value of its first cell.
	FillMerged bool
}

// Rows gives the next row, or io.EOF.
type Rows func() (Row, error)

type sparseRows func() (sparseRow, error)

// Read goes through a whole sheet before it gives any row, because merged ranges are listed after the rows. A sheet that is
// damaged or too large is therefore refused before any of it is used.
func (b *Book) Read(sheet Sheet, reading Reading) (Rows, Findings, error) {
	if b.archive[sheet.part] == nil {
		return nil, Findings{}, fmt.Errorf("damaged workbook: it lists the sheet %q, but has no part for it", sheet.Name)
	}
	v, err := b.readValues()
	if err != nil {
		return nil, Findings{}, err
	}
	scan := func() *scanner { return newScanner(b.archive.open(sheet.part), v) }
	findings, merges, err := survey(scan(), reading.FirstRow)
	if err != nil {
		return nil, Findings{}, err
	}
	next := scan().next
	if reading.FillMerged && len(merges) > 0 {
		filled := func() sparseRows { return (&filler{rows: scan().next, waiting: merges}).next }
		if err := visitWithinLimits(filled(), func(sparseRow) {}); err != nil {
			return nil, Findings{}, fmt.Errorf("with merged cells filled, %w", err)
		}
		next = filled()
	}
	return func() (Row, error) {
		row, err := next()
		return row.dense(), err
	}, findings, nil
}

func (b *Book) readValues() (values, error) {
	kinds, err := b.readStyles()
	if err != nil {
		return values{}, err
	}
	shared, err := b.readSharedStrings()
	return values{strings: shared, styles: kinds, calendar: calendar{from1904: b.from1904}, awaitCalculation: b.awaitCalculation}, err
}

func visitWithinLimits(next sparseRows, visit func(sparseRow)) error {
	for total := 0; ; {
		row, err := next()
		width, size := row.measure()
		total += width + size
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case size > maxRowBytes:
			return longRow(row.number)
		case total > maxSheetBytes:
			return fmt.Errorf("the sheet has over %d MiB of text by row %d, with a byte for each empty cell: "+
				"look for a long text that many cells repeat, or for values in far columns", maxSheetBytes>>20, row.number)
		}
		visit(row)
	}
}
