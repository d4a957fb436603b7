package input

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

// These bound the sample: the start of a table, which is checked before any row is used.
const sampleRows, sampleBytes = 1000, 1 << 20

// row is one row of a table, without the empty cells at its end.
type row struct {
	number int
	cells  []string
	// damage, if not empty, says why the row has no cells but its raw text.
	damage string
	// badCell, if not empty, names a workbook's cell that has no usable value, and says why.
	badCell string
}

func newRow(number int, cells []string) row {
	// Spaces in a last column are its value, unless the whole row is blank.
	if !slices.ContainsFunc(cells, hasText) {
		return row{number: number}
	}
	for cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return row{number: number, cells: cells}
}

// start is the row with only the first bytes of its text.
func (r row) start(size int) row {
	var cells []string
	for _, cell := range r.cells[:min(len(r.cells), size)] {
		cell = cell[:min(len(cell), size)]
		cells, size = append(cells, cell), size-len(cell)
	}
	return row{number: r.number, cells: cells}
}

func hasText(cell string) bool { return strings.TrimSpace(cell) != "" }

// rows gives the next row that is not blank, or io.EOF.
type rows func() (row, error)

// table turns rows into records.
type table struct {
	columns []string
	// members has the start of each column's JSON member, or nil if the column has no name.
	members      [][]byte
	decimalComma []bool
	header       []string
	limit        int
	buffer       []byte
}

func (o Options) openTable(next rows, delimiter string, limit int) (File, error) {
	sample, end := o.sample(next)
	if end != nil && !errors.Is(end, io.EOF) {
		return File{}, end
	}
	if len(sample) == 0 && o.HeaderRow == nil {
		return File{Lines: record.LinesOf(nil)}, nil
	}
	t := &table{limit: limit}
	sample, err := t.readHeader(o, sample)
	if err != nil {
		return File{}, err
	}
	lines := func(yield func(record.Line, error) bool) {
		for _, r := range sample {
			if !yield(t.lineOf(r), nil) {
				return
			}
		}
		for end == nil {
			var r row
			r, end = next()
			if end == nil && !yield(t.lineOf(r), nil) {
				return
			}
		}
		if !errors.Is(end, io.EOF) {
			yield(record.Line{}, end)
		}
	}
	named := slices.DeleteFunc(slices.Clone(t.columns), func(name string) bool { return name == "" })
	warnings := slices.Concat(t.commaWarnings(sample), t.errorTextWarnings(sample))
	return File{Lines: lines, Sheet: &jobstatus.Sheet{Columns: named, Delimiter: delimiter}, Warnings: warnings}, nil
}

// sample reads the first rows from the header on. Its error is what ended them, if anything.
func (o Options) sample(next rows) (sample []row, _ error) {
	for size := 0; len(sample) < sampleRows && size < sampleBytes; {
		r, err := next()
		if err != nil {
			return sample, err
		}
		if o.HeaderRow != nil && r.number < int(*o.HeaderRow) {
			continue
		}
		for _, cell := range r.cells {
			size += len(cell) + 1
			if !utf8.ValidString(cell) {
				return nil, fmt.Errorf("row %d: %s", r.number, notUTF8)
			}
		}
		sample = append(sample, r)
	}
	return sample, nil
}

const notUTF8 = "the text is not UTF-8: name the file's encoding, as in --encoding windows-1252"

func (t *table) lineOf(r row) record.Line {
	// Spelling out a long row only to measure it would take several times its size.
	if size := t.leastSize(r); size > t.limit {
		return record.TooLong(r.number, t.textOf(r.start(record.KeptBytes)), size, t.limit)
	}
	t.buffer = append(t.buffer[:0], '{')
	refusal, object := t.refusalOf(r), t.buffer
	for i, cell := range r.cells {
		if refusal != "" || cell == "" || !t.names(i) {
			continue
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		if t.decimalComma[i] {
			cell = withDecimalPoint(cell)
		}
		var err error
		object, err = jsontext.AppendQuote(append(object, t.members[i]...), cell)
		if err != nil {
			refusal = notUTF8
		}
	}
	object = append(object, '}')
	data := object
	t.buffer = object
	if refusal != "" {
		data = t.textOf(r)
	}
	if len(data) > t.limit {
		return record.TooLong(r.number, t.textOf(r), len(data), t.limit)
	}
	return record.Line{Number: r.number, Data: bytes.Clone(data), Refusal: refusal}
}

// leastSize is the length of a row as JSON with no escapes, and of any values that have no column.
func (t *table) leastSize(r row) int {
	size := len("{}") - len(",")
	for i, cell := range r.cells {
		switch {
		case cell != "" && t.names(i):
			size += len(t.members[i]) + len(cell) + len(`"",`)
		case hasText(cell):
			size += len(cell) + len(",")
		}
	}
	return size
}

func (t *table) names(column int) bool { return column < len(t.members) && t.members[column] != nil }

// stray finds a cell that has a value and no column, or returns -1.
func (t *table) stray(r row) int {
	for i, cell := range r.cells {
		if !t.names(i) && hasText(cell) {
			return i
		}
	}
	return -1
}

func (t *table) refusalOf(r row) string {
	switch stray := t.stray(r); {
	case r.damage != "":
		return r.damage
	case r.badCell != "":
		return r.badCell
	case stray >= len(t.columns):
		return fmt.Sprintf("the row has %d cells, and the header names %d columns", len(r.cells), len(t.columns))
	case stray >= 0:
		return fmt.Sprintf("the row has a value in column %d, which the header does not name", stray+1)
	case len(r.cells) > 1 && slices.Equal(r.cells, t.header):
		return "the row repeats the header"
	}
	return ""
}

// textOf is a refused row as CSV, with the cells that have no column last. It is never a JSON object, so
// that no redrive can store it as it stands.
func (t *table) textOf(r row) []byte {
	var named, others []string
	for i := range max(len(r.cells), len(t.columns)) {
		switch {
		case i >= len(r.cells):
			if t.names(i) {
				named = append(named, "")
			}
		case t.names(i) && t.decimalComma[i] && r.badCell != "": // Its other cells are sound, and are exported as those of any row.
			named = append(named, withDecimalPoint(r.cells[i]))
		case t.names(i):
			named = append(named, r.cells[i])
		case r.cells[i] != "":
			others = append(others, r.cells[i])
		}
	}
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll([][]string{slices.Concat([]string{RefusedRow}, named, others)}) // A buffer takes everything.
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// RefusedRow is the first cell of the CSV text that stands for a row which could not become a record.
const RefusedRow = "row:"
