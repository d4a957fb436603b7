package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/item"
)

// template is text with {path | filter} placeholders. {{ and }} stand for braces.
type template []part

// part is a placeholder if it has one, and otherwise literal text.
type part struct {
	text string
	*placeholder
}

type placeholder struct {
	path    Path
	filters []filter
}

func parseTemplate(text string) (template, error) {
	var parts template
	for text != "" {
		switch brace := strings.IndexAny(text, "{}"); {
		case brace < 0:
			return append(parts, part{text: text}), nil
		case brace > 0:
			parts, text = append(parts, part{text: text[:brace]}), text[brace:]
		case strings.HasPrefix(text, "{{"), strings.HasPrefix(text, "}}"):
			parts, text = append(parts, part{text: text[:1]}), text[2:]
		default:
			inside, rest, closed := strings.Cut(text[1:], "}")
			if text[0] == '}' || !closed || strings.Contains(inside, "{") {
				return nil, errors.New("a brace has no partner: write {path} for a field, and {{ or }} for a brace")
			}
			parsed, err := parsePlaceholder(inside)
			if err != nil {
				return nil, err
			}
			parts, text = append(parts, part{placeholder: parsed}), rest
		}
	}
	return parts, nil
}

// A bar separates filters if it has a space on each side, and is not inside brackets or a default's quotes.
var barOrEnclosed = regexp.MustCompile(`\[[^\]]+\]|default +"(?:[^"\\]|\\.)*"| \| `)

func parsePlaceholder(text string) (*placeholder, error) {
	var steps []string
	start := 0
	for _, match := range barOrEnclosed.FindAllStringIndex(text, -1) {
		if text[match[0]] == ' ' {
			steps, start = append(steps, text[start:match[0]]), match[1]
		}
	}
	steps = append(steps, text[start:])
	path, err := ParsePath(strings.TrimSpace(steps[0]))
	if err != nil {
		return nil, err
	}
	parsed := &placeholder{path: path, filters: make([]filter, len(steps)-1)}
	for i, step := range steps[1:] {
		if parsed.filters[i], err = parseFilter(step); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

func (p *placeholder) value(s scope, neededBy string) (item.Value, error) {
	return p.filter(s, s.find(p.path), neededBy)
}

// filter passes the field's value, which is nil if it is missing, through the placeholder's filters.
func (p *placeholder) filter(s scope, value item.Value, neededBy string) (item.Value, error) {
	for _, f := range p.filters {
		filtered, err := f.apply(s, value)
		if err != nil {
			return nil, fmt.Errorf("field %s is %s, and the filter %s in %s needs %w", p.path, quote(value), f.name, neededBy, err)
		}
		value = filtered
	}
	if value == nil {
		return nil, missing(p.path, neededBy)
	}
	return value, nil
}

// value fills the template. A lone placeholder keeps its field's type.
func (t template) value(s scope, neededBy string) (item.Value, error) {
	if t.isLone() {
		return t[0].value(s, neededBy)
	}
	text, err := t.fill(s, neededBy, verbatim)
	return item.String(text), err
}

func (t template) fill(s scope, neededBy string, escape func(string) string) (string, error) {
	var filled strings.Builder
	for _, part := range t {
		if part.placeholder == nil {
			filled.WriteString(part.text)
			continue
		}
		value, err := part.value(s, neededBy)
		if err != nil {
			return "", err
		}
		text, ok := item.ScalarText(value)
		if !ok {
			return "", fmt.Errorf("field %s is %s, and %s needs a string, number or boolean", part.path, item.Kind(value), neededBy)
		}
		if filled.Len()+len(text) > item.MaxBytes {
			return "", fmt.Errorf("field %s takes %s over DynamoDB's 400 KB", part.path, neededBy)
		}
		filled.WriteString(escape(text))
	}
	return filled.String(), nil
}

// paths lists the fields that the template reads.
func (t template) paths() (paths []Path) {
	for _, part := range t {
		if part.placeholder == nil {
			continue
		}
		paths = append(paths, part.path)
		for _, f := range part.filters {
			if f.reads != nil {
				paths = append(paths, f.reads)
			}
		}
	}
	return paths
}

func (t template) isLone() bool { return len(t) == 1 && t[0].placeholder != nil }

// sameText reports whether two templates differ only in their placeholders.
func (t template) sameText(other template) bool {
	return slices.EqualFunc(t, other, func(a, b part) bool { return a.text == b.text })
}

func verbatim(text string) string { return text }

func (p *placeholder) has(name string) bool {
	return slices.ContainsFunc(p.filters, func(f filter) bool { return f.name == name })
}
