package item

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ParseKey reads NAME[,NAME]. A name may end in :S, :N or :B; otherwise its type is left empty.
func ParseKey(text string) (schema Schema, _ error) {
	for i, name := range strings.Split(text, ",") {
		attribute := parseAttribute(name)
		attribute.Sort = i == 1
		if i > 1 || attribute.Name == "" || i == 1 && attribute.Name == schema.Key[0].Name {
			return Schema{}, fmt.Errorf("%q is not a key: give one attribute name, or two with a comma between them", text)
		}
		schema.Key = append(schema.Key, attribute)
	}
	return schema, nil
}

// WithIndexes returns a copy that has an index on each of the attributes, which are written as for ParseKey.
// An attribute has one type in a table, so one that is given anywhere holds for its key and its index.
func (s Schema) WithIndexes(names []string) (Schema, error) {
	s.Key, s.Indexed = slices.Clone(s.Key), slices.Clone(s.Indexed)
	for _, name := range names {
		attribute := parseAttribute(name)
		if attribute.Name == "" || strings.Contains(name, ",") {
			return Schema{}, fmt.Errorf("an index needs the name of one attribute, and %q is not that", name)
		}
		for _, known := range [][]KeyAttribute{s.Key, s.Indexed} {
			if at := slices.IndexFunc(known, attribute.sameName); at >= 0 {
				attribute.Type = cmp.Or(attribute.Type, known[at].Type)
				if other := known[at].Type; other != "" && other != attribute.Type {
					return Schema{}, fmt.Errorf("attribute %s is given two types, %s and %s", attribute.Name, other, attribute.Type)
				}
				known[at].Type = attribute.Type
			}
		}
		if !slices.ContainsFunc(s.Indexed, attribute.sameName) {
			s.Indexed = append(s.Indexed, attribute)
		}
	}
	return s, nil
}

func (a KeyAttribute) sameName(other KeyAttribute) bool { return a.Name == other.Name }

func parseAttribute(text string) KeyAttribute {
	attribute := KeyAttribute{Name: strings.TrimSpace(text)}
	for _, kind := range attribute.Type.Values() {
		if bare, typed := strings.CutSuffix(attribute.Name, ":"+string(kind)); typed {
			return KeyAttribute{Name: bare, Type: kind}
		}
	}
	return attribute
}
