package record

import (
	"bytes"
	"errors"

	"github.com/sluice/sluice/internal/item"
)

// SplitRows is like Split for delimited text. Each row is a document.
func SplitRows(r Record, delimiter byte) Contents { return (&splitter{delimiter: delimiter}).split(r) }

func (s *splitter) addRows(d Document) error {
	before := len(s.Documents)
	for rest := item.TrimBOM(d.Data); len(rest) > 0; {
		length, _ := RowLength(rest, s.delimiter)
		d.Data, rest = bytes.TrimRight(rest[:length], "\r\n"), rest[length:]
		if len(d.Data) == 0 {
			continue
		}
		if err := s.add(d); err != nil {
			return err
		}
	}
	if len(s.Documents) == before {
		return errors.New("the record is empty")
	}
	return nil
}

// RowLength is the length of the first row of a text, with its line end. A cell in quotes may contain line ends, unless the
// delimiter is a tab: such text has no quoting.
func RowLength(text []byte, delimiter byte) (length int, hasEnd bool) {
	// A quote opens a cell only at its start, or as the second of the two that stand for one.
	inQuotes, mayOpen := false, true
	for i, b := range text {
		switch {
		case b == '"' && delimiter != '\t' && (inQuotes || mayOpen):
			inQuotes, mayOpen = !inQuotes, true
		case inQuotes:
		case b == '\n':
			return i + 1, true
		default:
			mayOpen = b == delimiter
		}
	}
	return len(text), false
}
