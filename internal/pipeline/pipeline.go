// Package pipeline compiles the pipeline file to a transform. It knows no table: it says what each document
// asks for, and the engine checks and applies that.
package pipeline

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/transform"
)

// Pipeline is the transform that a file describes. Its calls can be made once it is connected.
type Pipeline struct {
	// Hash covers the settings that shape an item, so that a redrive can tell that they changed.
	Hash  string
	Guard bool
	Retry retry.Policy
	// parkAfter is zero for never.
	parkAfter time.Duration
	// rate is in write units a second, and zero for no limit.
	rate float64

	// The steps, in the order in which a document takes them.
	format               format.Format
	cells                *cells // nil unless the format has cells
	each, job            field.Path
	conversions          []fieldConversion
	skipWhen, deleteWhen *rule
	schema               *validator
	routes               []*route
	unmatched            error
	dedupe               dedupe
	service              *api // nil if there is none

	// writes are those of all routes.
	writes []*write

	code *Code // nil unless Go code gives the writes
	// shaped names the file's keys that say what to write. Go code would ignore them, so WithCode refuses them.
	shaped []string
	// codeTimeout bounds one call of Go code.
	codeTimeout time.Duration

	// references are the paths that settings outside the writes read.
	references []reference
	// readsElement says that a path is a lone dot, so an element of the each array need not be an object.
	readsElement bool
	// tracks says that some update has track.
	tracks bool
	// immutable names the columns that no update changes.
	immutable []string
	// lastParent caches the parsed object around the each array, which all its elements share.
	lastParent *atomic.Pointer[parent]
	// observeIf is nil, except in the copy that a survey watches.
	observeIf ifObserver
}

// Connect returns a copy for one worker, whose calls can be made.
func (p *Pipeline) Connect(access service.Access) (_ *Pipeline, err error) {
	if p.format == format.Raw && p.code == nil {
		return nil, errRawNeedsCode
	}
	connected := *p
	connected.lastParent = new(atomic.Pointer[parent])
	if p.service.isCalled() {
		connected.service = new(*p.service)
		connected.service.client, err = service.New(p.service.config, access)
	}
	return &connected, err
}

// Split unwraps a Kinesis record into this pipeline's documents.
func (p *Pipeline) Split(r record.Record) record.Contents {
	switch {
	case p.format == format.Raw:
		return record.SplitRaw(r)
	case p.cells != nil:
		return record.SplitRows(r, p.cells.delimiter)
	default:
		return record.Split(r, p.each)
	}
}

// Format is how the pipeline's records carry their documents.
func (p *Pipeline) Format() format.Format { return p.format }

// Traits says what the pipeline may do.
func (p *Pipeline) Traits() transform.Traits {
	t := transform.Traits{
		Version:   p.Hash,
		Guard:     p.Guard,
		Retry:     p.Retry,
		ParkAfter: p.parkAfter,
		Rate:      p.rate,
		Expands:   len(p.each) > 0,
		DedupeFor: p.dedupe.window,
	}
	if p.code != nil {
		policy := p.Retry.For("the transform's dependency")
		policy.Timeout = p.codeTimeout
		t.Code, t.Spreads, t.Unversioned, t.NeedsItems = true, true, true, p.Guard
		t.Puts, t.Merges, t.Deletes, t.Updates, t.Transacts = true, p.Guard, true, p.Guard, p.Guard
		t.Calls = &transform.Calls{Retry: policy, Concurrency: p.code.Concurrency}
		return t
	}
	if p.service.isCalled() {
		t.Calls = &transform.Calls{
			Retry:       p.service.retry,
			Concurrency: p.service.config.Concurrency,
			Rate:        p.service.rate,
			Prepare:     p.service.client.Prepare,
		}
	}
	for _, r := range p.routes {
		ordered := 0
		for _, w := range r.writes {
			p.addTraits(&t, w)
			if w.isOrdered() {
				ordered++
			}
		}
		t.Spreads = t.Spreads || ordered > 1
	}
	return t
}

func (p *Pipeline) addTraits(t *transform.Traits, w *write) {
	if w.table != "" && !slices.Contains(t.Tables, w.table) {
		t.Tables = append(t.Tables, w.table)
	}
	timed := p.format == format.DynamoDB && (w.op != change.Merge || w.byAttribute)
	t.Puts = t.Puts || w.op == change.Put
	t.Merges = t.Merges || w.op == change.Merge || w.op == change.Put && p.mergesPartialRows(w)
	t.Deletes = t.Deletes || w.op == change.Delete || w.onDelete == deleteItem && p.seesDeletes()
	t.Updates = t.Updates || w.op == change.Update
	t.Transacts = t.Transacts || w.depends()
	t.NeedsItems = t.NeedsItems || w.condition.exists && w.op != change.Delete && !w.depends()
	// A change may delete the item under its row's old key. Only DynamoDB's times keep that in order across shards.
	t.Spreads = t.Spreads || p.format.HasChanges() && w.mirrorsRow() && p.format != format.DynamoDB
	t.Unversioned = t.Unversioned || w.op != change.Update && w.version == nil && !timed
}
