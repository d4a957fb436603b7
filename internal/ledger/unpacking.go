package ledger

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
)

// With enhanced fan-out, Lambda may unpack an aggregate, and spread its records over several batches. The event does not say so.
// The mark therefore remembers the signs of it, and a shard that has shown none never needs to read the stream.

// unpackingRememberedFor is how long after its last sign a shard is still taken to have unpacked aggregates.
const unpackingRememberedFor = 24 * time.Hour

// NoteUnpacking looks for a sign in a batch of the shard. The next commit stores what it finds.
func (l *Ledger) NoteUnpacking(batch []record.Record) {
	first, m := batch[0], &l.mark
	sameRecord := first.Position.Sequence == m.Sequence && first.Position.Generation == m.Generation
	// A record that Lambda only repeats has the same bytes as before.
	otherPart := sameRecord && m.RecordChecksum != 0 && m.RecordChecksum != crc32.ChecksumIEEE(first.Data)
	if otherPart || slices.ContainsFunc(batch, func(r record.Record) bool { return r.Repacked }) {
		m.UnpackedAt = max(m.UnpackedAt, batch[len(batch)-1].Position.Arrival.UnixMilli())
	}
}

// MayBeUnpacked reports whether Lambda may have delivered a record of the shard in parts.
func (l *Ledger) MayBeUnpacked(p record.Position) bool {
	return l.mark.UnpackedAt != 0 && p.Arrival.Sub(time.UnixMilli(l.mark.UnpackedAt)) < unpackingRememberedFor
}

// EndIn tells the entry which record its last document is from.
func (e *Entry) EndIn(r record.Record) { e.recordChecksum = crc32.ChecksumIEEE(r.Data) }
