package xlsx

import (
	"cmp"
	"fmt"
	"io"
)

// maxRowBytes bounds the text of a row. A shorter row that is too long for a record fails alone.
const maxRowBytes = 16 << 20

const maxMerges = 1 << 20

// badValue stands in a failed row for a cell that has no usable value, so that its export cannot be taken for data.
const badValue = "#VALUE!"

// scanner reads a sheet's part from start to end: its rows, and on the way what the sheet says about them.
type scanner struct {
	*part
	values values
	// sheet is the root. data is the element that holds the rows, or has no name while the scanner is outside it.
	sheet, data element
	// ahead is a row that has started, and whose cells are still to be read.
	ahead    element
	previous int

	// hiddenThrough has, for the first column of each hidden range, the last.
	hiddenThrough map[int]int
	merges        []area
	// onUncalculated is told of each formula that has no saved result.
	onUncalculated func(place)
}

func newScanner(p *part, v values) *scanner {
	return &scanner{part: p, values: v, sheet: p.root(), hiddenThrough: map[int]int{}, onUncalculated: func(place) {}}
}

// next gives the next row that has a value, or io.EOF.
func (s *scanner) next() (sparseRow, error) {
	for s.ahead.name != "" || s.findRow() {
		row := sparseRow{number: s.ahead.integer("r"), hidden: s.ahead.hidden("ht")}
		s.readCells(&row, s.ahead)
		// Some writers start a row again for each of its cells.
		for s.findRow() && s.ahead.integer("r") == row.number {
			s.readCells(&row, s.ahead)
		}
		switch {
		case row.number < 0 || row.number > lastRow:
			s.fail(fmt.Errorf("it has a row %d, and a sheet's rows are 1 to %d", row.number, lastRow))
		case row.number <= s.previous && len(row.cells) > 0:
			s.fail(fmt.Errorf("its row %d comes after row %d", row.number, s.previous))
		}
		s.previous = max(s.previous, row.number)
		if s.err != nil {
			break
		}
		if len(row.cells) > 0 {
			return row, nil
		}
	}
	return sparseRow{}, cmp.Or(s.err, io.EOF)
}

// findRow puts the start of the next row in ahead.
func (s *scanner) findRow() (found bool) {
	s.ahead = element{}
	for s.data.name != "" || s.findData() {
		for e := range s.children(s.data) {
			switch e.name {
			case "row":
				s.ahead = e
				return true
			case "c":
				s.fail(fmt.Errorf("its cell %.20q is in no row", e.attribute("r")))
			}
		}
		s.data = element{}
	}
	return false
}

func (s *scanner) findData() (found bool) {
	for section := range s.children(s.sheet) {
		switch section.name {
		case "sheetData":
			s.data = section
			return true
		case "cols":
			s.readColumns(section)
		case "mergeCells":
			s.readMerges(section)
		}
	}
	return false
}

// readCells also numbers the row, if it has no number: by its first cell, or else as the one after the row before.
func (s *scanner) readCells(row *sparseRow, start element) {
	column := 0
	for c := range s.children(start) {
		if c.name != "c" {
			continue
		}
		at, err := parsePlace(c.attribute("r"))
		if err != nil {
			s.fail(err)
		}
		row.number, column = cmp.Or(row.number, max(at.row, s.previous+1)), cmp.Or(at.column, column+1)
		if read := s.readCell(c, place{row.number, column}); read.text != "" {
			if at.row != 0 && at.row != row.number && start.integer("r") != 0 {
				read.text, read.fault = badValue, fmt.Sprintf("cell %s is stored in row %d", at, row.number)
			}
			row.cells, row.size = append(row.cells, read), row.size+len(read.text)
		}
		switch {
		case column > lastColumn || len(row.cells) > lastColumn:
			s.fail(fmt.Errorf("its row %d has over %d cells", row.number, lastColumn))
		case row.size > maxRowBytes:
			s.fail(longRow(row.number))
		}
	}
	row.number = cmp.Or(row.number, s.previous+1)
}

func longRow(number int) error {
	return fmt.Errorf("row %d has over %d MiB of text", number, maxRowBytes>>20)
}

func (s *scanner) readCell(c element, at place) cell {
	stored := s.storedCell(c)
	if stored.uncalculated() || s.values.awaitCalculation && stored.hasFormula && stored.value == "0" {
		s.onUncalculated(at)
	}
	text, err := s.values.text(stored)
	if err != nil {
		if stored.dataType != "e" || stored.value == "" {
			stored.value = badValue
		}
		return cell{column: at.column, text: stored.value, fault: fmt.Sprintf("cell %s %v", at, err)}
	}
	return cell{column: at.column, text: text}
}

func (s *scanner) readColumns(list element) {
	for e := range s.children(list) {
		if first := e.integer("min"); e.hidden("width") && first >= 1 && first <= lastColumn {
			s.hiddenThrough[first] = max(s.hiddenThrough[first], first, e.integer("max"))
		}
	}
}

func (s *scanner) readMerges(list element) {
	for e := range s.children(list) {
		reference := e.attribute("ref")
		switch merge, err := parseArea(reference); {
		case err != nil:
			s.fail(fmt.Errorf("in a merged range, %w", err))
		case len(s.merges) == maxMerges:
			s.fail(fmt.Errorf("it has over %d merged ranges", maxMerges))
		case reference != "" && merge.first != merge.last:
			s.merges = append(s.merges, merge)
		}
	}
}
