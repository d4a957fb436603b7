// Package terminal writes for people: users' text that stays text, and progress.
package terminal

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// acts reports whether a character would move the cursor, start an escape code or reorder the line.
func acts(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text string, wanted func(rune) bool) string {
	var safe strings.Builder
	for _, r := range text {
		switch {
		case !wanted(r):
			safe.WriteRune(r)
		case r == '\n' || r == '\r' || r == '\t':
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		default:
			fmt.Fprintf(&safe, `\u%04x`, r)
		}
	}
	return safe.String()
}

// Safe is text on one line, with every character that acts spelled out.
func Safe(text string) string { return escape(text, acts) }

// IsFormula reports whether a spreadsheet might run a cell.
func IsFormula(cell string) bool {
	return strings.IndexAny(strings.TrimSpace(cell), "=+-@＝＋－＠") == 0
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./][\w@%+=:,./-]*$`)

// Quote is text as one word of a POSIX shell.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Count is a number with thousands separators.
func Count[N int | int64](n N) string { return message.NewPrinter(language.English).Sprint(n) }

// Some is a count with its noun, in the plural unless it is one.
func Some[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "s"):
		return Count(n) + " " + noun + "es"
	default:
		return Count(n) + " " + noun + "s"
	}
}

// Page writes lines for people. Each is made Safe, so no caller can forget to.
type Page struct {
	Out io.Writer
	// Err is the first error of Out.
	Err error
}

// Line writes one line.
func (p *Page) Line(format string, arguments ...any) {
	if p.Err == nil {
		_, p.Err = io.WriteString(p.Out, Safe(fmt.Sprintf(format, arguments...))+"\n")
	}
}

// Row writes a count and what it counts, aligned with other rows.
func (p *Page) Row(count int, what string) { p.Line("%9s  %s", Count(count), what) }

// RowIfAny is Row for a count that is left out when zero.
func (p *Page) RowIfAny(count int, what string) {
	if count > 0 {
		p.Row(count, what)
	}
}
