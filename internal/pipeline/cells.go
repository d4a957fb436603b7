package pipeline

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/record"
)

// cells makes documents of the rows of format: csv and tsv.
type cells struct {
	delimiter byte
	columns   []string
	// missing is the text that stands for no value, beside the empty one.
	missing string
}

// cells is nil for any other format.
func (c *compiler) cells(f file, of format.Format) *cells {
	k := key{"columns"}
	switch {
	case of.Delimiter() == 0 && f.Columns != nil:
		c.fail(k, "needs format: csv or tsv")
	case of.Delimiter() == 0 && f.Missing.given():
		c.fail(key{"missing"}, "needs format: csv or tsv")
	case of.Delimiter() == 0:
		return nil
	case len(f.Columns) == 0:
		c.fail(key{"format"}, "%s needs columns, the names of a row's cells in their order", of)
	case f.Each.given():
		c.fail(key{"each"}, "cannot go with format: %s, in which each row is a document", of)
	}
	compiled := &cells{delimiter: of.Delimiter(), missing: f.Missing.text}
	for _, name := range f.Columns {
		if slices.Contains(compiled.columns, name.text) {
			c.fail(k, "names %q twice", name.text)
		}
		compiled.columns = append(compiled.columns, c.attributeName(k, name.text))
	}
	c.shapes(k, compiled.columns...)
	if compiled.missing != "" {
		c.shapes(key{"missing"}, compiled.missing)
	}
	return compiled
}

// parse gives an object of text. It skips a row that is the columns' names.
func (c *cells) parse(row []byte) (_ item.Value, memory int, _ error) {
	if !utf8.Valid(row) {
		return nil, 0, errors.New("the row is not UTF-8 text")
	}
	values, err := c.split(row)
	switch {
	case err != nil:
		return nil, 0, err
	case len(values) != len(c.columns):
		return nil, 0, fmt.Errorf("the row has %d cells, but the pipeline lists %d columns", len(values), len(c.columns))
	case slices.EqualFunc(values, c.columns, strings.EqualFold):
		return nil, 0, errSkipped
	case all(c.columns, func(name string) bool { return slices.Contains(values, name) }):
		return nil, 0, errors.New("the row is a header that has the pipeline's columns in another order, so the other rows are misread")
	}
	fields := make(item.Item, len(values))
	for i, value := range values {
		if value != "" && value != c.missing {
			fields[c.columns[i]] = item.String(value)
		}
	}
	return item.Object(fields), 2*len(row) + fieldMemory*len(fields), nil
}

func (c *cells) split(row []byte) ([]string, error) {
	// A row of delimiters alone would take many times its size as cells.
	const mostDelimiters = item.MaxBytes
	if bytes.Count(row, []byte{c.delimiter}) > mostDelimiters {
		return nil, fmt.Errorf("the row has far more cells than the pipeline's %d columns", len(c.columns))
	}
	if c.delimiter == '\t' || !bytes.Contains(row, []byte(`"`)) {
		return strings.Split(string(row), string(c.delimiter)), nil
	}
	read := func(keepsBareQuotes bool) ([]string, error) {
		reader := csv.NewReader(bytes.NewReader(row))
		reader.LazyQuotes = keepsBareQuotes
		return reader.Read()
	}
	values, err := read(false)
	if errors.Is(err, csv.ErrBareQuote) {
		// A quote inside a bare cell is kept, as in 5" pipe. The lenient reader would also let a quote stay open.
		if _, isClosed := record.RowLength(append(slices.Clip(row), '\n'), c.delimiter); isClosed {
			values, err = read(true)
		}
	}
	if err != nil {
		return nil, errors.New("a quote in the row is misplaced, or left open")
	}
	return values, nil
}
