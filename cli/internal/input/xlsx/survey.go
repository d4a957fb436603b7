package xlsx

import (
	"fmt"
	"strconv"
	"strings"
)

// Findings are where a sheet's rows differ from what a spreadsheet shows. Hidden rows and columns count only if they have a value.
type Findings struct {
	Merges, HiddenRows, HiddenColumns Places
	// Uncalculated are the formulas that have no saved result.
	Uncalculated Places
	HasValues    bool
}

// Places counts cells, ranges, rows or columns, and names the first few.
type Places struct {
	Count int
	first []string
}

func (p *Places) add(name string) {
	const named = 5
	p.Count++
	if p.Count <= named {
		p.first = append(p.first, name)
	}
}

func (p Places) String() string {
	names := strings.Join(p.first, ", ")
	if more := p.Count - len(p.first); more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}

// survey reads a sheet to its end. It also gives all the merged ranges, in reading order.
func survey(s *scanner, firstRow int) (found Findings, merges []area, _ error) {
	s.onUncalculated = func(at place) {
		if at.row >= firstRow {
			found.Uncalculated.add(at.String())
		}
	}
	var hasValue [lastColumn + 1]bool
	err := visitWithinLimits(s.next, func(row sparseRow) {
		found.HasValues = true
		if row.number < firstRow {
			return
		}
		if row.hidden {
			found.HiddenRows.add(strconv.Itoa(row.number))
		}
		for _, c := range row.cells {
			hasValue[c.column] = true
		}
	})
	if err != nil {
		return Findings{}, nil, err
	}
	for column, hiddenThrough := 1, 0; column <= lastColumn; column++ {
		hiddenThrough = max(hiddenThrough, s.hiddenThrough[column])
		if column <= hiddenThrough && hasValue[column] {
			found.HiddenColumns.add(columnName(column))
		}
	}
	merges = sortMerges(s.merges)
	for _, merge := range merges {
		if merge.last.row >= firstRow {
			found.Merges.add(merge.String())
		}
	}
	return found, merges, nil
}
