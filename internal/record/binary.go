package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/item"
)

// isBinary tells a binary record from broken JSON. A binary record must stay whole, because a 0x0A in it is no line end.
// Bad bytes inside a string, or after a first line that is valid, mean broken JSON, in which only their own line fails.
func isBinary(data []byte) bool {
	first, _, _ := bytes.Cut(item.TrimBOM(data), []byte("\n"))
	if values, err := scanValues(first); err == nil && containsObject(values[0]) {
		return false
	}
	inString, escaped, previous := false, false, rune(0)
	for _, r := range string(data) {
		switch {
		case r == '\n':
			inString, escaped = false, false
		case inString:
			inString, escaped = escaped || r != '"', !escaped && r == '\\'
		case r == '"':
			inString = previous == '{' || previous == '[' || previous == ':' || previous == ','
		case r == utf8.RuneError, r < ' ' && r != '\t' && r != '\r':
			return true
		}
		if r > ' ' {
			previous = r
		}
	}
	return false
}

// describeBinary names what a binary record starts with.
func describeBinary(data []byte) error {
	const (
		remedy          = "format: raw gives its bytes to a Go transform"
		confluentHeader = 5  // a zero, and the schema's id
		glueHeader      = 18 // a 3, the compression (0, or 5 for zlib), and the UUID of the schema's version
	)
	switch {
	case isUTF16(data):
		return errors.New("the record is UTF-16 text: send JSON in UTF-8")
	case len(data) >= confluentHeader && data[0] == 0:
		id := binary.BigEndian.Uint32(data[1:])
		return fmt.Errorf("the record is binary, with the header of Confluent's schema registry (schema %d); %s", id, remedy)
	case len(data) >= glueHeader && data[0] == 3 && (data[1] == 0 || data[1] == 5):
		id := data[2:glueHeader]
		return fmt.Errorf("the record is binary, with the header of AWS Glue's schema registry (schema version %x-%x-%x-%x-%x); %s",
			id[:4], id[4:6], id[6:8], id[8:10], id[10:], remedy)
	}
	return errors.New("the record is binary, not JSON; " + remedy)
}

// isUTF16 recognises a byte order mark, or an opening brace, in either byte order.
func isUTF16(data []byte) bool {
	starts := []string{"\xFF\xFE", "\xFE\xFF", "{\x00", "\x00{\x00"}
	return slices.ContainsFunc(starts, func(start string) bool { return bytes.HasPrefix(data, []byte(start)) })
}
