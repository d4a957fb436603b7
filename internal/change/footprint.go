package change

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
)

// digest stands for an item, or for all the items of a partition key. If two collide, a write is only parked without need.
type digest [6]byte

// anyItem stands for every item of every table.
var anyItem digest

func digestOf(text string) digest {
	sum := sha256.Sum256([]byte(text))
	return digest(sum[:])
}

func (t Target) partitionDigest() digest { return digestOf(t.Table + "\x00" + t.Key.Partition) }

func (t Target) itemDigest() digest { return digestOf("\x00" + t.Table + "\x00" + t.Key.Encoded()) }

// SHA256 names the item. Tombstones and failures store its first bytes, so it must not change.
func (t Target) SHA256() [sha256.Size]byte {
	return sha256.Sum256([]byte(t.Table + "\x00" + t.Key.Encoded()))
}

// Hash names the item in 8 bytes, so it collides less often than a footprint's shorter digest.
func (t Target) Hash() uint64 {
	sum := t.SHA256()
	return binary.BigEndian.Uint64(sum[:])
}

// Footprint says which items a parcel writes to. For each kind of write it has digests, one after the other.
// It is a stored format: see docs/formats.md.
type Footprint map[ParkedKind][]byte

// These limits keep a footprint small. Past them it is less exact, and so more writes have to follow its parcel.
const mostItemsOfPartition, mostKinds = 16, 16

// FootprintOf is for a parcel that has the given kinds of write for each item.
func FootprintOf(writes map[Target][]ParkedKind) Footprint {
	type place struct {
		kind      ParkedKind
		partition digest
	}
	items, kinds := map[place][]digest{}, map[ParkedKind]bool{}
	for target, ofItem := range writes {
		for _, kind := range ofItem {
			at := place{kind, target.partitionDigest()}
			items[at], kinds[kind] = append(items[at], target.itemDigest()), true
		}
	}
	byKind := map[ParkedKind][]digest{}
	for at, digests := range items {
		if len(digests) > mostItemsOfPartition {
			digests = []digest{at.partition}
		}
		if len(kinds) > mostKinds && at.kind.IsUpdate() {
			at.kind = anyUpdate
		}
		byKind[at.kind] = append(byKind[at.kind], digests...)
	}
	footprint := Footprint{}
	for kind, digests := range byKind {
		slices.SortFunc(digests, func(a, b digest) int { return bytes.Compare(a[:], b[:]) })
		for _, d := range slices.Compact(digests) {
			footprint[kind] = append(footprint[kind], d[:]...)
		}
	}
	return footprint
}

// Everywhere is the footprint of a parcel that may have a write of some kind for any item.
func Everywhere(kind ParkedKind) Footprint { return Footprint{kind: anyItem[:]} }

// InPartition is the footprint of a parcel of format 2. Its name has the hex digits of its partition key's digest, or "any".
func InPartition(name string, kind ParkedKind) Footprint {
	sum, err := hex.DecodeString(name)
	if err != nil || len(sum) < len(anyItem) {
		return Everywhere(kind)
	}
	return Footprint{kind: sum[:len(anyItem)]}
}

// HasUpdates reports whether the parcel has any.
func (f Footprint) HasUpdates() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(f)), ParkedKind.IsUpdate)
}

// Size is the number of bytes in its digests.
func (f Footprint) Size() (size int) {
	for _, digests := range f {
		size += len(digests)
	}
	return size
}

// OpenParcel is what a later write must know of a parcel that may still write.
type OpenParcel struct {
	// Backlog is the start of Name. The names of one backlog's parcels sort in the order of the stream.
	Name, Backlog string
	Hot           HotKey
	Footprint     Footprint
}

// ParkedWrites says that a backlog may have writes of one kind for an item. Last is the last parcel that has any.
type ParkedWrites struct {
	Kind ParkedKind
	Last *OpenParcel
}

// ParkedItems finds the parked writes of some items.
type ParkedItems map[digest][]ParkedWrites

// ParkedAmong looks through parcels for the given items. Each backlog's parcels must be in order.
func ParkedAmong(targets iter.Seq[Target], parcels []OpenParcel) ParkedItems {
	if len(parcels) == 0 {
		return nil
	}
	found := ParkedItems{anyItem: nil}
	for target := range targets {
		found[target.itemDigest()], found[target.partitionDigest()] = nil, nil
	}
	for i := range parcels {
		for kind, digests := range parcels[i].Footprint {
			for d := range slices.Chunk(digests, len(anyItem)) {
				found.note(digest(d), ParkedWrites{kind, &parcels[i]})
			}
		}
	}
	return found
}

func (p ParkedItems) note(d digest, writes ParkedWrites) {
	known, wanted := p[d]
	if !wanted {
		return
	}
	at := slices.IndexFunc(known, func(w ParkedWrites) bool { return w.Kind == writes.Kind && w.Last.Backlog == writes.Last.Backlog })
	if at < 0 {
		p[d] = append(known, writes)
	} else {
		known[at] = writes
	}
}

// For lists the parked writes that may be for one of the items.
func (p ParkedItems) For(t Target) []ParkedWrites {
	if p == nil {
		return nil
	}
	return slices.Concat(p[t.itemDigest()], p[t.partitionDigest()], p[anyItem])
}
