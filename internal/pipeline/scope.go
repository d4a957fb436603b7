package pipeline

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/item"
)

// replyRoot starts a path into the service's reply.
const replyRoot = "$reply"

// scope is what paths are looked up in: a document first, and then what was around it. Any but document may be nil.
type scope struct {
	document item.Value
	// envelope is the change record that a format took the document from.
	envelope item.Value
	// parent is the object that held the array at each.
	parent item.Value
	each   Path
	reply  item.Value
}

func (s scope) find(path Path) item.Value {
	switch {
	case path.inReply() && s.reply != nil:
		return path[1:].Find(s.reply)
	case len(path) == 0 || path[:1].Find(s.document) != nil:
		return path.Find(s.document)
	case s.inEnvelope(path):
		return path.Find(s.envelope)
	}
	if rest, inElement := path.cutPrefix(s.each); inElement && s.parent != nil {
		return rest.Find(s.document)
	}
	return path.Find(s.parent)
}

// newImages are the places at which a change record has its document.
var newImages = []Path{{"after"}, {"dynamodb", "NewImage"}, {"NewImage"}}

// inDocument shortens a path that reaches the document from outside, such as after.id, to start at the document.
func (s scope) inDocument(path Path) Path {
	if len(path) == 0 || path[:1].Find(s.document) != nil {
		return path
	}
	if !s.inEnvelope(path) {
		rest, _ := path.cutPrefix(s.each)
		return rest
	}
	for _, image := range newImages {
		if rest, found := path.below(image); found {
			return rest
		}
	}
	return path
}

// inEnvelope reports whether a path is looked up in the change record around the document.
func (s scope) inEnvelope(path Path) bool {
	return len(path) > 0 && path[:1].Find(s.document) == nil && path[:1].Find(s.envelope) != nil
}

func (p Path) inReply() bool { return len(p) > 0 && p[0] == replyRoot }

func (s scope) require(path Path, neededBy string) (item.Value, error) {
	if value := s.find(path); value != nil {
		return value, nil
	}
	return nil, missing(path, neededBy)
}

var errMissing = errors.New("is missing")

func missing(path Path, neededBy string) error {
	return fmt.Errorf("field %s %w, and %s needs it", path, errMissing, neededBy)
}

// quote shows a value in a message. What a record holds stands in quotes, by which logs know to leave it out.
func quote(value item.Value) string {
	if text, ok := item.ScalarText(value); ok {
		return fmt.Sprintf("%.100q", text)
	}
	if value == nil {
		return "missing"
	}
	return item.Kind(value)
}
