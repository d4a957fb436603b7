package replay

import (
	"hash/maphash"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer/guard"
)

// past has hashes of the last values that writes have given an item, by attribute. It has their versions and deletes too.
type past map[string][]uint64

// deletes is no attribute's name, as those are never empty.
const deletes = ""

var pastSeed = maphash.MakeSeed()

func (p past) add(at record.Position, writes history.Writes) {
	for _, w := range writes.List {
		for name, value := range w.Fields {
			p.note(name, value)
		}
		if w.Version != "" {
			p.note(guard.VersionMarker, item.String(w.Version))
		}
		if w.Op == change.Delete {
			p.note(deletes, textOf(guard.At(at, w.Version)))
		}
	}
}

func textOf(stamp guard.Stamp) item.Value { return item.String(stamp.Text() + stamp.Version) }

func (p past) note(name string, value item.Value) {
	const mostValues = 1000
	known := p[name]
	p[name] = append(known[max(len(known)-mostValues, 0):], maphash.Bytes(pastSeed, item.ValueJSON(value)))
}

func (p past) has(name string, value item.Value) bool {
	return slices.Contains(p[name], maphash.Bytes(pastSeed, item.ValueJSON(value)))
}

// hasDelete reports whether a tombstone is that of one of the deletes.
func (p past) hasDelete(tombstone item.Item) bool { return p.has(deletes, textOf(guard.Of(tombstone))) }
