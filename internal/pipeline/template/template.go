// Package template fills text such as "DAY#{at | date}" with the fields of a document.
package template

import (
	"errors"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// Template is text with {path | filter} placeholders. {{ and }} stand for braces.
type Template []part

// part is a placeholder if it has one, and otherwise literal text.
type part struct {
	text        string
	placeholder *Placeholder
}

// Parse reads a template.
func Parse(text string) (Template, error) {
	var parts Template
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

// Value fills the template. A lone placeholder keeps its field's type. neededBy names the template's setting in errors.
func (t Template) Value(s Scope, neededBy string) (item.Value, error) {
	if lone := t.Lone(); lone != nil {
		return lone.Value(s, neededBy)
	}
	text, err := t.Text(s, neededBy)
	return item.String(text), err
}

// Text fills the template, and gives text even for a lone placeholder.
func (t Template) Text(s Scope, neededBy string) (string, error) {
	return t.Fill(s, neededBy, func(text string) string { return text })
}

// Fill is like Text, but passes each field's value through escape. The template's own text is not escaped.
func (t Template) Fill(s Scope, neededBy string, escape func(string) string) (string, error) {
	var filled strings.Builder
	for _, part := range t {
		if part.placeholder == nil {
			filled.WriteString(part.text)
			continue
		}
		value, err := part.placeholder.Value(s, neededBy)
		if err != nil {
			return "", err
		}
		text, ok := item.ScalarText(value)
		if !ok {
			return "", field.Errorf(part.placeholder.Source(s), "is %s, and %s needs a string, number or boolean", item.Kind(value), neededBy)
		}
		if filled.Len()+len(text) > item.MaxBytes {
			return "", field.Errorf(part.placeholder.Source(s), "takes %s over DynamoDB's 400 KB", neededBy)
		}
		filled.WriteString(escape(text))
	}
	return filled.String(), nil
}

// Lone returns the placeholder of a template that has nothing else, or nil.
func (t Template) Lone() *Placeholder {
	if len(t) != 1 {
		return nil
	}
	return t[0].placeholder
}

// Placeholders lists the template's placeholders in order.
func (t Template) Placeholders() (placeholders []*Placeholder) {
	for _, part := range t {
		if part.placeholder != nil {
			placeholders = append(placeholders, part.placeholder)
		}
	}
	return placeholders
}

// Literals lists the pieces of text around the placeholders.
func (t Template) Literals() (literals []string) {
	for _, part := range t {
		if part.placeholder == nil {
			literals = append(literals, part.text)
		}
	}
	return literals
}

// Paths lists the fields that the template reads.
func (t Template) Paths() (paths []field.Path) {
	for _, p := range t.Placeholders() {
		paths = append(paths, p.Path)
		for _, f := range p.filters {
			if f.reads != nil {
				paths = append(paths, f.reads)
			}
		}
	}
	return paths
}
