package mend

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/cli/internal/terminal"
)

var (
	// A spreadsheet would save these in a form of its own: 00501, 0E8, long digits, dates, times, amounts.
	rewritten = regexp.MustCompile(`(?i)^\s*(?:true|false|` +
		`\(?\p{Sc}?\s*\.?\d[\d\s.,:/%)\p{Sc}+ETZ-]*(?:[AP]M)?|` +
		`(?:\d+[ -]?)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s.,-]*\d[\d\s,-]*|` +
		`\d+[ -]?[a-z]{3})\s*$`)
	// A spreadsheet saves short numbers unchanged. A number with three decimals is not among them, because
	// --decimal-comma would take its point for a thousands mark.
	shortInteger = regexp.MustCompile(`^(?:0|[1-9]\d{0,10})$`)
	shortDecimal = regexp.MustCompile(`^(?:0|[1-9]\d{0,5})\.(?:\d?|\d{3})[1-9]$`)
)

// protect puts an apostrophe before text that a spreadsheet would run or change. Text with characters that
// act on a terminal is spelled out in quotes as well.
func protect(cell string, delimiter rune) string {
	visible := strings.NewReplacer("\n", "", "\t", "").Replace(cell)
	switch {
	case terminal.Safe(visible) != visible || !utf8.ValidString(cell):
		return "'" + strconv.Quote(cell)
	case shortInteger.MatchString(cell), delimiter == ',' && shortDecimal.MatchString(cell): // Semicolons go with decimal commas.
		return cell
	case terminal.IsFormula(cell), strings.HasPrefix(cell, "'"), rewritten.MatchString(cell):
		return "'" + cell
	}
	return cell
}

func unprotect(cell string) string {
	text, protected := strings.CutPrefix(cell, "'")
	if spelled, err := strconv.Unquote(text); protected && err == nil && text[0] == '"' {
		return spelled
	}
	return text
}
