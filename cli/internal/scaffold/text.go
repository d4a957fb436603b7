package scaffold

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode returns a file's text without a byte-order mark, and with a plain newline at the end of every line.
func decode(raw []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // These decoders replace what they cannot read.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text
}

// encodeLike gives text the line endings of the file that it replaces, so that git shows only the lines that changed.
func encodeLike(old []byte, text string) []byte {
	if 2*bytes.Count(old, []byte("\r")) > bytes.Count(old, []byte("\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return []byte(text)
}
