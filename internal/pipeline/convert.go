package pipeline

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// fieldConversion is one entry of parse or types.
type fieldConversion struct {
	path    field.Path
	setting string
	convert field.Conversion
}

var typeConversions = map[string]field.Conversion{
	"string": field.ToString, "number": field.ToNumber, "bool": field.ToBool, "binary": field.ToBinary,
	"string_set": field.ToSetOf(field.ToString), "number_set": field.ToSetOf(field.ToNumber), "binary_set": field.ToSetOf(field.ToBinary),
}

// conversions compiles parse and then types. Outer paths come first, so that a path can lead into parsed text.
func (c *compiler) conversions(parse scalars, typeOf map[string]scalar) (all []fieldConversion) {
	for _, written := range parse {
		all = append(all, fieldConversion{c.shapingPath(key{"parse"}, written), "parse", field.ParseJSON})
	}
	slices.SortStableFunc(all, func(a, b fieldConversion) int { return len(a.path) - len(b.path) })
	for _, written := range slices.Sorted(maps.Keys(typeOf)) {
		k := key{"types", written}
		if !typeOf[written].given() {
			c.fail(k, "has no type")
		}
		name := c.choice(k, typeOf[written], slices.Sorted(maps.Keys(typeConversions))...)
		path := c.path(k, written)
		c.shapes(k, name)
		c.refers(k, path)
		all = append(all, fieldConversion{path, "the type " + name, typeConversions[name]})
	}
	return all
}

// apply converts the field at path in root. It returns the new root, and the memory that the new value takes.
func (f fieldConversion) apply(root item.Value, path field.Path) (_ item.Value, memory int, _ error) {
	value := path.Find(root)
	if value == nil || item.IsNull(value) {
		return root, 0, nil
	}
	converted, err := f.convert(value)
	if err != nil {
		return root, 0, field.Errorf(f.path, "is %s, and %s needs %w", field.Quote(value), f.setting, err)
	}
	return path.Replace(root, converted), item.Memory(converted), nil
}
