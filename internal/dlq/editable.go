package dlq

import (
	"bytes"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/item"
)

// editable is a letter whose data a person can change: as JSON if it is JSON, or else as text. It keeps
// data as well only where that form loses bytes. It is a stored format: see docs/formats.md.
type editable struct {
	Letter
	// NeedsChange is advice for the person. It has no effect on a redrive.
	NeedsChange *bool          `json:"needsChange,omitzero"`
	Document    jsontext.Value `json:"document,omitzero"`
	Text        *string        `json:"text,omitzero"`
}

// Editable writes a letter, whose data is filled in, as one line. Characters that do not print may be
// escaped in it afterwards, at no loss.
func (l Letter) Editable() ([]byte, error) { return l.editableLine(nil) }

// EditableWithAdvice is Editable, and also says whether the data needs a change.
func (l Letter) EditableWithAdvice(needsChange bool) ([]byte, error) {
	return l.editableLine(&needsChange)
}

func (l Letter) editableLine(needsChange *bool) ([]byte, error) {
	line := editable{Letter: l, Document: compact(l.Data), NeedsChange: needsChange}
	line.DataRef = nil
	switch text := string(l.Data); {
	case bytes.Equal(line.Document, l.Data) && line.Document != nil && !strings.ContainsFunc(text, invisible):
		line.Data = nil
	case line.Document == nil && utf8.ValidString(text):
		line.Text, line.Data = &text, nil
	}
	return json.Marshal(line, jsontext.PreserveRawStrings(true))
}

func invisible(r rune) bool { return !unicode.IsGraphic(r) }

// compact is a JSON object on one line, or nil.
func compact(data []byte) jsontext.Value {
	value := jsontext.Value(bytes.Clone(item.TrimBOM(data)))
	if value.Kind() != '{' || !value.IsValid() || value.Compact() != nil {
		return nil
	}
	return value
}

// ParseEditable reads what Editable wrote, and a person may have changed.
func ParseEditable(data []byte) (Letter, error) {
	var line editable
	if err := json.Unmarshal(data, &line); err != nil {
		return Letter{}, item.BadJSON(err)
	}
	switch {
	case line.Text != nil && line.Document != nil:
		return Letter{}, errors.New("it has both text and document: keep the one that is meant")
	case line.Text != nil:
		line.Data = []byte(*line.Text)
	case line.Document != nil && line.Document.Compact() == nil && !sameButForEscapes(line.Document, compact(line.Data)):
		line.Data = line.Document
	}
	return line.Letter, line.check()
}

func sameButForEscapes(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Format() == nil && b.Format() == nil && bytes.Equal(a, b)
}
