package item

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// TrimBOM drops a UTF-8 byte order mark.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// SyntaxError is the failure of text that is not JSON.
type SyntaxError struct {
	Message string
	// Offset is where the text goes wrong. It does not count a byte order mark, and may lie beyond the end.
	Offset int
}

func (e *SyntaxError) Error() string { return e.Message }

// BadJSON rewrites a decoder's error for a user, and names the field if it can.
func BadJSON(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return fmt.Errorf("bad JSON: %w", err)
	}
	cause, offset := syntax.Err.Error(), int(syntax.ByteOffset)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &SyntaxError{"bad JSON: it ends in the middle of a value", math.MaxInt}
	case syntax.JSONPointer == "":
		return &SyntaxError{fmt.Sprintf("bad JSON at byte %d: %s", offset, cause), offset}
	case strings.Contains(cause, "'N' at start of value"),
		strings.Contains(cause, "'I' at start of value"),
		strings.Contains(cause, "'I' in number"):
		cause = "NaN, Infinity and other bare words are not JSON"
	}
	field := strings.Join(slices.Collect(syntax.JSONPointer.Tokens()), ".")
	return &SyntaxError{fmt.Sprintf("bad JSON in field %.200s: %s", field, cause), offset}
}
