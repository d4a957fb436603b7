// Package transact works out what documents do to items, where that depends on what is stored. It does no I/O.
//
// Documents are applied one by one to a Copy of the items that they touch, which gives a Draft. The draft's actions store the
// changed items, each on condition that what was read is unchanged. They go in the commit that settles the documents, so
// they are made exactly once.
package transact

import (
	"context"
	"maps"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/transform"
)

// The limits of one document's transaction.
const (
	// MaxItems leaves room among DynamoDB's 100 actions for a tombstone beside each item, and for the commit's own.
	MaxItems = 40
	// MaxBytes is for the items as read and as written together. Of DynamoDB's 4 MB, it leaves room for a debt and for expressions.
	MaxBytes = 3 << 20
	// MaxChanges is for the attributes that it sets or removes in one stored item. Each needs a clause in the condition.
	MaxChanges = 120
)

// longestDraft keeps slow functions from using up an invocation before anything is committed.
const longestDraft = time.Second

// Table is a table that documents may name.
type Table struct {
	transform.Table
	// HasTombstones is false if no delete has ever left one.
	HasTombstones bool
}

// Address is an item of a table, or the tombstone of that item in the status table.
type Address struct {
	change.Target
	Tombstone bool
}

// Unread is an item that a document has touched, and that the copy lacks.
type Unread struct {
	Address
	// Attributes is its key.
	Attributes item.Item
}

// Copy has the items that have been read for one commit.
type Copy struct {
	traits transform.Traits
	// tables are by their names in writes.
	tables map[string]Table
	// stored has nil for an item that is not there.
	stored map[Address]item.Item
	// unreadable and undescribed have the errors of the calls that failed.
	unreadable  map[Address]error
	undescribed map[string]error
	bytes       int
}

// NewCopy returns one that knows no table and no item.
func NewCopy(traits transform.Traits) *Copy {
	return &Copy{
		traits: traits, tables: map[string]Table{}, stored: map[Address]item.Item{},
		unreadable: map[Address]error{}, undescribed: map[string]error{},
	}
}

// Describe takes in a table under the name that writes give it, or why it cannot be described.
func (c *Copy) Describe(name string, table Table, err error) {
	if err != nil {
		c.undescribed[name] = err
	} else {
		c.tables[name] = table
	}
}

// Store takes in an item as it was read, which is nil if there is none, or why it cannot be read.
func (c *Copy) Store(at Address, stored item.Item, err error) {
	c.Forget(at)
	if err != nil {
		c.unreadable[at] = err
	} else {
		c.stored[at], c.bytes = stored, c.bytes+item.Size(stored)
	}
}

// Forget has an item read again.
func (c *Copy) Forget(at Address) {
	c.bytes -= item.Size(c.stored[at])
	delete(c.stored, at)
}

// ForgetAll has every item read again.
func (c *Copy) ForgetAll() { c.stored, c.bytes = map[Address]item.Item{}, 0 }

// Full reports whether the copy has more than one commit can take, so that further reads would be wasted.
func (c *Copy) Full() bool { return c.bytes > MaxBytes }

// Draft is what some documents would do, in order.
//
// An item that has not been read is taken to be missing. The draft is then a guess, which at least shows what must be read.
type Draft struct {
	Effects []Effect
	// Sure is the number of the first effects that rest on no guess.
	Sure int
	// Unread is what the other effects have guessed at, in the order of the documents. ForFirst of them are the first document's.
	Unread   []Unread
	ForFirst int
	// Undescribed names a table that the document after the last effect needs. It is nil if there is none.
	Undescribed *string

	copy         *Copy
	failuresLeft int
}

// Room is what one commit can take. A draft has its first document even if that needs more.
type Room struct{ Items, Units, Failures int }

// Draft applies as many of the first documents as there is room for. It returns an error only if time runs out on the first.
func (c *Copy) Draft(ctx context.Context, documents []Document, room Room) (Draft, error) {
	var total weight
	d, items, unread := Draft{copy: c, failuresLeft: room.Failures}, map[Address]item.Item{}, map[Address]bool{}
	brief, stop := context.WithTimeout(ctx, longestDraft)
	defer stop()
	current := func(at Address) (item.Item, bool, error) {
		if changed, touched := items[at]; touched {
			return changed, true, nil
		}
		stored, read := c.stored[at]
		return stored, read, c.unreadable[at]
	}
	for i, document := range documents {
		a := newAttempt(document, c.traits, c.table, current)
		e, err := a.run(ctx)
		if err != nil && i == 0 {
			return d, err
		}
		if err != nil {
			break
		}
		ctx = brief // Only the first document may take longer.
		if a.undescribed != nil {
			d.Undescribed = a.undescribed
			break
		}
		total.add(&e, items, c.stored)
		if i > 0 && (!total.fits(room) || e.changesTooMuchOf(c.stored)) {
			break
		}
		if len(a.unread)+len(d.Unread) == 0 {
			if !d.takes(e, document) {
				break
			}
			d.Sure++
		}
		for _, u := range a.unread {
			if !unread[u.Address] {
				unread[u.Address], d.Unread = true, append(d.Unread, u)
			}
		}
		if i == 0 {
			d.ForFirst = len(d.Unread)
		}
		d.Effects = append(d.Effects, e)
		maps.Copy(items, e.leaves())
	}
	return d, nil
}

func (c *Copy) table(name string) (Table, bool, error) {
	table, known := c.tables[name]
	return table, known, c.undescribed[name]
}

// takes reports whether an effect may follow the sure ones. A document that is no transaction is left to fail in the ordinary way.
// It counts each failure against the room for those.
func (d *Draft) takes(e Effect, document Document) bool {
	if d.Sure > 0 && (e.standsAlone() || d.Effects[d.Sure-1].standsAlone()) {
		return false
	}
	if e.Outcome.Succeeded() {
		return true
	}
	d.failuresLeft--
	return document.Transaction && d.failuresLeft >= 0
}

// Confirm makes the guessed effects sure, if every item that they took to be missing has been read and is. It reports whether so.
func (d *Draft) Confirm(documents []Document) bool {
	for _, u := range d.Unread {
		if stored, read := d.copy.stored[u.Address]; !read || stored != nil {
			return false
		}
	}
	for d.Sure < len(d.Effects) && d.takes(d.Effects[d.Sure], documents[d.Sure]) {
		d.Sure++
	}
	return true
}
