package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// Path names a field: names joined by dots, with brackets around a name that holds a dot or a list index.
type Path []string

var (
	pathSyntax = regexp.MustCompile(`^(?:[^.\[\]]+|\[[^\]]+\])(?:\.[^.\[\]]+|\.?\[[^\]]+\])*$`)
	pathStep   = regexp.MustCompile(`\[[^\]]+\]|[^.\[\]]+`)
)

// ParsePath reads a path such as a.b, labels[k8s.io/name] or points[0].
func ParsePath(text string) (Path, error) {
	if !pathSyntax.MatchString(text) {
		return nil, fmt.Errorf("%q is not a path: write a.b, or a[b.c] for a name with a dot in it", text)
	}
	path := pathStep.FindAllString(text, -1)
	for i, step := range path {
		if step[0] == '[' {
			path[i] = step[1 : len(step)-1]
		}
	}
	return path, nil
}

func (p Path) String() string {
	var text strings.Builder
	for i, step := range p {
		switch {
		case strings.ContainsAny(step, ".["):
			text.WriteString("[" + step + "]")
		case i > 0:
			text.WriteString("." + step)
		default:
			text.WriteString(step)
		}
	}
	return text.String()
}

// Find returns the value at the path, or nil.
func (p Path) Find(value item.Value) item.Value {
	for _, step := range p {
		switch container := value.(type) {
		case *types.AttributeValueMemberM:
			value = container.Value[step]
		case *types.AttributeValueMemberL:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(container.Value) {
				return nil
			}
			value = container.Value[index]
		default:
			return nil
		}
	}
	return value
}

// scope is what paths are looked up in: a document and, under `each`, the object that held it.
type scope struct {
	document, parent item.Value
	each             Path
}

func (s scope) find(path Path) item.Value {
	if s.parent == nil || len(path) == 0 || path[:1].Find(s.document) != nil {
		return path.Find(s.document)
	}
	if len(path) >= len(s.each) && slices.Equal(path[:len(s.each)], s.each) {
		return path[len(s.each):].Find(s.document)
	}
	return path.Find(s.parent)
}

var errMissing = errors.New("is missing")

func (s scope) require(path Path, neededBy string) (item.Value, error) {
	if value := s.find(path); value != nil {
		return value, nil
	}
	return nil, fmt.Errorf("field %s %w, and %s needs it", path, errMissing, neededBy)
}

// ScalarText is the text of a string, number or boolean.
func ScalarText(value item.Value) (text string, ok bool) {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return v.Value, true
	case *types.AttributeValueMemberN:
		return v.Value, true
	case *types.AttributeValueMemberBOOL:
		return strconv.FormatBool(v.Value), true
	default:
		return "", false
	}
}
