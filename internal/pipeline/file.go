package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/item"
)

// file is the pipeline file as written.
type file struct {
	Format     scalar            `yaml:"format"`
	Columns    scalars           `yaml:"columns"`
	Missing    scalar            `yaml:"missing"`
	Immutable  scalars           `yaml:"immutable"`
	Each       scalar            `yaml:"each"`
	Job        scalar            `yaml:"job"`
	Parse      scalars           `yaml:"parse"`
	Types      map[string]scalar `yaml:"types"`
	SkipWhen   ruleFile          `yaml:"skip_when"`
	DeleteWhen ruleFile          `yaml:"delete_when"`
	Schema     scalar            `yaml:"schema"`
	// Only is the write of a file without routes.
	Only      writeFile    `yaml:",inline"`
	Routes    []routeFile  `yaml:"routes"`
	Unmatched scalar       `yaml:"unmatched"`
	Dedupe    *dedupeFile  `yaml:"dedupe"`
	Guard     scalar       `yaml:"guard"`
	ParkAfter scalar       `yaml:"park_after"`
	Rate      scalar       `yaml:"rate"`
	Retry     retryFile    `yaml:"retry"`
	Service   *serviceFile `yaml:"service"`
}

type retryFile struct {
	Attempts   scalar `yaml:"attempts"`
	Base       scalar `yaml:"base"`
	Multiplier scalar `yaml:"multiplier"`
	Cap        scalar `yaml:"cap"`
	Jitter     scalar `yaml:"jitter"`
	Timeout    scalar `yaml:"timeout"`
	Hold       scalar `yaml:"hold"`
}

type serviceFile struct {
	URL         scalar            `yaml:"url"`
	Method      scalar            `yaml:"method"`
	Into        scalar            `yaml:"into"`
	Headers     map[string]scalar `yaml:"headers"`
	Body        *bodyFile         `yaml:"body"`
	Rate        scalar            `yaml:"rate"`
	Concurrency scalar            `yaml:"concurrency"`
	Timeout     scalar            `yaml:"timeout"`
	Retry       retryFile         `yaml:"retry"`
}

// scalar keeps a YAML value's own text, so that 007 and 38-digit numbers arrive as written.
// The zero scalar is a key that is absent or null.
type scalar struct {
	text  string
	value item.Value
}

func (s *scalar) UnmarshalYAML(node ast.Node) error {
	token := node.GetToken()
	s.text, s.value = token.Value, item.String(token.Value)
	switch n := node.(type) {
	case *ast.NullNode:
		*s = scalar{}
	case *ast.BoolNode:
		s.value = item.Bool(n.Value)
	case *ast.LiteralNode:
		s.text, s.value = n.Value.Value, item.String(n.Value.Value)
	case *ast.AnchorNode:
		return s.UnmarshalYAML(n.Value)
	case *ast.AliasNode, *ast.TagNode:
		return fmt.Errorf("line %d: write the value itself here, not an alias or a tag", token.Position.Line)
	case ast.ScalarNode:
		quoted := strings.ContainsAny(token.Origin, `"'`)
		if parsed, _, err := item.Parse([]byte(s.text)); err == nil && !quoted {
			s.value = parsed
		}
	default:
		return fmt.Errorf("line %d: expected a single value; put quotes around text that starts with { or [", token.Position.Line)
	}
	return nil
}

func (s scalar) given() bool { return s.value != nil }

// typed is the scalar as an attribute's value.
func (s scalar) typed() item.Value {
	if !s.given() {
		return item.Null()
	}
	return s.value
}

// scalars is one value or a list of them.
type scalars []scalar

func (s *scalars) UnmarshalYAML(node ast.Node) (err error) {
	*s, err = oneOrList(node, (*scalar).UnmarshalYAML)
	return err
}

