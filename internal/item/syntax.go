package item

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// TrimBOM drops a UTF-8 byte order mark.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// BadJSON rewrites a decoder's error for a user, and names the field if it can.
func BadJSON(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return fmt.Errorf("bad JSON: %w", err)
	}
	cause := syntax.Err.Error()
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("bad JSON: it ends in the middle of a value")
	case syntax.JSONPointer == "":
		return fmt.Errorf("bad JSON at byte %d: %s", syntax.ByteOffset, cause)
	case strings.Contains(cause, "'N' at start of value"),
		strings.Contains(cause, "'I' at start of value"),
		strings.Contains(cause, "'I' in number"):
		cause = "NaN, Infinity and other bare words are not JSON"
	}
	return fmt.Errorf("bad JSON in field %.200s: %s", strings.Join(slices.Collect(syntax.JSONPointer.Tokens()), "."), cause)
}
