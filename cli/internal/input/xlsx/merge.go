package xlsx

import (
	"cmp"
	"fmt"
	"slices"
)

// filledMerge is a merged range with the value of its first cell.
type filledMerge struct {
	area
	value cell
}

// filler gives each row the merged ranges that cross it. It adds no rows: where merges only make a row taller,
// the rows below would repeat its record.
type filler struct {
	rows sparseRows
	// waiting are the ranges that start below the last row, from the top down.
	waiting []area
	// crossing are the ranges that have a value and cross the last row, from the left.
	crossing []filledMerge
}

// sortMerges puts ranges in reading order, and drops repeats.
func sortMerges(merges []area) []area {
	slices.SortFunc(merges, func(a, b area) int { return cmp.Or(a.first.row-b.first.row, a.first.column-b.first.column) })
	return slices.Compact(merges)
}

// next gives a row whose merges are good until the next call.
func (f *filler) next() (sparseRow, error) {
	row, err := f.rows()
	if err != nil {
		return sparseRow{}, err
	}
	f.crossing = slices.DeleteFunc(f.crossing, func(m filledMerge) bool { return m.last.row < row.number })
	slices.SortStableFunc(row.cells, func(a, b cell) int { return a.column - b.column })
	for ; len(f.waiting) > 0 && f.waiting[0].first.row <= row.number; f.waiting = f.waiting[1:] {
		merge := f.waiting[0]
		i, hasValue := slices.BinarySearchFunc(row.cells, merge.first.column, func(c cell, column int) int { return c.column - column })
		if !hasValue || merge.first.row < row.number {
			continue
		}
		if err := f.add(filledMerge{merge, row.cells[i]}); err != nil {
			return sparseRow{}, err
		}
	}
	row.merges = f.crossing
	return row, nil
}

func (f *filler) add(merge filledMerge) error {
	// Only the first range that does not end left of the new one can overlap it.
	i, _ := slices.BinarySearchFunc(f.crossing, merge.first.column, func(m filledMerge, column int) int { return m.last.column - column })
	if i < len(f.crossing) && f.crossing[i].first.column <= merge.last.column {
		return fmt.Errorf("the merged ranges %s and %s overlap, so they cannot be filled", f.crossing[i].area, merge.area)
	}
	f.crossing = slices.Insert(f.crossing, i, merge)
	return nil
}
