package field

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/item"
)

// ErrMissing means that a document lacks a field.
var ErrMissing = errors.New("is missing")

// Missing is the error for a field that is not there. neededBy names the setting that reads it, such as set.pk.
func Missing(path Path, neededBy string) error {
	return fmt.Errorf("field %s %w, and %s needs it", path, ErrMissing, neededBy)
}

type valueError struct {
	error
	path Path
}

func (e *valueError) Unwrap() error { return e.error }

// At notes in an error which field has the bad value. The error's text stays the same.
func At(path Path, err error) error { return &valueError{err, path} }

// Errorf is the error for a field's bad value. Its text is "field", the path, and then what format gives.
func Errorf(path Path, format string, arguments ...any) error {
	return At(path, fmt.Errorf("field %s %w", path, fmt.Errorf(format, arguments...)))
}

// PathIn gives the path that At or Errorf has noted.
func PathIn(err error) (_ Path, found bool) {
	if noted, ok := errors.AsType[*valueError](err); ok {
		return noted.path, true
	}
	return nil, false
}

// Quote shows a value in a message. It puts a record's data in quotes, because the log leaves out whatever is quoted.
func Quote(value item.Value) string {
	if text, ok := item.ScalarText(value); ok {
		return fmt.Sprintf("%.100q", text)
	}
	if value == nil {
		return "missing"
	}
	return item.Kind(value)
}
