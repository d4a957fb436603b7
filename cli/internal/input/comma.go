package input

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
)

var (
	commaNumber  = regexp.MustCompile(`^[-+]?(?:\d+|[1-9]\d{0,2}(?:[. \x{a0}\x{202f}]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?$`)
	commaToPoint = strings.NewReplacer(",", ".", ".", "", " ", "", "\u00a0", "", "\u202f", "")
)

// withDecimalPoint rewrites a number that has a decimal comma, and leaves other text as it is.
func withDecimalPoint(cell string) string {
	if number := strings.TrimSpace(cell); commaNumber.MatchString(number) {
		return commaToPoint.Replace(number)
	}
	return cell
}

// commaWarnings names the columns that seem to have decimal commas. 1,234 can mean two numbers, or none.
func (t *table) commaWarnings(sample []row) []string {
	var (
		columns []string
		example string
	)
	for i, name := range t.columns {
		for _, r := range sample {
			if i < len(r.cells) && t.names(i) && !t.decimalComma[i] && strings.Contains(r.cells[i], ",") && commaNumber.MatchString(r.cells[i]) {
				columns = append(columns, name)
				if example == "" {
					example = fmt.Sprintf("%q in row %d", r.cells[i], r.number)
				}
				break
			}
		}
	}
	if len(columns) == 0 {
		return nil
	}
	names := terminal.Quote(strings.Join(columns, ","))
	return []string{fmt.Sprintf("%s is read as it stands; if that is a decimal comma, give --decimal-comma %s", example, names)}
}
