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
