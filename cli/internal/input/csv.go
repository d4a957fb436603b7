package input

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

// These bound a row, and so what an open quote can take in. The CSV reader needs 40 bytes for each cell, however short it is.
const maxRowBytes, maxRowDelimiters = 16 << 20, 1 << 19

// Excel takes a first line such as sep=; for the delimiter, and does not show it.
var delimiterHint = regexp.MustCompile(`^"?sep=(.)"?(?:\r\n|\r|\n)`)

func (o Options) openCSV(text io.Reader, limit int) (File, error) {
	buffered := bufio.NewReaderSize(text, bufferBytes)
	start, _ := buffered.Peek(bufferBytes) // An error comes again, when the rows are read.
	source := &rowSource{text: buffered, endsWithCR: bytes.Count(start, []byte("\r")) > 2*bytes.Count(start, []byte("\n"))}
	delimiter := o.Delimiter
	if hint := delimiterHint.FindSubmatch(start); hint != nil {
		delimiter, start = cmp.Or(delimiter, string(hint[1])), start[len(hint[0]):]
		_, _ = buffered.Discard(len(hint[0])) // This cannot fail: the hint is in the buffer.
	}
	switch delimiter {
	case "":
		delimiter = likeliestDelimiter(bytes.ReplaceAll(start, []byte("\r"), []byte("\n")))
	case "tab", `\t`:
		delimiter = "\t"
	}
	comma, size := utf8.DecodeRuneInString(delimiter)
	if size != len(delimiter) || strings.ContainsRune("\x00\"\r\n\uFFFD", comma) {
		return File{}, fmt.Errorf("%q cannot be the delimiter: give one character, or tab", delimiter)
	}
	source.delimiter = []byte(delimiter)
	r := &csvRows{source: source, reader: newCSVReader(source, comma)}
	r.reader.TrimLeadingSpace = spacedAfter(delimiter, start)
	return o.openTable(r.next, delimiter, limit)
}

func newCSVReader(text io.Reader, comma rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord = comma, -1
	return reader
}

// likeliestDelimiter is the one that splits the most rows into the same number of cells.
func likeliestDelimiter(start []byte) string {
	best, bestRows, bestWidth := ',', 0, 0
	for _, candidate := range ",;\t|" {
		reader, rowsByWidth := newCSVReader(bytes.NewReader(start), candidate), map[int]int{}
		headerWidth := 0
		for cells, err := reader.Read(); !errors.Is(err, io.EOF); cells, err = reader.Read() {
			headerWidth = cmp.Or(headerWidth, len(cells))
			if err == nil {
				rowsByWidth[len(cells)]++
			}
		}
		for width, count := range rowsByWidth {
			if width == headerWidth {
				count *= 2 // A split that gives the header's width is seldom chance, so it weighs double.
			}
			if width > 1 && (count > bestRows || count == bestRows && width > bestWidth) {
				best, bestRows, bestWidth = candidate, count, width
			}
		}
	}
	return string(best)
}

var quotedText = regexp.MustCompile(`"[^"]*(?:"|$)`)

// spacedAfter reports whether a space follows every delimiter, and so is no part of the cells. It may be
// missing before a quote and at the end of a line.
func spacedAfter(delimiter string, start []byte) bool {
	bare := quotedText.ReplaceAllString(string(start), `"`) + "\n"
	before := func(next string) int { return strings.Count(bare, delimiter+next) }
	return strings.TrimSpace(delimiter) != "" && before(" ") > 0 && before("") == before(" ")+before(`"`)+before("\r")+before("\n")
}

// rowSource keeps the text that has been read and is not yet part of a row.
type rowSource struct {
	text       io.Reader
	endsWithCR bool
	kept       bytes.Buffer
	offset     int64 // of kept
	delimiter  []byte
	// delimiters counts those read since the last row was taken.
	delimiters int
	// overlong is set once a row has passed its bounds.
	overlong error
}

func (s *rowSource) Read(p []byte) (int, error) {
	switch {
	case s.kept.Len() > maxRowBytes:
		s.overlong = fmt.Errorf("it is over %d MiB long: a quote may be left open", maxRowBytes>>20)
	case s.delimiters > maxRowDelimiters:
		s.overlong = fmt.Errorf("it has over %d delimiters: line ends may be missing, or a quote may be left open", maxRowDelimiters)
	}
	if s.overlong != nil {
		return 0, s.overlong
	}
	n, err := s.text.Read(p)
	for i := 0; s.endsWithCR && i < n; i++ {
		if p[i] == '\r' {
			p[i] = '\n'
		}
	}
	s.kept.Write(p[:n])
	s.delimiters += bytes.Count(p[:n], s.delimiter)
	return n, err
}

// take returns the text up to an offset. It is good until the next Read.
func (s *rowSource) take(end int64) []byte {
	size := int(end - s.offset)
	s.offset, s.delimiters = end, 0
	return s.kept.Next(size)
}

type csvRows struct {
	source *rowSource
	reader *csv.Reader
	number int
}

func (c *csvRows) next() (row, error) {
	for {
		cells, err := c.reader.Read()
		raw := c.source.take(c.reader.InputOffset())
		// The reader skips empty lines, which a spreadsheet shows as rows.
		text := bytes.TrimLeft(raw, "\r\n")
		c.number += bytes.Count(raw[:len(raw)-len(text)], []byte("\n")) + 1
		_, misquoted := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			return row{}, io.EOF
		// The reader may blame a quote in a row that was cut off. To go on would make a new row of its rest.
		case c.source.overlong != nil:
			return row{}, fmt.Errorf("reading row %d: %w", c.number, c.source.overlong)
		case misquoted:
			return c.misquoted(text, err), nil
		case err != nil:
			return row{}, fmt.Errorf("reading row %d: %w", c.number, err)
		}
		if r := newRow(c.number, cells); len(r.cells) > 0 {
			return r, nil
		}
	}
}

// misquoted keeps a quote inside a bare cell, as in 5" pipe. Other faults leave no telling where cells end.
func (c *csvRows) misquoted(text []byte, err error) row {
	if errors.Is(err, csv.ErrBareQuote) {
		lenient := newCSVReader(bytes.NewReader(text), c.reader.Comma)
		lenient.LazyQuotes = true
		if cells, err := lenient.Read(); err == nil && !strings.HasSuffix(cells[len(cells)-1], "\n") {
			return newRow(c.number, cells)
		}
	}
	text = bytes.TrimRight(text, "\r\n")
	damage := "a quote in the row is misplaced, or left open"
	if more := bytes.Count(text, []byte("\n")); more > 0 {
		damage += fmt.Sprintf(", and takes in the next %d lines", more)
	}
	return row{number: c.number, cells: []string{string(text)}, damage: damage}
}
