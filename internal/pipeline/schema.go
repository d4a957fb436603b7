package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/internal/item"
)

func (c *compiler) schema(name scalar) *jsonschema.Schema {
	if !name.given() {
		return nil
	}
	location := name.text
	if !filepath.IsAbs(location) && !strings.Contains(location, "://") {
		location = filepath.Join(c.dir, location)
	}
	schemas := jsonschema.NewCompiler()
	schemas.UseLoader(localSchemas{c})
	schema, err := schemas.Compile(location)
	if err != nil {
		c.fail(key{"schema"}, "%v", err)
	}
	return schema
}

// localSchemas loads schemas from files only, and adds each to the pipeline's hash.
type localSchemas struct{ compiler *compiler }

func (l localSchemas) Load(url string) (any, error) {
	if !strings.HasPrefix(url, "file:") {
		return nil, errors.New("schemas are read from local files only: save it beside the pipeline file")
	}
	name, err := jsonschema.FileLoader{}.ToFile(url)
	if err != nil {
		return nil, err
	}
	text, err := readText(name)
	if err != nil {
		return nil, err
	}
	schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	l.compiler.shapes(key{"schema"}, fmt.Sprint(schema)) // Maps print sorted, so layout does not matter.
	return schema, err
}

var english = message.NewPrinter(language.English)

func validate(schema *jsonschema.Schema, document item.Value) error {
	err := schema.Validate(item.Plain(document))
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		// The library finds them in no fixed order, and a replay should name the same one.
		return errors.New(slices.Min(violations(invalid)))
	}
	return err
}

func violations(invalid *jsonschema.ValidationError) (found []string) {
	for _, cause := range invalid.Causes {
		found = append(found, violations(cause)...)
	}
	if len(found) > 0 {
		return found
	}
	subject := "the document"
	if len(invalid.InstanceLocation) > 0 {
		subject = "field " + Path(invalid.InstanceLocation).String()
	}
	// The library quotes names and values alike. Names lose their quotes, so that they tell causes apart.
	problem := invalid.ErrorKind.LocalizedString(english)
	if strings.HasPrefix(problem, "missing propert") {
		problem = strings.ReplaceAll(problem, "'", "")
	}
	return []string{fmt.Sprintf("%s does not fit the schema: %.300s", subject, problem)}
}
