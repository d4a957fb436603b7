// Package change describes what a transform asks for, what the writer is given, and what becomes of it.
package change

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Op is a kind of write.
type Op int

// The kinds of write.
const (
	Put Op = iota
	Merge
	Delete
	Update   // of counters
	Transact // a Function, which decides other writes
)

func (o Op) String() string { return [...]string{"put", "merge", "delete", "update", "transaction"}[o] }

// The limits keep an expression under DynamoDB's 4 KB.
const (
	MaxMergeFields  = 400
	MaxUpdateFields = 50
)

// Write is what a transform asks for. Nothing in it has been checked against a table.
type Write struct {
	Op Op
	// Table is empty for the deployment's own.
	Table string
	// Fields includes the key. For an update, the others are set beside the counters. The engine does not change it.
	Fields item.Item
	// Unset lists the attributes that could not be computed, each with the reason. The write does without
	// them, unless one is the table's key.
	Unset map[string]error
	// Remove names attributes that a merge removes, even if Fields has them.
	Remove []string
	// KeyOnly leaves out all of Fields but the table's key, which only the engine knows.
	KeyOnly bool
	// Vacates is set in the delete of an item that the document's row may have left.
	Vacates *Vacating
	// Version is sortable text, or empty.
	Version string
	// IfExists skips the write unless its item is there.
	IfExists bool
	// MissFails makes the document a dead letter where IfExists, or the If of its Dependence, would skip the write.
	MissFails bool
	// VersionAttribute says where Version is found in an item that another program wrote.
	VersionAttribute VersionAttribute
	Counters
	// Dependence is nil unless the write must read its item.
	Dependence *Dependence
	// Function is all that a Transact has.
	Function Function
	// Sources is nil if nothing is known of where the attributes come from, as with Go code.
	Sources Sources
}

// Vacating marks a delete that is dropped if its row has not moved, which only the engine can tell, as it knows the table's key.
type Vacating struct {
	// Refusal, if not nil, refuses the document unless another of its writes is to the same item.
	Refusal error
}

// Sources knows which of a document's fields feed a write's attributes.
type Sources interface {
	// Explain makes the refusal of an attribute name the fields that feed it, and point at their place in the document.
	Explain(refusal error) error
}

// VersionAttribute says where an item keeps its version. It is needed only for an item that has no guard to compare with.
// The zero value means that nobody has said: the attributes of the write that equal its version are then taken for it.
type VersionAttribute struct {
	// Path leads to the attribute, through maps by name and through lists by index.
	Path []string
	// NotStored says that no item keeps the version, as with the time of a change record.
	NotStored bool
}

// Counters are an update's operations, by attribute. Add takes numbers, Max and Min numbers or strings,
// and Union a set, a list or one member. A null is left out.
type Counters struct {
	Add, Max, Min, Union item.Item
}

// Names lists the attributes that the counters are in.
func (c Counters) Names() (names []string) {
	for _, amounts := range []item.Item{c.Add, c.Max, c.Min, c.Union} {
		names = slices.AppendSeq(names, maps.Keys(amounts))
	}
	return names
}

// Change is a write that its table can take.
type Change struct {
	Op Op
	// Table is the table's own name.
	Table string
	Key   item.Key
	// Fields has the key attributes too, and for a delete nothing else. A put's include its stamp.
	Fields item.Item
	// Remove names the attributes that a merge removes, and the index keys that a merge or an update sets to null.
	Remove []string
	// Size is in bytes as DynamoDB counts them, the stamp included.
	Size int
	// Stamp is zero with guard: false. A sum of several updates has that of the first.
	Stamp               guard.Stamp
	VersionAttribute    VersionAttribute
	IfExists, MissFails bool
	// An update's unions are sets.
	Counters
	// SetBy gives, for each attribute that a sum sets or removes, the stamp of the document whose value it is.
	SetBy map[string]guard.Stamp
	// Dependence, Function and Sources are set only in a transaction.
	Dependence *Dependence
	Function   Function
	Sources    Sources

	// Redelivered says that a later delete of its item may have been applied in an earlier delivery.
	Redelivered bool
	// OtherPipeline says that its document was parked, or failed, under another pipeline, which may have made deletes.
	OtherPipeline bool
	OnConflict    OnConflict
	// ParkAt, if set, is when it stops waiting for a hot key.
	ParkAt time.Time
	// Unanswered, if set, is lowered by one as soon as the change has succeeded or failed. The writer's results come only at its end.
	Unanswered *atomic.Int32
}

// Guarded reports whether the change carries a stamp, and so is made on a condition.
func (c *Change) Guarded() bool { return !c.Stamp.IsZero() }

// SetAttributes lists the attributes that the change sets or removes, without its table's key.
func (c *Change) SetAttributes(schema item.Schema) []string {
	names := slices.AppendSeq(slices.Clone(c.Remove), maps.Keys(c.Fields))
	return slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(schema.Key, func(key item.KeyAttribute) bool { return key.Name == name })
	})
}

// Attributes lists every attribute that the change names, without its table's key.
func (c *Change) Attributes(schema item.Schema) []string {
	return append(c.SetAttributes(schema), c.Names()...)
}

// Target is an item of a table.
type Target struct {
	Table string
	Key   item.Key
}

// Target is the item that the change is for.
func (c *Change) Target() Target { return Target{c.Table, c.Key} }

// Replaces reports whether the change leaves nothing of what came before it.
func (c *Change) Replaces() bool { return c.Op == Delete || c.Op == Put && !c.IfExists }

// MustSettleFirst reports whether no later write may reach the item until the change's result is stored, because a
// redelivery would then come to another result. There are two such cases:
//   - A write with else: fail has failed. The redelivery would find a later put, and take the write for superseded.
//   - A conditional put with a version was not made. The redelivery would find the item that a lower version has created.
func (c *Change) MustSettleFirst(result Result) bool {
	failed := result.Outcome.Failed()
	return c.MissFails && failed || c.IfExists && c.Stamp.Version != "" && (failed || result.Outcome == Skipped)
}

// OnConflict says what becomes of an attribute in which a late change differs from an item that later merges have reached.
// The item does not say which of the two is newer.
type OnConflict int

const (
	// Leave applies nothing, and fails with the difference.
	Leave OnConflict = iota
	// Keep takes the stored value for the newer, and applies the rest.
	Keep
	// Overwrite takes the change's value for the newer.
	Overwrite
)

// Write is what a transform would ask for to get this change again.
func (c *Change) Write() Write {
	return Write{
		Op: c.Op, Table: c.Table, Fields: c.Fields, Remove: c.Remove, Counters: c.Counters,
		Version: c.Stamp.Version, VersionAttribute: c.VersionAttribute, IfExists: c.IfExists, MissFails: c.MissFails,
	}
}
