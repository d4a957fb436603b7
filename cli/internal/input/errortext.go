package input

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A spreadsheet saves its errors in CSV as these texts. Only a workbook can say that a cell is an error.
var errorTexts = []string{"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}

var anyErrorText = regexp.MustCompile(`^#[A-Z][A-Z0_/]+[!?]?$`)

// IsStillBad reports whether a cell of an exported row is an error, in a row that has failed for a workbook's bad cell.
func IsStillBad(cell, failure string) bool {
	return strings.HasPrefix(failure, "cell ") && anyErrorText.MatchString(cell)
}

// errorTextWarnings names the first text that looks like an error, and would be stored.
func (t *table) errorTextWarnings(sample []row) []string {
	for _, r := range sample {
		column := slices.IndexFunc(r.cells, func(cell string) bool { return slices.Contains(errorTexts, cell) })
		if column >= 0 && t.refusalOf(r) == "" {
			return []string{fmt.Sprintf("%q in row %d, column %.100q, looks like a spreadsheet's error, and is read as text; correct or clear it",
				r.cells[column], r.number, t.columns[column])}
		}
	}
	return nil
}
