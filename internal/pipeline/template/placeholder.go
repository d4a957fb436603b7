package template

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// Placeholder is what stands between a template's braces: a field, and the filters that its value passes.
type Placeholder struct {
	Path    field.Path
	filters []filter
}

// A bar separates filters if it has a space on each side, and is not inside brackets or a default's quotes.
var barOrEnclosed = regexp.MustCompile(`\[[^\]]+\]|default +"(?:[^"\\]|\\.)*"| \| `)

func parsePlaceholder(text string) (*Placeholder, error) {
	var steps []string
	start := 0
	for _, match := range barOrEnclosed.FindAllStringIndex(text, -1) {
		if text[match[0]] == ' ' {
			steps, start = append(steps, text[start:match[0]]), match[1]
		}
	}
	steps = append(steps, text[start:])
	path, err := field.ParsePath(strings.TrimSpace(steps[0]))
	if err != nil {
		return nil, err
	}
	parsed := &Placeholder{Path: path, filters: make([]filter, len(steps)-1)}
	for i, step := range steps[1:] {
		parsed.filters[i], err = parseFilter(step)
		if err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

// Value is the field's value after the filters.
func (p *Placeholder) Value(s Scope, neededBy string) (item.Value, error) {
	return p.Filter(s, s.Find(p.Path), neededBy)
}

// Filter passes a value through the filters as if it were the field's. Nil stands for a missing field.
func (p *Placeholder) Filter(s Scope, value item.Value, neededBy string) (item.Value, error) {
	for _, f := range p.filters {
		filtered, err := f.apply(s, value)
		if err != nil {
			return nil, field.Errorf(p.Source(s), "is %s, and the filter %s in %s needs %w", field.Quote(value), f.name, neededBy, err)
		}
		value = filtered
	}
	if value == nil {
		return nil, field.Missing(p.Path, neededBy)
	}
	return value, nil
}

// Source is the field that gives the placeholder its value. That is its own, unless the filter "or" takes another in its place.
func (p *Placeholder) Source(s Scope) field.Path {
	source, value := p.Path, s.Find(p.Path)
	for _, f := range p.filters {
		if f.reads != nil && field.IsBlank(value) && s.Find(f.reads) != nil {
			source = f.reads
		}
		filtered, err := f.apply(s, value)
		if err != nil {
			break
		}
		value = filtered
	}
	return source
}

// HasDefault reports whether one of the filters is "default".
func (p *Placeholder) HasDefault() bool {
	return slices.ContainsFunc(p.filters, func(f filter) bool { return f.name == "default" })
}
