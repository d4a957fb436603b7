package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// Keys gives each table's key by its name in a write. The deployment's own table has the empty name.
type Keys map[string]item.Schema

// ParseKeys reads the own table's key, and the others' as TABLE=NAME[,NAME].
func ParseKeys(own string, others []string) (_ Keys, err error) {
	keys := Keys{}
	keys[""], err = item.ParseKey(own)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		table, key, _ := strings.Cut(other, "=")
		keys[table], err = item.ParseKey(key)
		if err != nil || table == "" {
			return nil, fmt.Errorf("--table-key %q is not a table and its key, such as totals=pk,sk", other)
		}
	}
	return keys, nil
}

// of returns a table's key. A table whose key is not known gets the attribute names of the deployment's own table.
func (k Keys) of(table string) item.Schema {
	schema, known := k[table]
	if !known {
		for _, attribute := range k[""].Key {
			schema.Key = append(schema.Key, item.KeyAttribute{Name: attribute.Name, Sort: attribute.Sort})
		}
	}
	return schema
}

// ErrNoRecords means that a file is empty.
var ErrNoRecords = errors.New("the file holds no records")

// Infer returns the key of every table that the pipeline names or the lines write to. An attribute without a type
// is a string, unless the lines have only numbers or binary there. It fails if no line has the attribute.
func (k Keys) Infer(ctx context.Context, p *pipeline.Pipeline, lines []record.Line) (Keys, error) {
	if len(lines) == 0 {
		return nil, ErrNoRecords
	}
	samples := map[string]sample{}
	for table := range k.Assume(p) {
		samples[table] = sample{}
	}
	for _, line := range lines {
		for _, d := range documentsOf(p, line) {
			for _, w := range transform.Preview(ctx, p, d).Writes {
				if samples[w.Table] == nil {
					samples[w.Table] = sample{}
				}
				samples[w.Table].add(w.Fields, k.of(w.Table))
			}
		}
	}
	inferred := Keys{}
	for _, table := range slices.Sorted(maps.Keys(samples)) {
		schema, absent := samples[table].typed(k.of(table))
		inferred[table] = schema
		if len(absent) > 0 {
			return nil, withCause(samples[table].lacks(table, absent), absent[0], p, lines)
		}
	}
	return inferred, nil
}

// Assume is Infer where there is no file: an attribute without a type is a string.
func (k Keys) Assume(p *pipeline.Pipeline) Keys {
	assumed := Keys{}
	for _, table := range slices.AppendSeq(p.Traits().Tables, maps.Keys(k)) {
		assumed[table], _ = sample{}.typed(k.of(table))
	}
	return assumed
}

// sample is the fields that one table's writes have had.
type sample map[string]struct{ numeric, textual, binary bool }

func (s sample) add(fields item.Item, schema item.Schema) {
	const maxFields = 10_000
	for name, value := range fields {
		if len(s) < maxFields || slices.ContainsFunc(schema.Key, func(k item.KeyAttribute) bool { return k.Name == name }) {
			seen := s[name]
			_, isNumber := value.(*types.AttributeValueMemberN)
			_, isBinary := value.(*types.AttributeValueMemberB)
			seen.numeric, seen.binary, seen.textual = seen.numeric || isNumber, seen.binary || isBinary, seen.textual || item.Text(value) != ""
			s[name] = seen
		}
	}
}

func (s sample) typed(schema item.Schema) (_ item.Schema, absent []string) {
	schema.Key = slices.Clone(schema.Key)
	for i, attribute := range schema.Key {
		switch seen, found := s[attribute.Name]; {
		case len(s) > 0 && !found:
			absent = append(absent, attribute.Name)
		case attribute.Type != "":
		case seen.numeric && !seen.textual:
			schema.Key[i].Type = types.ScalarAttributeTypeN
		case seen.binary && !seen.textual:
			schema.Key[i].Type = types.ScalarAttributeTypeB
		default:
			schema.Key[i].Type = types.ScalarAttributeTypeS
		}
	}
	return schema, absent
}

func (s sample) lacks(table string, absent []string) error {
	const shown = 30
	names := slices.Sorted(maps.Keys(s))
	if len(names) > shown {
		names = append(names[:shown], "…")
	}
	subject, flag := "record", "--key "
	if table != "" {
		subject, flag = "write to table "+table, "--table-key "+table+"="
	}
	return fmt.Errorf("no %s has the key field %s; their fields are %s; "+
		"name the table's key with %sNAME[,NAME], or compute it with set in a pipeline file",
		subject, strings.Join(absent, " or "), strings.Join(names, ", "), flag)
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

// Describe writes key attributes as NAME:TYPE.
func Describe(attributes []item.KeyAttribute) []string {
	names := make([]string, len(attributes))
	for i, attribute := range attributes {
		names[i] = attribute.Name + ":" + string(attribute.Type)
	}
	return names
}
