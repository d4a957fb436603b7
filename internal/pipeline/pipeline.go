// Package pipeline reads the pipeline file and turns documents into changes under it. It makes no AWS calls.
package pipeline

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Pipeline says how a record becomes an item.
type Pipeline struct {
	// Hash covers the settings that shape an item, so that a redrive can tell that they changed.
	Hash    string
	Guard   bool
	Retry   retry.Policy
	Service *Service // nil if there is none

	each, item, version, job Path
	set                      []assignment
	write                    change.Op
	deleteWhen, skipWhen     rule
	ttl                      *expiry
	schema                   *jsonschema.Schema
}

// assignment computes one attribute, from a template or as a constant.
type assignment struct {
	name     string
	template template
	constant item.Value
}

// rule matches a document if each of its tests does. An empty rule matches nothing.
type rule []test

type test struct {
	path  Path
	anyOf []item.Value
}

func (r rule) matches(s scope) bool {
	for _, t := range r {
		found := s.find(t.path)
		if !slices.ContainsFunc(t.anyOf, func(wanted item.Value) bool { return item.Equal(wanted, found) }) {
			return false
		}
	}
	return len(r) > 0
}

// Split unwraps a Kinesis record into this pipeline's documents.
func (p *Pipeline) Split(r record.Record) record.Contents { return record.Split(r, p.each) }

// Expands reports whether one JSON object can hold many documents.
func (p *Pipeline) Expands() bool { return len(p.each) > 0 }

// Deletes reports whether any document can delete an item.
func (p *Pipeline) Deletes() bool { return len(p.deleteWhen) > 0 }

// Merges reports whether writes set only the fields that they bring.
func (p *Pipeline) Merges() bool { return p.write == change.Merge }

// ChecksTombstones reports whether every put must yield to deletes. With versions, an older put can
// follow its item's delete on the stream itself.
func (p *Pipeline) ChecksTombstones() bool { return p.Versioned() && p.Deletes() }

// Versioned reports whether a version decides between writes before their position does.
func (p *Pipeline) Versioned() bool { return len(p.version) > 0 }
