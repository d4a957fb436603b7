// Package field finds a document's fields by their paths, converts their values, and names them in messages.
package field

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
)

// Path names a field: names joined by dots, with brackets around a name that contains a dot or a list index.
type Path []string

var (
	pathSyntax = regexp.MustCompile(`^(?:[^.\[\]]+|\[[^\]]+\])(?:\.[^.\[\]]+|\.?\[[^\]]+\])*$`)
	pathStep   = regexp.MustCompile(`\[[^\]]+\]|[^.\[\]]+`)
)

// ParsePath reads a path such as a.b, labels[k8s.io/name] or points[0]. A lone dot is the document itself.
func ParsePath(text string) (Path, error) {
	if text == "." {
		return Path{}, nil
	}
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
	if len(p) == 0 {
		return "."
	}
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

// Child is the path to a member or an element of this path's value.
func (p Path) Child(step string) Path { return append(slices.Clip(p), step) }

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

// Replace changes the value at the path, which must be there, in place. Nil takes it out of an object, and is
// null in a list. It returns the root, which is new only for the empty path.
func (p Path) Replace(root, value item.Value) item.Value {
	if len(p) == 0 {
		return cmp.Or(value, item.Null())
	}
	switch last := p[len(p)-1]; container := p[:len(p)-1].Find(root).(type) {
	case *types.AttributeValueMemberM:
		container.Value[last] = value
		if value == nil {
			delete(container.Value, last)
		}
	case *types.AttributeValueMemberL:
		index, _ := strconv.Atoi(last)
		container.Value[index] = cmp.Or(value, item.Null())
	}
	return root
}

// Graft sets the value at the path in fields, or for nil takes it out. Objects on the way are copied, not changed.
func (p Path) Graft(fields item.Item, value item.Value) {
	switch inner := item.Fields(fields[p[0]]); {
	case len(p) == 1 && value == nil:
		delete(fields, p[0])
	case len(p) == 1:
		fields[p[0]] = value
	case inner != nil || value != nil:
		copied := make(item.Item, len(inner)+1)
		maps.Copy(copied, inner)
		p[1:].Graft(copied, value)
		fields[p[0]] = item.Object(copied)
	}
}

// CutPrefix is like Below, but never finds an empty prefix, which stands for a setting that was not given.
func (p Path) CutPrefix(prefix Path) (rest Path, found bool) {
	if len(prefix) == 0 {
		return p, false
	}
	return p.Below(prefix)
}

// Below returns the part of the path that follows prefix, or the whole path if it does not start so.
func (p Path) Below(prefix Path) (rest Path, found bool) {
	if len(p) < len(prefix) || !slices.Equal(p[:len(prefix)], prefix) {
		return p, false
	}
	return p[len(prefix):], true
}
