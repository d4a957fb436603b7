// Package history tells each item's story from the stream: which documents wrote to it, what became of them, and what the item
// should be by now. The commands verify, replay and explain are built on it. It writes nothing.
//
// A Reader gives each document with its writes. Steps sorts those by item, on disk, and a State applies one item's in order.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
)

// Pipeline says what becomes of records, without calling a service. It is safe for concurrent use.
type Pipeline interface {
	Traits() transform.Traits
	// Plan gives the contents of each record.
	Plan(context.Context, []record.Record) ([]Contents, error)
}

// Contents is the documents of one record. There is always at least one.
type Contents struct {
	Label record.Label
	Plans []Plan
}

// Plan is what a pipeline asks for one document.
type Plan struct {
	// Document has only its position if the plan comes from another process.
	Document      record.Document
	Job, Identity string
	// Refusal is empty unless the document is invalid.
	Refusal  string
	Writes   []change.Write
	Unknowns []Unknown
}

// Unknown is an item to which a document does something that cannot be told from the stream.
type Unknown struct {
	// Item is a write that has the item's table and key.
	Item change.Write
	// FromReply names the attributes that the service's reply gives. If there are none, a Go transaction reads or writes the item.
	FromReply []string
}

// Local is a pipeline in this process. It runs Go code, as nothing else can tell that code's writes.
type Local struct {
	*pipeline.Pipeline
	traits transform.Traits
}

// NewLocal takes a pipeline that need not be connected.
func NewLocal(p *pipeline.Pipeline) Local { return Local{p, p.Traits()} }

// Plan returns an error if Go code keeps failing for a reason that is not the document's.
func (l Local) Plan(ctx context.Context, records []record.Record) ([]Contents, error) {
	contents := make([]Contents, len(records))
	calls, ctx := errgroup.WithContext(ctx)
	if l.traits.Code {
		calls.SetLimit(l.traits.Calls.Concurrency)
	}
	for i, r := range records {
		split := l.Split(r)
		contents[i] = Contents{split.Label, make([]Plan, len(split.Documents))}
		for j, d := range split.Documents {
			p := &contents[i].Plans[j]
			if call := l.plan(p, d); call != nil && l.traits.Code {
				calls.Go(func() error { return l.call(ctx, p, call) })
			}
		}
	}
	return contents, calls.Wait()
}

// plan fills in all that needs no call, and returns the call if there is one.
func (l Local) plan(p *Plan, d record.Document) func(context.Context) ([]change.Write, error) {
	if job, isProbe := record.ProbeJob(d.Data); isProbe {
		*p = Plan{Document: d, Job: job}
		return nil
	}
	planned := l.Pipeline.Plan(d)
	*p = Plan{Document: d, Job: planned.Job, Identity: planned.Identity, Writes: planned.Writes}
	if planned.Err != nil {
		p.Refusal = retry.Message(planned.Err)
	}
	if planned.Call == nil {
		return nil
	}
	for _, w := range planned.Writes {
		if names := l.FromReply(w); len(names) > 0 {
			p.Unknowns = append(p.Unknowns, Unknown{w, names})
		}
	}
	return planned.Call
}

func (l Local) call(ctx context.Context, p *Plan, call func(context.Context) ([]change.Write, error)) error {
	defer func() {
		if cause := recover(); cause != nil {
			p.Refusal = fmt.Sprint("panic: ", cause)
		}
	}()
	writes, err := retry.Fetch(ctx, l.traits.Calls.Retry, call)
	if outcome := change.After(err, 0).Outcome; outcome == change.Pending || outcome == change.Exhausted {
		return fmt.Errorf("running the transform on %s: %w", SourceOf(p.Document.Position), err)
	}
	if err != nil {
		p.Refusal = retry.Message(err)
		return nil
	}
	isFunction := func(w change.Write) bool { return w.Op == change.Transact }
	for _, w := range writes {
		if isFunction(w) {
			p.Unknowns = append(p.Unknowns, itemsOf(w.Function)...)
		}
	}
	p.Writes = slices.DeleteFunc(slices.Clone(writes), isFunction)
	return nil
}

// itemsOf runs a transaction's function against empty tables, to learn its items. It may touch others where its reads find something.
func itemsOf(function change.Function) (touched []Unknown) {
	defer func() { _ = recover() }() // A panic, like an error, may only be due to the items that it lacks.
	_ = function((*emptyTables)(&touched))
	return touched
}

// emptyTables notes the items that a function asks for.
type emptyTables []Unknown

func (t *emptyTables) Get(table string, key item.Item, _ []string) (item.Item, error) {
	t.Write(change.Write{Table: table, Fields: key})
	if len(*t) > transform.MaxWrites {
		return nil, errors.New("the transaction reads too many items")
	}
	return nil, nil
}

func (t *emptyTables) Write(w change.Write) { *t = append(*t, Unknown{Item: w}) }
