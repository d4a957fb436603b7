package xlsx

import (
	"fmt"
	"regexp"
	"strings"
)

// Excel allows 65,490 styles, and a format's code 255 characters. These bounds leave room for other writers.
const maxStyles, maxFormatBytes = 1 << 19, 1024

// numberKind is what a workbook's number stands for, which only its format tells.
type numberKind uint8

const (
	plainNumber numberKind = iota
	date
	dateAndTime
	clockTime
	duration
)

// styles has the kind of each cell style, by its index.
type styles []numberKind

func (s styles) at(index int) numberKind {
	if index < 0 || index >= len(s) {
		return plainNumber // Excel shows such a cell as General.
	}
	return s[index]
}

func (b *Book) readStyles() (styles, error) {
	var formatIDs []int
	custom := map[int]numberKind{}
	p := b.archive.open(b.stylesPart)
	entries := 0
	for list := range p.children(p.root()) {
		for e := range p.children(list) {
			entries++
			switch code := e.attribute("formatCode"); {
			case entries > maxStyles:
				return nil, fmt.Errorf("the workbook has over %d styles: save it as CSV, which has no limit", maxStyles)
			case len(code) > maxFormatBytes:
				return nil, fmt.Errorf("the workbook's number format %.20q is over %d bytes long", code, maxFormatBytes)
			case list.name == "numFmts" && code != "":
				custom[e.integer("numFmtId")] = kindOfCode(code)
			case list.name == "cellXfs" && e.name == "xf":
				formatIDs = append(formatIDs, e.integer("numFmtId"))
			}
		}
	}
	kinds := make(styles, len(formatIDs))
	for i, id := range formatIDs {
		kind, isCustom := custom[id]
		if !isCustom {
			kind = kindOfBuiltIn(id)
		}
		kinds[i] = kind
	}
	return kinds, p.err
}

var (
	// notAField is a format's literal text, padding, colours and locale, and the words that contain a field's letter.
	notAField    = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*[^\]hms][^\]]*\]|general|am/pm`)
	elapsedField = regexp.MustCompile(`\[(?:h+|m+|s+)\]`)
	// No date has a place for a digit, other than for a fraction of a second. Nor is it one word, as General is in other languages.
	fraction     = regexp.MustCompile(`(s\]?)[.,]0+`)
	numberFields = regexp.MustCompile(`^[^;]*[0#?]|^\pL*n\pL*$`)
)

func kindOfCode(code string) numberKind {
	fields := notAField.ReplaceAllString(strings.ToLower(code), "")
	hasTime := strings.ContainsAny(fields, "hs")
	hasDate := strings.ContainsAny(fields, "yd") || !hasTime && strings.Contains(fields, "m")
	switch {
	case numberFields.MatchString(fraction.ReplaceAllString(fields, "$1")):
		return plainNumber
	case elapsedField.MatchString(fields):
		return duration
	case hasDate && hasTime:
		return dateAndTime
	case hasTime:
		return clockTime
	case hasDate:
		return date
	}
	return plainNumber
}

// kindOfBuiltIn knows the ids that ECMA-376 reserves, with those for East Asian languages and Thai.
func kindOfBuiltIn(id int) numberKind {
	within := func(first, last int) bool { return id >= first && id <= last }
	switch {
	case id == 46, id == 79:
		return duration
	case id == 22, id == 77:
		return dateAndTime
	case within(18, 21), within(32, 35), within(45, 47), within(75, 80):
		return clockTime
	case within(14, 17), within(27, 36), within(50, 58), within(71, 81):
		return date
	}
	return plainNumber
}
