// Package change holds what a transform asks for, what the writer is given, and what becomes of it.
package change

import (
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
	Update // of counters
)

func (o Op) String() string { return [...]string{"put", "merge", "delete", "update"}[o] }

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
	// Fields holds the key. For an update, the others are set beside the counters. The engine does not change it.
	Fields item.Item
	// Unset holds the attributes that could not be computed, each with the reason. The write does without
	// them, unless one is the table's key.
	Unset map[string]error
	// Version is sortable text, or empty.
	Version string
	// IfExists skips the write unless its item is there.
	IfExists bool
	// MissFails makes the document a dead letter where IfExists would skip the write.
	MissFails bool
	// VersionSource says where Version is found in an item that another program wrote.
	VersionSource VersionSource
	Counters
}

// VersionSource says where an item holds its version. It is needed only for an item that has no guard to compare with.
// The zero value means that nobody has said: the attributes of the write that equal its version are then taken for it.
type VersionSource struct {
	// Path leads to the attribute, through maps by name and through lists by index.
	Path []string
	// NotStored says that no item holds the version, as with the time of a change record.
	NotStored bool
}

// Counters are an update's operations, by attribute. Add takes numbers, Max and Min numbers or strings,
// and Union a set, a list or one member. A null is left out.
type Counters struct {
	Add, Max, Min, Union item.Item
}

// Change is a write that its table can take.
type Change struct {
	Op Op
	// Table is the table's own name.
	Table string
	Key   item.Key
	// Fields holds the key attributes too, and for a delete nothing else. A put's include its stamp.
	Fields item.Item
	// Remove names the index keys that a merge or an update sets to null.
	Remove []string
	// Size is in bytes as DynamoDB counts them, the stamp included.
	Size     int
	Stamp    guard.Stamp
	IfExists bool
	// Redelivered says that a later delete of its item may have been applied in an earlier delivery.
	Redelivered bool
	OnConflict  OnConflict
	// ParkAt, if set, is when it stops waiting for a hot key.
	ParkAt time.Time
	// An update's unions are sets.
	Counters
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
