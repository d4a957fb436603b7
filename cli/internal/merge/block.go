package merge

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// block is a YAML mapping or list that is written one entry under another. It keeps every byte of the text.
type block struct {
	isList bool
	indent int
	// names are in the order of the text.
	names   []string
	entries map[string]entry
	// tail is the comments after the last entry.
	tail string
}

type entry struct {
	// lead is the comments and empty lines before the entry.
	lead string
	text string
	// unlabelled is a list's element whose only name is its own content.
	unlabelled bool
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func isContent(line string) bool {
	trimmed := strings.TrimSpace(line)
	return trimmed != "" && trimmed[0] != '#' && strings.TrimRight(line, " \n") != "---"
}

var listElement = regexp.MustCompile(`^ *-\s`)

// cut finds the entries of a block by their indentation, and has the parser confirm each. It returns false for any other text.
func cut(text string) (block, bool) {
	b := block{entries: map[string]entry{}}
	lines := slices.Collect(strings.Lines(text))
	first := slices.IndexFunc(lines, isContent)
	if first < 0 {
		b.tail = text
		return b, true
	}
	b.indent, b.isList = indentOf(lines[first]), listElement.MatchString(lines[first])
	startsEntry := func(line string) bool {
		return isContent(line) && indentOf(line) == b.indent && listElement.MatchString(line) == b.isList &&
			!strings.ContainsRune("{}]", rune(line[b.indent]))
	}
	if !startsEntry(lines[first]) {
		return b, false
	}
	for start := first; start >= 0; start = slices.IndexFunc(lines, startsEntry) {
		end := start + 1
		for next := end; next < len(lines) && !startsEntry(lines[next]); next++ {
			if isContent(lines[next]) || indentOf(lines[next]) > b.indent && strings.TrimSpace(lines[next]) != "" {
				end = next + 1
			}
		}
		if !b.add(entry{lead: strings.Join(lines[:start], ""), text: strings.Join(lines[start:end], "")}) {
			return b, false
		}
		lines = lines[end:]
	}
	b.tail = strings.Join(lines, "")
	return b, true
}

// add returns false unless the text is exactly one entry, with a name of its own.
func (b *block) add(e entry) bool {
	var names []string
	switch value, _ := Parse(e.text); v := value.(type) { // Text that does not parse has no name.
	case map[string]any:
		for name := range v {
			names = append(names, name)
		}
	case []any:
		for _, element := range v {
			name := label(element)
			if name == "" {
				name, e.unlabelled = fmt.Sprintf("%q", element), true // The quotes tell a condition's name from the same word as a Sid.
			}
			names = append(names, name)
		}
	}
	if len(names) != 1 || b.entries[names[0]].text != "" {
		return false
	}
	b.names, b.entries[names[0]] = append(b.names, names[0]), e
	return true
}

// movedTo returns the block with another indentation.
func (b block) movedTo(indent int) block {
	shift := func(text string) string {
		var moved strings.Builder
		for line := range strings.Lines(text) {
			if line != "\n" {
				line = strings.Repeat(" ", max(0, indentOf(line)+indent-b.indent)) + line[indentOf(line):]
			}
			moved.WriteString(line)
		}
		return moved.String()
	}
	moved := block{isList: b.isList, indent: indent, names: b.names, entries: map[string]entry{}, tail: shift(b.tail)}
	for name, e := range b.entries {
		moved.entries[name] = entry{shift(e.lead), shift(e.text), e.unlabelled}
	}
	return moved
}

// headLine is a line such as "Properties:" or "- !If", whose value is on the lines below it.
var headLine = regexp.MustCompile(`^ *(-|[\w"'][^#]*:)( +![\w:]+)?( +#.*| *)$`)

// openEntry divides an entry into the line that names it and its value. An element such as "- Sid: Table" has no such line:
// its head is the dash, and its value is the same text with a space for the dash.
func openEntry(text string) (head, body string, ok bool) {
	head, body, _ = strings.Cut(text, "\n")
	switch {
	case headLine.MatchString(head):
		return head + "\n", body, true
	case listElement.MatchString(head):
		return text[:indentOf(text)+1], strings.Replace(text, "-", " ", 1), true
	}
	return "", "", false
}

// closeEntry undoes openEntry.
func closeEntry(head, body string) string {
	if strings.HasSuffix(head, "\n") {
		return head + body
	}
	lines := slices.Collect(strings.Lines(body))
	if first := slices.IndexFunc(lines, isContent); first >= 0 {
		lines[first] = head + lines[first][len(head):]
	}
	return strings.Join(lines, "")
}
