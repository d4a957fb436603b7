package template

import (
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
)

// ReplyRoot starts a path into the service's reply.
const ReplyRoot = "$reply"

// InReply reports whether a path leads into the service's reply.
func InReply(path field.Path) bool { return len(path) > 0 && path[0] == ReplyRoot }

// Scope is where paths are looked up: first in a document, and then in what was around it. All but Document may be nil.
type Scope struct {
	Document item.Value
	// Envelope is the change record from which a format took the document.
	Envelope item.Value
	// EnvelopeFormat knows the paths that the format puts into every change record.
	EnvelopeFormat interface{ Defines(field.Path) bool }
	// Parent is the object around the array of which the document is an element. Each is the path to that array.
	Parent item.Value
	Each   field.Path
	// Reply is the service's answer, once there is one.
	Reply item.Value
}

// Find returns the value at a path, or nil.
func (s Scope) Find(path field.Path) item.Value {
	switch {
	case InReply(path) && s.Reply != nil:
		return path[1:].Find(s.Reply)
	case s.InDocument(path):
		return path.Find(s.Document)
	case s.InEnvelope(path):
		return path.Find(s.Envelope)
	}
	if rest, inElement := path.CutPrefix(s.Each); inElement && s.Parent != nil {
		return rest.Find(s.Document)
	}
	return path.Find(s.Parent)
}

// Require is like Find, but a missing field is an error that names the setting which needs it.
func (s Scope) Require(path field.Path, neededBy string) (item.Value, error) {
	if value := s.Find(path); value != nil {
		return value, nil
	}
	return nil, field.Missing(path, neededBy)
}

// InDocument reports whether a path is looked up in the document, which is so if the document has the path's first name.
// But a plain column named source has no fields of its own, so it does not hide the change record's source.table.
func (s Scope) InDocument(path field.Path) bool {
	if len(path) == 0 {
		return true
	}
	first := path[:1].Find(s.Document)
	if first == nil {
		return false
	}
	return len(path) == 1 || s.EnvelopeFormat == nil || item.Fields(first) != nil || !s.EnvelopeFormat.Defines(path)
}

// InEnvelope reports whether a path is looked up in the change record around the document.
func (s Scope) InEnvelope(path field.Path) bool {
	return !s.InDocument(path) && path[:1].Find(s.Envelope) != nil
}
