// Package transform is the engine's one way in: whatever turns documents into writes, a pipeline file or Go
// code, is a Transform. It makes no calls to AWS.
package transform

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Transform says what becomes of records. It is safe for concurrent use.
type Transform interface {
	Traits() Traits
	// Split unwraps a Kinesis record into documents.
	Split(record.Record) record.Contents
	// Plan reads one document. It is quick, makes no call, and gives the same answer every time.
	Plan(record.Document) Plan
	// MainItem names the item whose order matters to a document, as a delete of it. It does so even if the document is refused.
	MainItem(record.Document) change.Write
}

// Plan is what is to become of one document. With no writes, no error and no call, it is skipped.
type Plan struct {
	// Job is a valid id, also if the document is refused.
	Job string
	// Err is why the document is refused.
	Err    error
	Writes []change.Write
	// OwnItem may be set with Err. It has one delete, which names the item by which the failure is reported, as far as that is known.
	OwnItem []change.Write
	// Unmatched says that the document has no writes because no route matches it.
	Unmatched bool
	// Call, if set, gives the real writes. Writes is then a forecast, if there can be one: it is
	// checked before the call is made, and calls for one item are made in order.
	Call func(context.Context) ([]change.Write, error)
	// Identity is the id by which a producer's repeats of the document are known. It may be empty.
	Identity string
	// Memory estimates the bytes that the plan keeps, beside its writes' sizes.
	Memory int
}

// Traits are what the engine must know of a transform before it has seen a document.
type Traits struct {
	// Version changes with whatever shapes an item, so that a redrive can tell.
	Version string
	Guard   bool
	// Retry is for calls to AWS.
	Retry retry.Policy
	// Tables are those that it is known to name, beside the deployment's own.
	Tables []string
	// The kinds of write that it may make.
	Puts, Merges, Deletes, Updates bool
	// Transacts says that a document's writes may depend on what is stored.
	Transacts bool
	// NeedsItems says that it may make a put or a merge with if: exists, outside a transaction.
	NeedsItems bool
	// Unversioned says that it may make a put, a merge or a delete with no version.
	Unversioned bool
	// Code says that its writes are known only once its calls are made, so it may make any kind.
	Code bool
	// Expands says that one JSON object can give many documents.
	Expands bool
	// Spreads says that a document can write to several items whose order matters. `sluice send` then cannot use one
	// item's key as the record's partition key.
	Spreads bool
	// DedupeFor is how long a Plan's Identity is remembered.
	DedupeFor time.Duration
	// ParkAfter is how long a batch waits for a hot key before it parks its writes. Zero is never.
	ParkAfter time.Duration
	// Rate is the most write units a second for one shard and table. Zero is no limit.
	Rate float64

	// Calls is set if plans have calls.
	Calls *Calls
}

// KeepsBase reports whether every merge keeps a base, as its item may get puts too. Otherwise only one that meets a put does.
func (t Traits) KeepsBase() bool { return t.Puts && t.Merges }

// Unrepeatable reports whether a document may have writes that must not be made twice.
func (t Traits) Unrepeatable() bool { return t.Updates || t.Transacts }

// DeclaresDeletes reports whether the transform is known to make deletes. Go code only may.
func (t Traits) DeclaresDeletes() bool { return t.Deletes && !t.Code }

// Calls says how a transform's calls are made.
type Calls struct {
	// Retry names the dependency.
	Retry       retry.Policy
	Concurrency int
	// Rate is the most calls a second for one shard. Zero is no limit.
	Rate float64
	// Prepare, if set, is called before each run of calls. Its error stops the batch, and fails no document.
	Prepare func(context.Context) error
}
