package xlsx

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"unicode/utf16"
)

// A workbook of maxUnzippedBytes has no room for the cells to use more shared strings than this.
const maxSharedStrings = 2_500_000

const collectEveryBytes = 2 << 20

// sharedStrings are the texts that cells refer to by index. They are joined, as a string for each would take far more memory.
type sharedStrings struct {
	joined string
	ends   []int
}

func (b *Book) readSharedStrings() (sharedStrings, error) {
	var (
		joined      strings.Builder
		ends        []int
		collectedAt int64
	)
	joined.Grow(b.archive.size(b.stringsPart))
	p := b.archive.open(b.stringsPart)
	for item := range p.children(p.root()) {
		if len(ends) == maxSharedStrings {
			return sharedStrings{}, fmt.Errorf("the workbook has over %d shared strings: save it as CSV, which has no limit", maxSharedStrings)
		}
		if item.name == "si" {
			joined.WriteString(p.richText(item))
			ends = append(ends, joined.Len())
		}
		// Left alone, the collector lets the decoder's garbage grow as large as the strings, which doubles the memory.
		if offset := p.decoder.InputOffset(); offset-collectedAt > collectEveryBytes {
			runtime.GC()
			collectedAt = offset
		}
	}
	return sharedStrings{joined: joined.String(), ends: ends}, p.err
}

func (s sharedStrings) at(index string) (string, error) {
	i, err := strconv.Atoi(index)
	if err != nil || i < 0 || i >= len(s.ends) {
		return "", fmt.Errorf("refers to the shared string %.20q, which the workbook does not have", index)
	}
	if i == 0 {
		return s.joined[:s.ends[0]], nil
	}
	return s.joined[s.ends[i-1]:s.ends[i]], nil
}

// richText joins the runs of a string. It leaves out phonetic runs, which only say how to pronounce it.
func (p *part) richText(item element) string {
	var text strings.Builder
	for e := range p.children(item) {
		switch e.name {
		case "t":
			text.WriteString(unescape(p.text(e)))
		case "r":
			text.WriteString(p.richText(e))
		}
		if text.Len() > maxTextBytes {
			p.fail(errLongText)
		}
	}
	return text.String()
}

// unescape undoes the spelling of characters that XML cannot hold, such as _x000D_ for a carriage return.
func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	var plain strings.Builder
	for text != "" {
		units, rest := cutEscapes(text)
		if len(units) == 0 {
			plain.WriteByte(text[0])
			rest = text[1:]
		}
		plain.WriteString(string(utf16.Decode(units)))
		text = rest
	}
	return plain.String()
}

// cutEscapes takes all the escapes that a text starts with, because one character may need two.
func cutEscapes(text string) (units []uint16, rest string) {
	const size = len("_x0000_")
	for len(text) >= size && strings.HasPrefix(text, "_x") && text[size-1] == '_' {
		unit, err := strconv.ParseUint(text[2:size-1], 16, 16)
		if err != nil {
			break
		}
		units, text = append(units, uint16(unit)), text[size:]
	}
	return units, text
}
