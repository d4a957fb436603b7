package excerpt

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/item"
)

// span is a run of bytes. Its zero value stands for the start of the text.
type span struct{ start, end int }

func (s span) after(offset int) span { return span{s.start + offset, s.end + offset} }

// find follows a path through JSON text as far as it leads, and gives the last member that it reaches, with its name.
// syntax, if set, is an error in the text at the end of the path.
func find(text []byte, path []string, syntax *item.SyntaxError) span {
	if len(path) == 0 {
		if syntax == nil {
			return span{}
		}
		at := min(syntax.Offset, len(text))
		return span{at, at}
	}
	member, valueStart, found := memberOf(text, path[0])
	if found {
		path = path[1:]
	} else {
		member, valueStart, found = typedContentOf(text)
	}
	if !found {
		return span{}
	}
	var inner span
	if value := text[valueStart:member.end]; value[0] == '"' {
		inner = findInString(value, path, syntax)
	} else if len(path) > 0 {
		inner = find(value, path, syntax)
	}
	if inner == (span{}) {
		return member
	}
	return inner.after(valueStart)
}

// typedContentOf steps into a map, a list or a string of DynamoDB's typed JSON, whose tags are in no path.
func typedContentOf(text []byte) (member span, valueStart int, found bool) {
	for _, tag := range []string{"M", "L", "S"} {
		if member, valueStart, found := memberOf(text, tag); found {
			return member, valueStart, true
		}
	}
	return span{}, 0, false
}

// memberOf finds an object's member by its name, or a list's element by its index.
func memberOf(text []byte, step string) (member span, valueStart int, found bool) {
	in := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	opening, err := in.ReadToken()
	kind := opening.Kind()
	if err != nil || kind != '{' && kind != '[' {
		return span{}, 0, false
	}
	for i := 0; ; i++ {
		name, nameStart := []byte(strconv.Itoa(i)), 0
		if kind == '{' {
			quoted, err := in.ReadValue()
			if err != nil {
				return span{}, 0, false
			}
			nameStart = int(in.InputOffset()) - len(quoted)
			name, _ = jsontext.AppendUnquote(nil, quoted) // A name with bad UTF-8 is in no path.
		}
		value, err := in.ReadValue()
		if err != nil {
			return span{}, 0, false
		}
		if string(name) == step {
			end := int(in.InputOffset())
			if kind == '[' {
				nameStart = end - len(value)
			}
			return span{nameStart, end}, end - len(value), true
		}
	}
}

// findInString is find for JSON that is quoted in a string, which the pipeline's parse reads.
func findInString(quoted []byte, path []string, syntax *item.SyntaxError) span {
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		return span{}
	}
	inner := find(text, path, syntax)
	if inner == (span{}) {
		return inner
	}
	return span{offsetInQuoted(quoted, inner.start), offsetInQuoted(quoted, inner.end)}
}

// offsetInQuoted gives the offset in a valid JSON string of an offset in the text that it stands for.
func offsetInQuoted(quoted []byte, offset int) int {
	const shortEscape, longEscape, halfOfSurrogatePair = len(`\n`), len(`\u00e9`), utf8.UTFMax / 2
	at := len(`"`)
	for offset > 0 {
		width, decoded := 1, 1
		switch {
		case bytes.HasPrefix(quoted[at:], []byte(`\u`)):
			code, _ := strconv.ParseInt(string(quoted[at+shortEscape:at+longEscape]), 16, 32) // The string is valid.
			width, decoded = longEscape, utf8.RuneLen(rune(code))
			if utf16.IsSurrogate(rune(code)) {
				decoded = halfOfSurrogatePair
			}
		case quoted[at] == '\\':
			width = shortEscape
		}
		at, offset = at+width, offset-decoded
	}
	return at
}
