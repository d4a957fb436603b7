package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
)

// SafeJSON escapes the characters that act and that JSON allows in a string. The value stays the same.
func SafeJSON(text []byte) string {
	return escape(string(text), func(r rune) bool { return r >= ' ' && acts(r) })
}

// WriteJSON writes a value for programs.
func WriteJSON[Value any](out io.Writer, value Value) error {
	text, err := indented(value, "")
	if err == nil {
		_, err = fmt.Fprintln(out, text)
	}
	return err
}

// WriteJSONWithList writes an object with one more member: a list that is never in memory as a whole.
func WriteJSONWithList[Object, Entry any](out io.Writer, object Object, name string, list iter.Seq[Entry]) error {
	const margin = "    "
	text, err := indented(object, "")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s,\n  %q: [", strings.TrimSuffix(text, "\n}"), name)
	}
	separator, end := "", "]\n}"
	for entry := range list {
		if err == nil {
			text, err = indented(entry, margin)
		}
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(out, separator, "\n", margin, text)
		separator, end = ",", "\n  ]\n}"
	}
	if err == nil {
		_, err = fmt.Fprintln(out, end)
	}
	return err
}

func indented[Value any](value Value, margin string) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent(margin, "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return SafeJSON([]byte(strings.TrimSpace(text.String()))), err
}
