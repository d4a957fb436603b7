package pipeline

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/item"
)

// template is text with {path} placeholders. {{ and }} stand for braces.
type template []part

// part is literal text, or a placeholder if it has a path.
type part struct {
	text string
	path Path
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
			path, err := ParsePath(strings.TrimSpace(inside))
			if err != nil {
				return nil, err
			}
			parts, text = append(parts, part{path: path}), rest
		}
	}
	return parts, nil
}

// value fills the template. A lone placeholder keeps its field's type.
func (t template) value(s scope, neededBy string) (item.Value, error) {
	if len(t) == 1 && t[0].path != nil {
		return s.require(t[0].path, neededBy)
	}
	text, err := t.fill(s, neededBy, func(text string) string { return text })
	return item.String(text), err
}

func (t template) fill(s scope, neededBy string, escape func(string) string) (string, error) {
	var filled strings.Builder
	for _, part := range t {
		if part.path == nil {
			filled.WriteString(part.text)
			continue
		}
		value, err := s.require(part.path, neededBy)
		if err != nil {
			return "", err
		}
		text, ok := ScalarText(value)
		if !ok {
			return "", fmt.Errorf("field %s is %s, and %s needs a string, number or boolean", part.path, item.Kind(value), neededBy)
		}
		filled.WriteString(escape(text))
	}
	return filled.String(), nil
}
