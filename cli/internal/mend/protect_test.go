package mend

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/cli/internal/terminal"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestOnlyWhatASpreadsheetWouldRunOrChangeIsProtected(t *testing.T) {
	for _, cell := range []string{
		"=1+1", " @SUM(A1)", "-5", "'x", "00501", "0E8", "123456789012", "19.90", "1.234",
		"2026-03-01", "9:30 PM", "5%", "$5", "MARCH1", "true",
	} {
		Equal(t, cell, protect(cell, ','), "'"+cell)
	}
	for _, cell := range []string{"", "42", "19.9", "5 Main St", `"quoted"`, "two\nlines", "é"} {
		Equal(t, cell, protect(cell, ','), cell)
	}
	Equal(t, "a decimal where commas are used", protect("1.5", ';'), "'1.5")
}

func FuzzProtect(f *testing.F) {
	for _, seed := range []string{"", "'", `'"a"`, "'`a`", "a\r\nb", "=\x1b[2J", "\u202e", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		saved := protect(cell, ',')
		Equal(t, "the cell", unprotect(saved), cell)
		Equal(t, "it acts", terminal.IsFormula(saved) || strings.ContainsAny(saved, "\r\x1b\u009b\u202e"), false)
	})
}
