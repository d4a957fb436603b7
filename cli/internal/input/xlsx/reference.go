package xlsx

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A sheet ends at the cell XFD1048576. Rows and columns count from 1.
const lastRow, lastColumn = 1 << 20, 1 << 14

// place is a cell's row and column. Either is 0 if a reference leaves it out.
type place struct{ row, column int }

func parsePlace(reference string) (at place, _ error) {
	rest := strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(reference), "$", ""))
	for ; rest != "" && rest[0] >= 'A' && rest[0] <= 'Z' && at.column <= lastColumn; rest = rest[1:] {
		at.column = at.column*26 + int(rest[0]-'A') + 1
	}
	row, err := strconv.Atoi(cmp.Or(rest, "0"))
	if err != nil || row < 0 || row > lastRow || at.column > lastColumn {
		return place{}, fmt.Errorf("%.20q is no cell from A1 to XFD1048576", reference)
	}
	at.row = row
	return at, nil
}

func (p place) String() string { return columnName(p.column) + strconv.Itoa(p.row) }

func columnName(column int) (name string) {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for ; column > 0; column = (column - 1) / len(letters) {
		name = string(letters[(column-1)%len(letters)]) + name
	}
	return name
}

// area is a rectangle of cells, from its top left to its bottom right.
type area struct{ first, last place }

// parseArea also takes whole columns and rows, as in A:B and 2:3.
func parseArea(reference string) (area, error) {
	start, end, _ := strings.Cut(reference, ":")
	from, fromErr := parsePlace(start)
	to, toErr := parsePlace(cmp.Or(end, start))
	top, bottom := cmp.Or(from.row, 1), cmp.Or(to.row, lastRow)
	left, right := cmp.Or(from.column, 1), cmp.Or(to.column, lastColumn)
	return area{place{min(top, bottom), min(left, right)}, place{max(top, bottom), max(left, right)}}, cmp.Or(fromErr, toErr)
}

func (a area) String() string { return a.first.String() + ":" + a.last.String() }
