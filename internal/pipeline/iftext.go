package pipeline

import (
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// The commands that read the stream keep writes in a temporary file, so a write's if needs a form as text.

const absentText = "absent"

type testText struct {
	Path    field.Path
	Options [][]comparisonText
}

type comparisonText struct {
	Operator operator
	// Operands are in DynamoDB's typed JSON.
	Operands []json.RawMessage
}

// text is for a rule whose operands are constants.
func (r *rule) text() string {
	tests := make([]testText, len(r.tests))
	for i, t := range r.tests {
		tests[i] = testText{Path: t.path, Options: make([][]comparisonText, len(t.options))}
		for j, o := range t.options {
			for _, c := range o {
				written := comparisonText{Operator: c.operator}
				for _, operand := range c.operands {
					typed, _ := attributevalue.MarshalJSON(operand.constant) // It fails only for a type that the SDK does not know.
					written.Operands = append(written.Operands, typed)
				}
				tests[i].Options[j] = append(tests[i].Options[j], written)
			}
		}
	}
	text, _ := json.Marshal(tests) // It has only text, and JSON that the SDK wrote.
	return string(text)
}

// ReadIf gives the test that a Dependence's IfText stands for.
func ReadIf(text string) (func(stored item.Item) bool, error) {
	if text == absentText {
		return isAbsent, nil
	}
	var tests []testText
	if err := json.Unmarshal([]byte(text), &tests); err != nil {
		return nil, err
	}
	r := &rule{tests: make([]test, len(tests))}
	for i, t := range tests {
		r.tests[i] = test{path: t.Path, options: make([]option, len(t.Options))}
		for j, o := range t.Options {
			for _, written := range o {
				c := comparison{operator: written.Operator}
				for _, typed := range written.Operands {
					constant, err := attributevalue.UnmarshalJSON(typed)
					if err != nil {
						return nil, err
					}
					c.operands = append(c.operands, assignment{constant: constant})
				}
				r.tests[i].options[j] = append(r.tests[i].options[j], c)
			}
		}
	}
	return func(stored item.Item) bool { return r.matches(template.Scope{Document: item.Object(stored)}) }, nil
}
