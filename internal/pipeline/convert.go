package pipeline

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// conversion changes a value that is not null. Its error says what it needs; a nil result leaves the field out.
type conversion func(item.Value) (item.Value, error)

// fieldConversion is one entry of parse or types.
type fieldConversion struct {
	path    Path
	setting string
	convert conversion
}

var typeConversions = map[string]conversion{
	"string": toString, "number": toNumber, "bool": toBool, "binary": toBinary,
	"string_set": toSetOf(toString), "number_set": toSetOf(toNumber), "binary_set": toSetOf(toBinary),
}

// conversions compiles parse and then types. Outer paths come first, so that a path can lead into parsed text.
func (c *compiler) conversions(parse scalars, typeOf map[string]scalar) (all []fieldConversion) {
	for _, field := range parse {
		all = append(all, fieldConversion{c.shapingPath(key{"parse"}, field), "parse", parseText})
	}
	slices.SortStableFunc(all, func(a, b fieldConversion) int { return len(a.path) - len(b.path) })
	for _, field := range slices.Sorted(maps.Keys(typeOf)) {
		k := key{"types", field}
		if !typeOf[field].given() {
			c.fail(k, "has no type")
		}
		name := c.choice(k, typeOf[field], slices.Sorted(maps.Keys(typeConversions))...)
		path := c.path(k, field)
		c.shapes(k, name)
		c.refers(k, path)
		all = append(all, fieldConversion{path, "the type " + name, typeConversions[name]})
	}
	return all
}

// apply converts the field at path in root. It returns the new root, and the memory that the new value takes.
func (f fieldConversion) apply(root item.Value, path Path) (_ item.Value, memory int, _ error) {
	value := path.Find(root)
	if value == nil || item.IsNull(value) {
		return root, 0, nil
	}
	converted, err := f.convert(value)
	if err != nil {
		return root, 0, fmt.Errorf("field %s is %s, and %s needs %w", f.path, quote(value), f.setting, err)
	}
	return path.replace(root, converted), item.Memory(converted), nil
}

func parseText(value item.Value) (item.Value, error) {
	text, isText := value.(*types.AttributeValueMemberS)
	if !isText {
		return value, nil
	}
	parsed, _, err := item.Parse([]byte(text.Value))
	if err != nil {
		return nil, fmt.Errorf("JSON: %w", err)
	}
	return parsed, nil
}

func toString(value item.Value) (item.Value, error) {
	if data, isBinary := value.(*types.AttributeValueMemberB); isBinary {
		return item.String(base64.StdEncoding.EncodeToString(data.Value)), nil
	}
	text, ok := item.ScalarText(value)
	if !ok {
		return nil, errors.New("a string, number or boolean")
	}
	return item.String(text), nil
}

func toNumber(value item.Value) (item.Value, error) {
	text, _ := item.ScalarText(value)
	number, err := item.NumberOf(strings.TrimSpace(text))
	switch {
	case errors.Is(err, item.ErrNotNumber):
		return nil, errors.New("a number such as -1234.5")
	case err != nil:
		return nil, fmt.Errorf("a number that DynamoDB can hold: this one %w", err)
	}
	return number, nil
}

func toBool(value item.Value) (item.Value, error) {
	text, _ := item.ScalarText(value)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "1":
		return item.Bool(true), nil
	case "false", "no", "0":
		return item.Bool(false), nil
	}
	return nil, errors.New("true or false, yes or no, or 1 or 0")
}

func toBinary(value item.Value) (item.Value, error) {
	switch v := value.(type) {
	case *types.AttributeValueMemberB:
		return v, nil
	case *types.AttributeValueMemberS:
		if data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(v.Value, "=")); err == nil {
			return item.Binary(data), nil
		}
	}
	return nil, errors.New("base64 text")
}

func toSetOf(toMember conversion) conversion {
	return func(value item.Value) (item.Value, error) {
		elements, err := elementsOf(value)
		if err != nil || len(elements) == 0 {
			return nil, err
		}
		members := make([]item.Value, len(elements))
		for i, element := range elements {
			if members[i], err = toMember(element); err != nil {
				return nil, fmt.Errorf("%w in place of %s", err, quote(element))
			}
		}
		return item.SetOf(members)
	}
}

// elementsOf takes a list or a set apart. Text, as in a spreadsheet's cell, is a JSON array or has commas between its elements.
func elementsOf(value item.Value) (elements []item.Value, err error) {
	text := strings.TrimSpace(item.Text(value))
	switch {
	case strings.HasPrefix(text, "["):
		if value, err = parseText(value); err != nil {
			return nil, err
		}
	case len(text) > item.MaxBytes:
		return nil, errors.New("text of up to 400 KB")
	case text != "" || lacking(value):
		for element := range strings.SplitSeq(text, ",") {
			if element = strings.TrimSpace(element); element != "" {
				elements = append(elements, item.String(element))
			}
		}
		return elements, nil
	}
	return oneOrMany(value), nil
}

// oneOrMany returns the elements of a list or a set, or else the value alone.
func oneOrMany(value item.Value) []item.Value {
	if list, ok := value.(*types.AttributeValueMemberL); ok {
		return list.Value
	}
	if members := item.Members(value); members != nil {
		return members
	}
	return []item.Value{value}
}
