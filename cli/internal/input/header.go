package input

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A record has no room for more fields than this.
const maxColumns = 1 << 17

// readHeader names the columns, and returns the sample's other rows.
func (t *table) readHeader(o Options, sample []row) ([]row, error) {
	var header row
	switch {
	case o.HeaderRow != nil && *o.HeaderRow == 0:
		if len(o.Columns) == 0 {
			return nil, errors.New("with --header-row 0, --columns must name the columns")
		}
	case o.HeaderRow != nil && (len(sample) == 0 || sample[0].number != int(*o.HeaderRow)):
		return nil, fmt.Errorf("row %d is empty, so it cannot be the header", *o.HeaderRow)
	case sample[0].damage != "":
		return nil, fmt.Errorf("row %d cannot be the header: %s; --header-row names another", sample[0].number, sample[0].damage)
	case sample[0].badCell != "" && len(o.Columns) == 0:
		return nil, fmt.Errorf("row %d cannot be the header: %s; correct it, or name the columns with --columns",
			sample[0].number, sample[0].badCell)
	case len(sample[0].cells) > maxColumns:
		return nil, fmt.Errorf("row %d cannot be the header: it has over %d cells", sample[0].number, maxColumns)
	default:
		header, sample = sample[0], sample[1:]
	}
	t.header, t.columns = header.cells, slices.Clone(header.cells)
	if len(o.Columns) > 0 {
		t.columns = slices.Clone(o.Columns)
	}
	repeated := t.nameColumns()
	if o.HeaderRow == nil {
		if err := t.checkForTitle(header, sample); err != nil {
			return nil, err
		}
	}
	if repeated != nil {
		return nil, repeated
	}
	t.decimalComma = make([]bool, len(t.columns))
	for _, name := range o.DecimalComma {
		column := slices.Index(t.columns, name)
		if column < 0 {
			return nil, fmt.Errorf("--decimal-comma names %q, and the columns are %s", name, strings.Join(t.columns, ", "))
		}
		t.decimalComma[column] = true
	}
	return sample, nil
}

// nameColumns fails if a name is repeated.
func (t *table) nameColumns() (repeated error) {
	t.members = make([][]byte, len(t.columns))
	first := map[string]int{}
	for i, name := range t.columns {
		name = strings.TrimSpace(strings.TrimPrefix(name, "\uFEFF"))
		t.columns[i] = name
		if name == "" {
			continue
		}
		if earlier, taken := first[name]; taken && repeated == nil {
			repeated = fmt.Errorf("columns %d and %d are both named %q: rename one, or name them all with --columns", earlier+1, i+1, name)
		}
		member, _ := jsontext.AppendQuote(nil, name) // The sample is valid UTF-8.
		first[name], t.members[i] = i, append(member, ':')
	}
	return repeated
}

// checkForTitle fails if most rows have values that the header gives no name.
func (t *table) checkForTitle(header row, sample []row) error {
	var wider []row
	for _, r := range sample {
		if t.stray(r) >= 0 {
			wider = append(wider, r)
		}
	}
	if len(wider) < 2 || len(wider) <= len(sample)/2 {
		return nil
	}
	// A title can have several rows, and the header is the first that is as full as rows get.
	fullest := slices.MaxFunc(wider[:min(len(wider), 5)], func(a, b row) int { return filled(a) - filled(b) })
	return fmt.Errorf("row %d does not name column %d, which most rows fill: "+
		"if it is a title, give the header's row, as in --header-row %d; "+
		"otherwise name every column, there or with --columns",
		header.number, t.stray(fullest)+1, fullest.number)
}

func filled(r row) (count int) {
	for _, cell := range r.cells {
		if hasText(cell) {
			count++
		}
	}
	return count
}
