// Package order answers one question: may this write be sent while that earlier one is unfinished?
//
// The writer keeps the writes that it is given in order, item by item. This package is about the earlier writes that it is
// not given: those that are parked, have failed, or are made only after a commit. It does no I/O.
package order

import "github.com/sluice/sluice/internal/change"

// kind is what matters about a later write.
type kind int

const (
	put         kind = iota // guarded, with no condition
	remove                  // a guarded delete
	merge                   // with no condition
	conditional             // a put or a merge with if: exists
	update                  // of counters
	unguarded               // a put or a delete with guard: false
	transaction             // any read or write of an item that is made in a commit
	kinds
)

func kindOf(c *change.Change) kind {
	switch {
	case c.Op == change.Transact:
		return transaction
	case c.Op == change.Update:
		return update
	case !c.Guarded():
		return unguarded
	case c.IfExists:
		return conditional
	case c.Op == change.Merge:
		return merge
	case c.Op == change.Delete:
		return remove
	default:
		return put
	}
}

// Obstacle is the state of an earlier write that a later one may have to wait for.
type Obstacle int

// The obstacles. A write that meets several waits for the first in this list. Parked writes come last, so a write that
// waits for one has nothing else in its way, and can be parked behind it.
const (
	None Obstacle = iota
	// FailingLetter is a dead letter that this redrive could not apply, and the next one may.
	FailingLetter
	// UnseenLetter is a dead letter that this redrive did not receive.
	UnseenLetter
	// UnstoredFailure has failed, but no commit says so yet. If the worker dies, it is tried again and may succeed.
	UnstoredFailure
	// OwedUpdate is an update. It is made only after its document's commit, as part of a debt.
	OwedUpdate
	// OwedLateUpdate is an update in a redrive.
	OwedLateUpdate
	// Undecided waits for its call, its dedupe id or another obstacle, so it may yet be sent.
	Undecided
	// Uncommitted is a transaction, even one that has failed. Until its commit it may be run again, and read any item.
	Uncommitted
	// ParkedWrite is a guarded put, merge or delete with no condition, in a parcel whose drain may not look for tombstones.
	ParkedWrite
	// ParkedCheckedWrite is the same in a parcel whose drain looks for tombstones.
	ParkedCheckedWrite
	// ParkedStrictWrite is in a parcel too, and has a condition or no guard.
	ParkedStrictWrite
	// ParkedUpdate is an update in a parcel.
	ParkedUpdate
	obstacles
)

// Parked reports whether the obstacle ends with a drain.
func (o Obstacle) Parked() bool { return o >= ParkedWrite }

type rule int

const (
	pass rule = iota
	wait
	// share waits only if the two writes have an attribute in common.
	share
	// commute waits unless the two updates give the same item in either order.
	commute
	// waitIfVersioned waits only if the later write has a version.
	waitIfVersioned
)

// rules is the order table. Each row is an obstacle, and each column the kind of the later write.
//
// A guarded put passes most obstacles: it replaces the whole item, and its stamp turns the earlier write away.
// A merge leaves the earlier write's attributes missing, and a conditional write would find no item, so they wait.
// A transaction must see all that came before it, so it passes nothing.
var rules = [obstacles][kinds]rule{
	// A delete erases the item's stamp, so only a tombstone can turn the parked put away. An unguarded write leaves no
	// stamp at all. After an update, the parked put would be refused for erasing counters.
	ParkedWrite: {put: pass, remove: wait, merge: wait, conditional: wait, update: wait, unguarded: wait, transaction: wait},
	// Say put v2 and a merge are parked, and delete v1 follows. In order, the delete does nothing. If it went first, its tombstone
	// would turn the merge away.
	ParkedCheckedWrite: {put: pass, remove: waitIfVersioned, merge: wait, conditional: wait, update: wait, unguarded: wait, transaction: wait},

	// A condition must be judged on the item as it was at its own position. Without a guard, the last write to arrive wins.
	ParkedStrictWrite: {put: wait, remove: wait, merge: wait, conditional: wait, update: wait, unguarded: wait, transaction: wait},
	// Quiet documents often add to the same total as a hot key's, and must not be parked for that.
	ParkedUpdate: {put: wait, remove: wait, merge: wait, conditional: wait, update: commute, unguarded: wait, transaction: wait},

	// A redrive always looks for tombstones. An update waits only where a letter is known to be in its way.
	FailingLetter: {put: pass, remove: pass, merge: wait, conditional: wait, update: wait, unguarded: pass, transaction: wait},
	UnseenLetter:  {put: pass, remove: pass, merge: wait, conditional: wait, update: pass, unguarded: pass, transaction: wait},

	// If a merge passed the failed write and the worker died, the redelivered write would find the merge's stamp, and count as
	// applied. If a delete passed it, it would create the item again. An update is made after the commit that stores the failure.
	UnstoredFailure: {put: pass, remove: wait, merge: wait, conditional: wait, update: pass, unguarded: pass, transaction: wait},

	// A put or a delete must find the counters, to be refused. A merge that shares an attribute must be made after the
	// update, or the older value would win. In a redrive any merge waits, or its stamp would make the update look out of date.
	OwedUpdate:     {put: wait, remove: wait, merge: share, conditional: wait, update: pass, unguarded: wait, transaction: wait},
	OwedLateUpdate: {put: wait, remove: wait, merge: wait, conditional: wait, update: pass, unguarded: wait, transaction: wait},

	Undecided: {put: wait, remove: wait, merge: wait, conditional: wait, update: wait, unguarded: wait, transaction: wait},
	// A transaction must not see what comes after it.
	Uncommitted: {put: wait, remove: wait, merge: wait, conditional: wait, update: wait, unguarded: wait, transaction: wait},
}

// obstacleOf is the obstacle that a parked write is.
func obstacleOf(parked change.ParkedKind) Obstacle {
	switch {
	case parked == change.ParkedPlain:
		return ParkedWrite
	case parked == change.ParkedChecked:
		return ParkedCheckedWrite
	case parked.IsUpdate():
		return ParkedUpdate
	default:
		return ParkedStrictWrite
	}
}

// Follows reports whether a change must not be made before a parked write of its item.
func Follows(later *change.Change, parked change.ParkedKind) bool {
	switch rules[obstacleOf(parked)][kindOf(later)] {
	case commute:
		return !parked.Commutes(later)
	case waitIfVersioned:
		return later.Stamp.Version != ""
	case pass:
		return false
	default:
		return true
	}
}

// DependsOnItem reports whether a change builds on what earlier writes have left, or must leave a tombstone for them.
// Only these writes look for other shards' parcels, so that a stream of plain puts needs no read.
func DependsOnItem(c *change.Change) bool { return kindOf(c) != put && kindOf(c) != unguarded }
