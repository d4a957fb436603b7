package change

import "github.com/sluice/sluice/internal/item"

// A write depends on what is stored in one of two ways. Go code gives a function, which may read any item. The pipeline
// file gives a Dependence, which reads only the write's own. Either makes all of its document's writes one transaction.

// Function decides writes from what it reads. It may be run several times.
type Function func(Tx) error

// Tx is what a Function reads and writes through.
type Tx interface {
	// Get returns an item without Sluice's own attributes, or nil. The caller must not change it. table is empty for the
	// deployment's own. If the item lacks one of the expected attributes, it must still lack it at the commit.
	Get(table string, key item.Item, expected []string) (item.Item, error)
	// Write adds a write that is not a Transact. If it is refused, so is the transaction.
	Write(Write)
}

// Dependence is how a write depends on its own item.
type Dependence struct {
	// If, unless nil, skips the write for an item that it rejects. stored is nil if there is no item.
	If func(stored item.Item) bool
	// IfText gives If in a form that pipeline.ReadIf reads back. Equal tests have equal texts.
	IfText func() string
	// Tested names the attributes that If looks at.
	Tested []string
	// Once has attributes that are set only if the item lacks them.
	Once item.Item
	// Append has an element for the end of each list. Keep, unless zero, is how many of its last elements a list keeps.
	Append item.Item
	Keep   int
	// Deep has a merge go into nested maps, and keep their other members.
	Deep bool
	// ByAttribute compares the write's version with that of each stored attribute, or with Deep of each leaf, and not with the item's.
	ByAttribute bool
}
