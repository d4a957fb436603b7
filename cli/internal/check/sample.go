package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
)

// sample is the fields that one table's writes, or its items, have had.
type sample map[string]kinds

// kinds are those of a field's values.
type kinds struct{ numeric, textual, binary bool }

func (s sample) add(fields item.Item, schema item.Schema) {
	const maxFields = 10_000
	for name, value := range fields {
		if len(s) < maxFields || isKey(schema, name) {
			seen := s[name]
			_, isNumber := value.(*types.AttributeValueMemberN)
			_, isBinary := value.(*types.AttributeValueMemberB)
			seen.numeric, seen.binary, seen.textual = seen.numeric || isNumber, seen.binary || isBinary, seen.textual || item.Text(value) != ""
			s[name] = seen
		}
	}
}

// addCells takes a cell for text only if a number could not stand for it, as with abc or 007.
func (s sample) addCells(row item.Item, schema item.Schema) {
	for name, cell := range row {
		if number, err := item.ParseDecimal(item.Text(cell)); isKey(schema, name) && (err != nil || number.String() != item.Text(cell)) {
			s[name] = kinds{textual: true}
		}
	}
}

// typed gives each attribute that has no type that of the values which have been seen.
func typed(schema item.Schema, seen func(attribute string) kinds) item.Schema {
	schema.Key, schema.Indexed = slices.Clone(schema.Key), slices.Clone(schema.Indexed)
	for _, attributes := range [][]item.KeyAttribute{schema.Key, schema.Indexed} {
		for i, attribute := range attributes {
			if attribute.Type == "" {
				attributes[i].Type = seen(attribute.Name).scalarType()
			}
		}
	}
	return schema
}

func (k kinds) scalarType() types.ScalarAttributeType {
	switch {
	case k.numeric && !k.textual:
		return types.ScalarAttributeTypeN
	case k.binary && !k.textual:
		return types.ScalarAttributeTypeB
	default:
		return types.ScalarAttributeTypeS
	}
}

// absent names the attributes of the key that no write has had, if there have been any writes.
func (s sample) absent(schema item.Schema) (names []string) {
	for _, attribute := range schema.Key {
		if _, found := s[attribute.Name]; len(s) > 0 && !found {
			names = append(names, attribute.Name)
		}
	}
	return names
}

func (s sample) lacks(table string, absent []string, p *pipeline.Pipeline) error {
	const shown = 30
	names := slices.Sorted(maps.Keys(s))
	if len(names) > shown {
		names = append(names[:shown], "…")
	}
	subject, flag, otherwise := "record", "--key ", "compute it with set in a pipeline file"
	if p.Traits().Code {
		subject, otherwise = "read or write of the transform", "give that field in the Go code"
	} else if p.ShapesWrites() {
		subject, otherwise = "write of the pipeline", "have the write store that field with pick or set"
	}
	if table != "" {
		subject, flag = "write to table "+table, "--table-key "+table+"="
	}
	return fmt.Errorf("no %s has the key field %s; their fields are %s; "+
		"name the table's key with %sNAME[,NAME], or %s",
		subject, strings.Join(absent, " or "), strings.Join(names, ", "), flag, otherwise)
}

// withCause adds the likelier cause of a missing key: a format that the pipeline does not name, or a title
// that is as wide as its table and was taken for the header.
func withCause(err error, key string, p *pipeline.Pipeline, lines []record.Line) error {
	survey := NewSurvey(p, nil)
	for _, line := range lines {
		survey.Add(line)
	}
	if formats := survey.documents.Formats(); len(formats) > 0 {
		return fmt.Errorf("%w. Also, %s", err, formats[0])
	}
	const titleRows = 10
	for _, line := range lines[:min(len(lines), titleRows)] {
		var cells map[string]string
		if json.Unmarshal(line.Data, &cells) == nil && slices.Contains(slices.Collect(maps.Values(cells)), key) {
			return fmt.Errorf("%w. Also, row %d has %s as a value; if that row is the header, give --header-row %[2]d", err, line.Number, key)
		}
	}
	return err
}
