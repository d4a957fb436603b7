package merge

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// Parse returns what a template, or a part of one, means to CloudFormation, whatever its layout and comments.
// Every scalar is a string, and !Sub x is {"Fn::Sub": "x"}.
func Parse(text string) (any, error) {
	file, err := parser.ParseBytes([]byte(text), 0)
	switch {
	case err != nil:
		return nil, errors.New(yaml.FormatError(err, false, false))
	case len(file.Docs) > 1:
		return nil, errors.New("the file contains more than one YAML document")
	case len(file.Docs) == 0:
		return nil, nil
	}
	return valueOf(file.Docs[0].Body), nil
}

func valueOf(node ast.Node) any {
	switch n := node.(type) {
	case nil:
		return nil
	case *ast.TagNode:
		function := strings.TrimPrefix(n.Start.Value, "!")
		if function != "Ref" && function != "Condition" {
			function = "Fn::" + function
		}
		return map[string]any{function: memberOf(function, n.Value)}
	case *ast.MappingNode:
		members := map[string]any{}
		for _, member := range n.Values {
			name := member.Key.GetToken().Value
			members[name] = memberOf(name, member.Value)
		}
		return members
	case *ast.SequenceNode:
		elements := []any{}
		for _, element := range n.Values {
			elements = append(elements, valueOf(element))
		}
		return elements
	case *ast.BoolNode:
		return fmt.Sprint(n.Value)
	case *ast.LiteralNode:
		return n.Value.Value
	case *ast.AnchorNode:
		return map[string]any{"&" + n.Name.String(): valueOf(n.Value)}
	case *ast.AliasNode:
		return map[string]any{"*": n.Value.String()}
	default:
		return node.GetToken().Value
	}
}

// memberOf gives both forms of Fn::GetAtt, [Role, Arn] and Role.Arn, as the second. Formatters turn one into the other.
func memberOf(name string, node ast.Node) any {
	value := valueOf(node)
	if parts, _ := value.([]any); name == "Fn::GetAtt" && len(parts) == 2 {
		return fmt.Sprint(parts[0], ".", parts[1])
	}
	return value
}

// sameMeaning reports whether two texts differ only in layout and comments.
func sameMeaning(a, b string) bool {
	first, firstErr := Parse(a)
	second, secondErr := Parse(b)
	return firstErr == nil && secondErr == nil && reflect.DeepEqual(first, second)
}

func comments(text string) []string {
	var found []string
	for _, t := range lexer.Tokenize(text) {
		if t.Type == token.CommentType {
			found = append(found, strings.TrimSpace(t.Value))
		}
	}
	return found
}

// userCommented reports whether Yours has a comment that would be lost if New took its place.
func (s Sides) userCommented() bool {
	sluices := append(comments(s.Original), comments(s.New)...)
	return slices.ContainsFunc(comments(s.Yours), func(comment string) bool { return !slices.Contains(sluices, comment) })
}

// Facts lists each scalar of a parsed template with the way to it, such as ".Resources.Worker.Properties.Timeout=60".
// Two templates are as alike as their facts are.
func Facts(value any) map[string]bool {
	facts := map[string]bool{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for name, member := range v {
				walk(path+"."+name, member)
			}
		case []any:
			for _, element := range v {
				walk(path+"."+label(element), element)
			}
		default:
			facts[fmt.Sprint(path, "=", v)] = true
		}
	}
	walk("", value)
	return facts
}

// label is the name by which an element of a list is known, also inside an !If. It is empty if there is none.
func label(element any) string {
	members, _ := element.(map[string]any)
	if branches, _ := members["Fn::If"].([]any); len(branches) == 3 {
		return label(branches[1]) + label(branches[2])
	}
	for _, key := range []string{"Sid", "PolicyName", "Prefix"} {
		if name, ok := members[key].(string); ok {
			return name
		}
	}
	group, _ := members["Label"].(map[string]any)
	name, _ := group["default"].(string)
	return name
}
