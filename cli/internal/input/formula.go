package input

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/xuri/excelize/v2"
)

// A program that writes a workbook may leave its formulas for a spreadsheet to calculate. One that was
// calculated has a value, or the type of text if that is empty.
var (
	noResult = regexp.MustCompile(`^</f>(?:<v ?/>|<v></v>)?</c>`)
	cellName = regexp.MustCompile(`^<c r="([A-Z]+\d+)"`)
)

// formulaWarnings says so if any sheet has such a formula, which excelize's row reader gives as an empty cell.
func formulaWarnings(book *excelize.File) (warnings []string) {
	book.Pkg.Range(func(name, content any) bool {
		part, _ := name.(string)
		if sheet, _ := content.([]byte); strings.HasPrefix(part, "xl/worksheets/") {
			if cell := uncalculated(sheet); cell != "" {
				warnings = []string{fmt.Sprintf("the workbook has formulas with no saved result, as in cell %s, and they are read as empty; "+
					"open it in a spreadsheet and save it", cell)}
			}
		}
		return warnings == nil
	})
	return warnings
}

func uncalculated(sheet []byte) (cell string) {
	for {
		end := bytes.Index(sheet, []byte("</f>"))
		if end < 0 {
			return ""
		}
		if start := bytes.LastIndex(sheet[:end], []byte("<c ")); start >= 0 && noResult.Match(sheet[end:]) {
			tag, _, _ := bytes.Cut(sheet[start:end], []byte(">"))
			isEmptyText := bytes.Contains(tag, []byte(`t="str"`)) && !bytes.HasPrefix(sheet[end:], []byte("</f></c>"))
			if name := cellName.FindSubmatch(tag); name != nil && !isEmptyText {
				return string(name[1])
			}
		}
		sheet = sheet[end+1:]
	}
}
