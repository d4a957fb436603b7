package change

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// HotKey is a partition key that is paced. With no key, it is a whole table.
type HotKey struct {
	Table string
	// Index is the attribute, if the key is an index's.
	Index string
	Key   string
	// Pace is in write units a second.
	Pace        int
	ThrottledAt time.Time
}

// Is reports whether two are the same key, whatever their paces.
func (h HotKey) Is(other HotKey) bool {
	return h.Table == other.Table && h.Index == other.Index && h.Key == other.Key
}

// ParkedError ends a change's wait for a hot key.
type ParkedError struct{ HotKey }

func (*ParkedError) Error() string { return "parked behind a hot key" }

// Partition is a short name for a table's partition key.
type Partition string

// AnyPartition stands for changes to more than one.
const AnyPartition Partition = "any"

// Partition names the partition that an item is in.
func (t Target) Partition() Partition {
	sum := sha256.Sum256([]byte(t.Table + "\x00" + t.Key.Partition))
	return Partition(hex.EncodeToString(sum[:8]))
}

// Parcels is what a later write must know of the open parcels of one partition.
type Parcels struct {
	// CheckTombstones says that every one of them will look for later deletes when it is drained.
	CheckTombstones bool
}

// ParkedPartitions has the partitions that have open parcels.
type ParkedPartitions map[Partition]Parcels

// For returns the parcels in which an item may have a write, and reports whether there are any.
func (p ParkedPartitions) For(t Target) (Parcels, bool) {
	if len(p) == 0 {
		return Parcels{}, false
	}
	all, found := Parcels{CheckTombstones: true}, false
	for _, partition := range []Partition{AnyPartition, t.Partition()} {
		if parcels, open := p[partition]; open {
			all.CheckTombstones, found = all.CheckTombstones && parcels.CheckTombstones, true
		}
	}
	return all, found
}
