// Package cloudformation works out what a template makes of given parameters, so that tests can judge
// the resources and not the text. It knows only the functions that Sluice's template uses.
package cloudformation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// Template is a template as JSON would give it, with every scalar as a string and !Ref x as {"!Ref": "x"}.
type Template struct {
	Parameters map[string]struct {
		Type, Default string
		AllowedValues []string
	}
	Mappings   map[string]map[string]map[string]string
	Conditions map[string]any
	Resources  map[string]Resource
	Outputs    map[string]struct {
		Condition string
		Value     any
	}
}

// Resource is one of a template's or a stack's.
type Resource struct {
	Type, Condition, DeletionPolicy, UpdateReplacePolicy string
	Properties                                           map[string]any
}

// Read parses a template.
func Read(file string) (*Template, error) {
	text, err := os.ReadFile(file) //nolint:gosec // A test names it.
	if err != nil {
		return nil, err
	}
	tree, err := parser.ParseBytes(text, 0)
	if err != nil {
		return nil, err
	}
	return new(Convert[Template](plain(tree.Docs[0].Body))), nil
}

func plain(node ast.Node) any {
	switch n := node.(type) {
	case *ast.TagNode:
		return map[string]any{n.Start.Value: plain(n.Value)}
	case *ast.MappingNode:
		members := map[string]any{}
		for _, member := range n.Values {
			members[member.Key.GetToken().Value] = plain(member.Value)
		}
		return members
	case *ast.SequenceNode:
		elements := []any{}
		for _, element := range n.Values {
			elements = append(elements, plain(element))
		}
		return elements
	case *ast.LiteralNode:
		return n.Value.Value
	default:
		return node.GetToken().Value
	}
}

// Convert gives a value of unknown shape a type. It panics if the value has another shape.
func Convert[T any](value any) (typed T) {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &typed)
	}
	if err != nil {
		panic(err)
	}
	return typed
}

// Resolve returns the stack that the parameters make. known has the values that only AWS knows, such as
// Table.Arn or AWS::Region. Any other is left as ${Table.Arn}.
func (t *Template) Resolve(parameters, known map[string]string) (Stack, error) {
	stack, s := Stack{Resources: map[string]Resource{}, Outputs: map[string]string{}}, scope{t, parameters, known}
	for name := range parameters {
		if t.Parameters[name].Type == "" {
			return stack, fmt.Errorf("the template has no parameter %s", name)
		}
	}
	for name, resource := range t.Resources {
		if s.holds(resource.Condition) {
			resource.Properties = s.evaluate(resource.Properties).(map[string]any)
			stack.Resources[name] = resource
		}
	}
	for name, output := range t.Outputs {
		if s.holds(output.Condition) {
			stack.Outputs[name] = s.evaluate(output.Value).(string)
		}
	}
	return stack, nil
}

type scope struct {
	*Template
	parameters, known map[string]string
}

func (s scope) holds(condition string) bool {
	return condition == "" || s.evaluate(s.Conditions[condition]).(bool)
}

// evaluate gives nil for AWS::NoValue, and leaves that out of maps and lists.
func (s scope) evaluate(value any) any {
	switch v := value.(type) {
	case map[string]any:
		members := map[string]any{}
		for name, member := range v {
			if strings.HasPrefix(name, "!") {
				return s.call(name, member)
			}
			member = s.evaluate(member)
			if member != nil {
				members[name] = member
			}
		}
		return members
	case []any:
		elements := []any{}
		for _, element := range v {
			element = s.evaluate(element)
			if element != nil {
				elements = append(elements, element)
			}
		}
		return elements
	default:
		return value
	}
}

var reference = regexp.MustCompile(`\$\{[^}]+\}`)

func (s scope) call(function string, argument any) any {
	if function == "!If" {
		branches := argument.([]any)
		if s.holds(branches[0].(string)) {
			return s.evaluate(branches[1])
		}
		return s.evaluate(branches[2])
	}
	arguments, isList := s.evaluate(argument).([]any)
	if !isList {
		arguments = []any{argument, map[string]any{}}
	}
	text, _ := arguments[0].(string)
	switch function {
	case "!Ref", "!GetAtt":
		return s.lookUp(text)
	case "!Sub":
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			name := found[2 : len(found)-1]
			if own, given := arguments[1].(map[string]any)[name]; given {
				return own.(string)
			}
			return s.lookUp(name).(string)
		})
	case "!Join":
		return strings.Join(Convert[[]string](arguments[1]), text)
	case "!Split":
		return Convert[[]any](strings.Split(arguments[1].(string), text))
	case "!Select":
		return arguments[1].([]any)[Convert[int](json.RawMessage(text))]
	case "!FindInMap":
		return s.Mappings[text][arguments[1].(string)][arguments[2].(string)]
	case "!Equals":
		return arguments[0] == arguments[1]
	case "!Not":
		return arguments[0] == false
	case "!And":
		return !slices.Contains(arguments, false)
	case "!Or":
		return slices.Contains(arguments, true)
	}
	panic("unknown function " + strconv.Quote(function))
}

var comma = regexp.MustCompile(`\s*,\s*`)

func (s scope) lookUp(name string) any {
	parameter := s.Parameters[name]
	value, given := s.parameters[name]
	if !given {
		value = parameter.Default
	}
	resource, _, _ := strings.Cut(name, ".")
	switch {
	case parameter.Type == "CommaDelimitedList":
		return Convert[[]any](comma.Split(value, -1))
	case parameter.Type != "":
		return value
	case name == "AWS::NoValue":
		return nil
	case !s.holds(s.Resources[resource].Condition):
		panic("the stack refers to " + resource + ", which it does not have")
	}
	return cmp.Or(s.known[name], "${"+name+"}")
}
