// Package excerpt picks the part of a document that shows why it failed.
package excerpt

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// maxBytes is how much of a document an excerpt has. The marks for what is cut come on top.
const maxBytes = 160

// Place is where a value lies in a document's own bytes, before any format has taken a row out of them.
type Place struct {
	// Path leads through objects by name, and through lists by index.
	Path []string
	// InParent says that the path starts at the object around the document.
	InParent bool
}

type placedError struct {
	error
	place Place
}

func (e *placedError) Unwrap() error { return e.error }

// At notes in an error which value it is about. The error's text stays the same, and so does a place that it has already.
func At(place Place, err error) error {
	if _, placed := errors.AsType[*placedError](err); placed || err == nil {
		return err
	}
	return &placedError{err, place}
}

// Of gives the bytes around the value or the syntax error that err points at, and otherwise the start of the document.
// It is valid UTF-8, as DynamoDB demands, and has … where it is cut.
func Of(d record.Document, err error) string {
	data := d.Data
	var path []string
	if placed, ok := errors.AsType[*placedError](err); ok {
		path = placed.place.Path
		if placed.place.InParent {
			data = d.Parent
		}
	} else if unfit, ok := errors.AsType[*item.FieldError](err); ok {
		path = unfit.Path() // Go code does not say what feeds an attribute, but the record often has a field of that name.
	}
	// A syntax error in a compressed record counts the inflated bytes, which its document does not keep.
	if _, compressed := record.CompressionOf(data); compressed || len(data) <= maxBytes {
		return cut(data, span{})
	}
	text := item.TrimBOM(data)
	syntax, _ := errors.AsType[*item.SyntaxError](err)
	return cut(data, find(text, path, syntax).after(len(data)-len(text)))
}

// cut takes maxBytes around a span. It keeps the document's start if that shows the span too, as ids tend to come first.
func cut(data []byte, bad span) string {
	const leastBefore, leastAfter = 24, 8
	start := 0
	if bad.end+leastAfter > maxBytes {
		before := max((maxBytes-(bad.end-bad.start))/2, leastBefore)
		start = max(min(bad.start-before, len(data)-maxBytes), 0)
	}
	end := min(start+maxBytes, len(data))
	for range utf8.UTFMax - 1 {
		if start > 0 && !utf8.RuneStart(data[start]) {
			start++
		}
		if end < len(data) && !utf8.RuneStart(data[end]) {
			end--
		}
	}
	text := strings.ToValidUTF8(string(data[start:end]), "\uFFFD")
	if start > 0 {
		text = "…" + text
	}
	if end < len(data) {
		text += "…"
	}
	return text
}
