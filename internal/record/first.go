package record

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// FirstOf returns the first record of any Lambda event that has a list of Records, as JSON. It reads no further than that.
// It is nil for an event that has none, or is damaged before its end.
func FirstOf(event []byte) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(event), jsontext.AllowInvalidUTF8(true))
	for decoder.StackPointer() != "/Records" || decoder.StackDepth() != 2 {
		if _, err := decoder.ReadToken(); err != nil {
			return nil
		}
	}
	first, _ := decoder.ReadValue() // Whoever decodes the whole event reports its damage.
	return first
}

// FirstPosition is that of a Kinesis event's first record. It reports false for any other event.
func FirstPosition(event []byte) (Position, bool) {
	records, err := ParseEvent(slices.Concat([]byte(`{"Records":[`), FirstOf(event), []byte(`]}`)))
	if err != nil || len(records) == 0 {
		return Position{}, false
	}
	return records[0].Position, true
}
