// Package cause tells which error messages differ only in a value.
package cause

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

const (
	quoted = `"(?:[^"\\]|\\.)*(?:"|$)|\B'(?:[^'\\]|\\.)*(?:'|$)`
	// An HTTP status is matched only so that it is not taken for a number.
	kept = `HTTP \d+`
	// A workbook's cell keeps its column.
	cell        = `^cell [A-Z]{1,3}\d+`
	placeholder = "…"
)

var (
	quotedValue = regexp.MustCompile(quoted)
	anyValue    = regexp.MustCompile(kept + `|` + cell + `|` + quoted + `|\b[0-9a-fA-F]{8}[-0-9a-fA-F]*\b|-?\b\d(?:[\w.,:+-]*\w)?`)
)

// Of is a message without its values: equal for messages of one cause.
func Of(message string) string {
	return anyValue.ReplaceAllStringFunc(message, func(value string) string {
		if strings.HasPrefix(value, "HTTP ") {
			return value
		}
		return masked(value)
	})
}

func masked(value string) string {
	if strings.HasPrefix(value, "cell ") {
		return strings.TrimRight(value, "0123456789") + placeholder
	}
	return placeholder
}

// ID names a cause on the command line. A job's failure and its dead letter cut the same message at different
// lengths, so the id depends only on the start that both keep. It does not depend on whether a counter's item is named.
func ID(reason, message string) string {
	const sharedBytes = 396
	shared, _ := CutCounter(message[:min(len(message), sharedBytes)])
	sum := sha256.Sum256([]byte(reason + Of(shared)))
	return hex.EncodeToString(sum[:4])
}

// Redact takes out quoted text, which may be a record's own.
func Redact(message string) string { return quotedValue.ReplaceAllString(message, placeholder) }

// Title is a cause's text for people. It keeps each value on which all the cause's messages agree.
type Title struct {
	first   string
	differs map[int]bool
}

// Add takes in one more message of the cause.
func (t *Title) Add(message string) {
	if t.differs == nil {
		t.first, t.differs = message, map[int]bool{}
	}
	if message == t.first {
		return
	}
	values := anyValue.FindAllString(message, -1)
	for i, value := range anyValue.FindAllString(t.first, -1) {
		t.differs[i] = t.differs[i] || i >= len(values) || values[i] != value
	}
}

func (t *Title) String() string {
	i := -1
	return anyValue.ReplaceAllStringFunc(t.first, func(value string) string {
		i++
		if t.differs[i] {
			return masked(value)
		}
		return value
	})
}