// oneOrList reads each element of a list, and takes any other value for a list of one.
func oneOrList[T any](node ast.Node, read func(*T, ast.Node) error) ([]T, error) {
	nodes := []ast.Node{node}
	if list, ok := withoutAnchor(node).(*ast.SequenceNode); ok {
		nodes = list.Values
		if len(nodes) == 0 {
			return nil, fmt.Errorf("line %d: the list is empty", node.GetToken().Position.Line)
		}
	}
	elements := make([]T, len(nodes))
	for i, element := range nodes {
		if err := read(&elements[i], element); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

// membersOf reads each member of a mapping.
func membersOf[T any](node ast.Node, read func(*T, ast.Node) error) (map[string]T, error) {
	members := map[string]T{}
	for _, child := range childrenOf(node) {
		var member T
		if err := read(&member, child.value); err != nil {
			return nil, err
		}
		members[child.name] = member
	}
	return members, nil
}

func isMapping(node ast.Node) bool { return withoutAnchor(node).Type() == ast.MappingType }

func withoutAnchor(node ast.Node) ast.Node {
	if anchor, ok := node.(*ast.AnchorNode); ok {
		return anchor.Value
	}
	return node
}

// Load reads a pipeline file. An empty name gives the default: the record is the item.
func Load(name string) (*Pipeline, error) {
	if name == "" {
		return Parse(nil, "")
	}
	text, err := readText(name)
	if err != nil {
		return nil, fmt.Errorf("reading the pipeline file: %w", err)
	}
	p, err := Parse(text, filepath.Dir(name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

func readText(name string) ([]byte, error) {
	raw, err := os.ReadFile(name) //nolint:gosec // The user names the file.
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err == nil && (!utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0) {
		err = fmt.Errorf("%s is not UTF-8: save it as UTF-8", name)
	}
	return text, err
}

// Parse reads the text of a pipeline file, whose schema lies in dir.
func Parse(text []byte, dir string) (*Pipeline, error) {
	// The parser sometimes takes CRLF for two lines, which would put wrong line numbers in errors.
	tokens := lexer.Tokenize(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if err := checkDepth(tokens); err != nil {
		return nil, err
	}
	tree, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, withLine(err)
	}
	var written file
	c := compiler{dir: dir}
	for _, document := range tree.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if c.root != nil {
			return nil, fmt.Errorf("line %d: a pipeline file must be one YAML document", document.Body.GetToken().Position.Line)
		}
		c.root = document.Body
		if err := checkAliases(c.root); err != nil {
			return nil, err
		}
		if err := yaml.NodeToValue(c.root, &written, yaml.Strict()); err != nil {
			return nil, withLine(err)
		}
		c.refuseBlanks(c.root, nil)
	}
	return c.compile(written)
}

// ownFields are the settings whose keys are the user's own field names. refuseBlanks does not look inside them,
// because null is a valid value there, or gets a more exact error.
var ownFields = []string{"set", "once", "append", "delete_when", "skip_when", "when", "if", "body"}

// refuseBlanks keeps a setting whose value was forgotten, such as version:, from passing for its default.
func (c *compiler) refuseBlanks(node ast.Node, at key) {
	for _, child := range childrenOf(node) {
		k := at.child(child.name)
		if child.value.Type() == ast.NullType {
			c.fail(k, "has no value; give it one, or take the key out")
		}
		if !slices.Contains(ownFields, child.name) {
			c.refuseBlanks(child.value, k)
		}
	}
}

// child is a member of a mapping, or an element of a list under its index.
type child struct {
	name  string
	line  int
	value ast.Node
}

func childrenOf(node ast.Node) (children []child) {
	switch n := node.(type) {
	case *ast.AnchorNode:
		return childrenOf(n.Value)
	case *ast.MappingNode:
		for _, member := range n.Values {
			name := member.Key.GetToken()
			children = append(children, child{name.Value, name.Position.Line, member.Value})
		}
	case *ast.SequenceNode:
		for i, element := range n.Values {
			children = append(children, child{strconv.Itoa(i), element.GetToken().Position.Line, element})
		}
	}
	return children
}

func withLine(err error) error {
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		return fmt.Errorf("line %d: %s", located.GetToken().Position.Line, located.GetMessage())
	}
	return err
}

// lineOf finds the line of a key, or of the nearest key above it.
func lineOf(node ast.Node, k key) (line int) {
	if node != nil {
		line = node.GetToken().Position.Line
	}
	for _, name := range k {
		children := childrenOf(node)
		at := slices.IndexFunc(children, func(c child) bool { return c.name == name })
		if at < 0 {
			break
		}
		line, node = children[at].line, children[at].value
	}
	return line
}
