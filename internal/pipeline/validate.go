package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

const (
	// maxSteps bounds the time and memory of one validation. A step is one subschema tried on one value.
	maxSteps = 500_000
	// maxValidatedDepth leaves room for an envelope around the deepest item.
	maxValidatedDepth = 2 * item.MaxDepth
)

var errTooManySteps = errors.New("checking the document against the schema takes too many steps: " +
	"alternatives that refer to themselves (oneOf, anyOf) double the work at each level of nesting")

// validator checks documents against a schema, in a bounded number of steps.
type validator struct {
	schema *jsonschema.Schema

	// The library passes no state to its callbacks, so all validations share stepsLeft. mu lets one run at a time.
	mu        sync.Mutex
	stepsLeft int
}

func newValidator(schema *jsonschema.Schema) *validator {
	v := &validator{schema: schema}
	v.meter(schema, map[*jsonschema.Schema]bool{})
	return v
}

// meter makes every subschema count its steps. It hooks into the format check, because that is the only callback
// which the library runs before it descends into a value.
func (v *validator) meter(s *jsonschema.Schema, metered map[*jsonschema.Schema]bool) {
	if s == nil || metered[s] {
		return
	}
	metered[s] = true
	format := jsonschema.Format{Validate: func(any) error { return nil }}
	if s.Format != nil {
		format = *s.Format
	}
	s.Format = &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		v.stepsLeft -= steps(value)
		if v.stepsLeft < 0 {
			return errTooManySteps
		}
		return format.Validate(value)
	}}
	for _, subschema := range subschemas(s) {
		v.meter(subschema, metered)
	}
}

// steps weighs a value by what a subschema may have to read of it.
func steps(value any) int {
	switch v := value.(type) {
	case string:
		return 1 + len(v)/256
	case map[string]any:
		return 1 + len(v)/16
	case []any:
		return 1 + len(v)/16
	default:
		return 1
	}
}

func subschemas(s *jsonschema.Schema) []*jsonschema.Schema {
	single := []*jsonschema.Schema{
		s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else,
		s.PropertyNames, s.UnevaluatedProperties, s.Contains, s.Items2020, s.UnevaluatedItems, s.ContentSchema,
	}
	all := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, single)
	all = slices.AppendSeq(all, maps.Values(s.Properties))
	all = slices.AppendSeq(all, maps.Values(s.PatternProperties))
	all = slices.AppendSeq(all, maps.Values(s.DependentSchemas))
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	for _, keyword := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch k := keyword.(type) {
		case *jsonschema.Schema:
			all = append(all, k)
		case []*jsonschema.Schema:
			all = append(all, k...)
		}
	}
	return all
}

func (v *validator) validate(document item.Value) error {
	depth, err := depthOf(document)
	if err != nil {
		return err
	}
	if depth > maxValidatedDepth {
		return fmt.Errorf("the document is nested more than %d levels deep", item.MaxDepth)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// Deep documents get fewer steps, because each step that fails keeps the whole path to its value in memory.
	v.stepsLeft = maxSteps / (1 + depth/4)
	err = v.schema.Validate(item.Plain(document))
	if v.stepsLeft < 0 {
		return errTooManySteps
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return firstViolation(invalid)
	}
	return err
}

// depthOf finds how deep a value is nested. It refuses a number such as 1e999999, which the library would expand digit by digit.
func depthOf(value item.Value) (depth int, err error) {
	const longestNumber, longestExponent = 1000, len("e+999")
	var children []item.Value
	switch v := value.(type) {
	case *types.AttributeValueMemberN:
		if e := strings.IndexAny(v.Value, "eE"); len(v.Value) > longestNumber || e >= 0 && len(v.Value)-e > longestExponent {
			if _, err := item.ParseDecimal(v.Value); err != nil {
				return 0, errors.New("the document holds a number that is far beyond DynamoDB's range or precision")
			}
		}
	case *types.AttributeValueMemberM:
		children = slices.Collect(maps.Values(v.Value))
	case *types.AttributeValueMemberL:
		children = v.Value
	}
	for _, child := range children {
		below, err := depthOf(child)
		if err != nil {
			return 0, err
		}
		depth = max(depth, below+1)
	}
	return depth, nil
}

var english = message.NewPrinter(language.English)

// firstViolation picks the violation whose text sorts first. The library finds them in no fixed order, and a
// redelivery should give the same error.
func firstViolation(invalid *jsonschema.ValidationError) error {
	if len(invalid.Causes) > 0 {
		first := firstViolation(invalid.Causes[0])
		for _, cause := range invalid.Causes[1:] {
			if next := firstViolation(cause); next.Error() < first.Error() {
				first = next
			}
		}
		return first
	}
	// The library quotes names and values alike. Names lose their quotes, so that they tell causes apart.
	problem := invalid.ErrorKind.LocalizedString(english)
	if strings.HasPrefix(problem, "missing propert") {
		problem = strings.ReplaceAll(problem, "'", "")
	}
	if len(invalid.InstanceLocation) == 0 {
		return fmt.Errorf("the document does not fit the schema: %.300s", problem)
	}
	return field.Errorf(invalid.InstanceLocation, "does not fit the schema: %.300s", problem)
}
