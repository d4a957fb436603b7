package pipeline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/excerpt"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/record"
)

var (
	errSkipped      = errors.New("skipped by a rule")
	errRawNeedsCode = errors.New("format: raw needs a Go transform, which alone can read the bytes")
)

// reading is a document that has been parsed, decoded and converted, as far as that went.
type reading struct {
	template.Scope
	data []byte
	// row is zero if the format found none.
	row format.Row
	// takenBack has the updates that take the old row's amounts out of tracked totals.
	takenBack []change.Write
	job       string
	arrival   time.Time
	memory    int
	// unreadable is a failure that leaves no fields to look at. A rule may still skip a document that is only flawed.
	unreadable, flaw error
	// oldFlaw is the flaw of the row that an update replaced.
	oldFlaw error
}

// read finds the document's job even if the document is refused.
func (p *Pipeline) read(d record.Document) *reading {
	r := &reading{Scope: template.Scope{Each: p.each}, data: d.Data, job: d.Job, arrival: d.Position.Arrival}
	switch {
	case p.format.IsTombstone(d.Data):
		r.unreadable = errSkipped
		return r
	case p.format == format.Raw && p.code == nil:
		r.unreadable = errRawNeedsCode
		return r
	case p.format == format.Raw:
		r.unreadable = d.Err
		return r
	}
	if d.Parent != nil {
		parent := p.parentOf(d.Parent)
		r.Parent, r.unreadable, r.flaw, r.memory = parent.value, parent.unreadable, parent.flaw, r.memory+parent.memory
	}
	message, memory, err := p.parse(d.Data)
	r.Document, r.memory = message, r.memory+memory
	r.findJob(field.Path{record.JobField})
	delete(item.Fields(message), record.JobField)
	if errors.Is(d.Err, record.ErrNoArray) && err == nil {
		r.flaw = d.Err
	} else {
		r.unreadable = cmp.Or(r.unreadable, d.Err, err)
		if r.unreadable == nil {
			p.decode(r, memory)
		}
	}
	r.findJob(p.job)
	return r
}

// parse may give a message beside its error.
func (p *Pipeline) parse(data []byte) (message item.Value, memory int, err error) {
	if p.cells != nil {
		return p.cells.parse(data)
	}
	message, memory, err = item.Parse(data)
	if err != nil {
		// The document is refused. Parse it leniently all the same, to find the job that counts the failure.
		message, _, _ = item.Parse(data, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	return message, memory, err
}

func (r *reading) findJob(path field.Path) {
	if r.job == "" {
		r.job, _ = item.ScalarText(r.Find(path))
	}
}

// decode applies format, parse and types.
func (p *Pipeline) decode(r *reading, messageMemory int) {
	row, err := p.format.Decode(r.Document)
	switch {
	case errors.Is(err, format.ErrNoRow):
		r.flaw = errSkipped
		return
	case err != nil:
		r.flaw = row.At.Locate(err)
		return
	}
	if p.format.HasChanges() {
		r.memory, r.EnvelopeFormat = r.memory+messageMemory, p.format
	}
	r.row, r.Envelope = row, row.Envelope
	if r.row.Before != nil {
		r.row.Before, r.oldFlaw = p.convert(r.row.Before, &r.memory)
	}
	r.Document, err = p.convert(r.row.Fields, &r.memory)
	r.flaw = cmp.Or(r.flaw, err)
	if item.Fields(r.Document) == nil && (r.Parent == nil || !p.readsElement && p.code == nil) {
		r.unreadable = fmt.Errorf("the document is %s, not a JSON object", item.Kind(r.Document))
	}
}

// convert applies parse and types. It goes on after a failure, because skip_when may still skip the document
// by another field, which must then have its type.
func (p *Pipeline) convert(root item.Value, memory *int) (_ item.Value, first error) {
	for _, c := range p.conversions {
		path := c.path
		if len(path) > 0 && path[:1].Find(root) == nil {
			path, _ = path.CutPrefix(p.each)
		}
		converted, grown, err := c.apply(root, path)
		root, first = converted, cmp.Or(first, err)
		*memory += grown
		if *memory > maxPlanMemory {
			return root, errTooMuchBuilt
		}
	}
	return root, first
}

// parent is the object around an array of documents. It is not changed once it is shared.
type parent struct {
	text             []byte
	value            item.Value
	memory           int
	unreadable, flaw error
}

// parentOf parses a parent once for all its elements, which come one after another.
func (p *Pipeline) parentOf(text []byte) *parent {
	if last := p.lastParent.Load(); last != nil && bytes.Equal(last.text, text) {
		return last
	}
	parsed := &parent{text: text}
	parsed.value, parsed.memory, parsed.unreadable = item.Parse(text)
	parsed.unreadable = excerpt.At(excerpt.Place{InParent: true}, parsed.unreadable)
	for _, c := range p.conversions {
		if _, inElement := c.path.CutPrefix(p.each); !inElement && len(c.path) > 0 && parsed.memory <= maxPlanMemory {
			_, grown, err := c.apply(parsed.value, c.path)
			parsed.memory, parsed.flaw = parsed.memory+grown, cmp.Or(parsed.flaw, err)
		}
	}
	p.lastParent.Store(parsed)
	return parsed
}
