package guard

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// A transaction stamps items in memory. Each function here is given the item's next attributes, and those that were stored.

// transactedAttribute is on an item whose attributes a transaction has worked out from what was stored. It is a digest of that
// transaction's position, and so changes with each, even with one that leaves the item's stamp as it is.
const transactedAttribute = item.ReservedPrefix + "Tx"

// ChangeMarkers lists the attributes that show whether a put, a merge or a transaction has reached an item since it was read.
func ChangeMarkers() []string { return []string{sequenceAttribute, transactedAttribute} }

// Transacted reports whether a transaction has changed the item since its last plain put.
func Transacted(stored item.Item) bool { return stored[transactedAttribute] != nil }

// VersionOf is the version of the item's last put, or empty.
func VersionOf(stored item.Item) string { return item.Text(stored[versionAttribute]) }

// SetVersion gives an item a version, unless that is empty.
func SetVersion(next item.Item, version string) {
	if version != "" {
		next[versionAttribute] = item.String(version)
	}
}

// IntoPut adds the stamp to a put, which may have if: exists.
func (s Stamp) IntoPut(next item.Item, ifExists bool) {
	s.Into(next)
	if ifExists {
		// Unlike other puts, it does not make an earlier delete needless: after that delete it would have been skipped.
		next[conditionalAttribute] = item.Bool(true)
	}
}

// IntoMerged stamps the item as a merge's expression would. Without keepsBase, only an item that was last put gets a base.
func (s Stamp) IntoMerged(next, stored item.Item, keepsBase bool) {
	switch found := NoItem.For(stored); {
	case stored[baseTime] != nil:
		next[baseTime], next[baseSequence], next[baseMerged] = stored[baseTime], stored[baseSequence], stored[baseMerged]
	case found == AfterPut, found == AfterMerge && keepsBase:
		next[baseTime], next[baseSequence], next[baseMerged] = stored[timeAttribute], stored[sequenceAttribute], item.Bool(found == AfterMerge)
	case found == NoItem && keepsBase:
		s.IntoStart(next)
		next[baseMerged] = item.Bool(false)
	case found == Unstamped && keepsBase:
		next[baseTime], next[baseSequence], next[baseMerged] = item.String(unknownBase), item.String(unknownBase), item.Bool(true)
	}
	s.Version = ""
	s.IntoMerge(next)
}

// IntoTransacted stamps the item as a merge does, even for a put. A put's stamp would make an earlier write that comes late look
// needless, though the transaction should have seen that write.
//
// The item may have a later stamp, as in a redrive. That stamp stays, with a suffix. Say put 7 is made but not settled, and
// transaction 3 is redriven. The stamp becomes 7+, so a redelivery of put 7 does not erase what the transaction has written.
func (s Stamp) IntoTransacted(next, stored item.Item) {
	s.IntoMerged(next, stored, false)
	if s.PrecedesInStream(stored) {
		const justAfter = "+" // It sorts before any digit.
		for _, name := range []string{timeAttribute, sequenceAttribute} {
			next[name] = item.String(strings.TrimSuffix(item.Text(stored[name]), justAfter) + justAfter)
		}
	}
	s.NoteTransacted(next)
}

// NoteTransacted makes Transacted true of an item or a tombstone.
func (s Stamp) NoteTransacted(next item.Item) {
	next[transactedAttribute] = item.String(s.digest())
}

// IsTransactionOn reports whether the stamp is that of the last transaction to change the stored item.
func (s Stamp) IsTransactionOn(stored item.Item) bool {
	return item.Text(stored[transactedAttribute]) == s.digest()
}

func (s Stamp) digest() string {
	digest := sha256.Sum256([]byte(s.Text()))
	return hex.EncodeToString(digest[:8])
}

// PutMarkers lists the attributes that show whether a put, a delete or a transaction has reached a merged item since it was read.
// Further merges leave them as they are.
func PutMarkers() []string { return []string{mergedAttribute, baseSequence, transactedAttribute} }

// VersionMarker is the attribute in which an item keeps its version.
const VersionMarker = versionAttribute

// Of is the stamp of a stored item's last put or merge, or of a tombstone's delete. It is zero if there is none.
func Of(stored item.Item) Stamp {
	sequence := item.Text(stored[sequenceAttribute])
	stamp := FromText(sequence[:min(len(sequence), shardDigits)] + item.Text(stored[timeAttribute]))
	stamp.Version = VersionOf(stored)
	return stamp
}

// Place gives what a stamp says of its document: the key of its run of sequence numbers, and a position with no stream and no shard.
func (s Stamp) Place() (sequenceKey string, _ record.Position) {
	const lengthDigits, indexDigits = 3, 5
	at, order := record.Position{Arrival: s.arrival.UTC()}, s.time[min(len(s.time), timeDigits):]
	length, err := strconv.Atoi(order[:min(len(order), lengthDigits)])
	if err == nil && length > 0 && len(order) >= lengthDigits+length+indexDigits {
		at.Sequence = order[lengthDigits:][:length]
		at.Index, _ = strconv.Atoi(order[lengthDigits+length:][:indexDigits]) // Only a damaged stamp has anything but digits there.
	}
	return s.shard, at
}
