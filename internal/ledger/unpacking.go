package ledger

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
)

// With enhanced fan-out, Lambda may unpack an aggregate, and spread its records over several batches. The event does not say so.
// There are two signs of it: a batch has several records with one sequence number, or it begins with the mark's sequence number
// and other bytes. The mark remembers when a sign was last seen, so that a shard with none never needs to read the stream.

// unpackingRememberedFor is how long after its last sign a shard is still taken to have unpacked aggregates.
const unpackingRememberedFor = 24 * time.Hour

// NoteUnpacking looks for the signs of unpacking in a batch. The next commit stores what it finds.
func (l *Ledger) NoteUnpacking(batch []record.Record) {
	earlier := l.checksumAt(batch[0].Position)
	// A record that Lambda only repeats has the same bytes as before.
	otherPart := earlier != 0 && earlier != batch[0].Checksum()
	if otherPart || slices.ContainsFunc(batch, func(r record.Record) bool { return r.Repacked }) {
		l.mark.UnpackedAt = max(l.mark.UnpackedAt, batch[len(batch)-1].Position.Arrival.UnixMilli())
	}
}

// checksumAt gives the checksum of the mark's record, if p lies in that record. Otherwise it is zero, as in a mark that has none.
func (l *Ledger) checksumAt(p record.Position) uint32 {
	if p.Sequence != l.mark.Sequence || p.Generation != l.mark.Generation {
		return 0
	}
	return l.mark.RecordChecksum
}

// NoteDropping reports whether record.DropsNone is true of this part of an aggregate, or was of an earlier one on the shard.
// The next commit stores that, because a part whose records all have the aggregate's key does not show it.
func (l *Ledger) NoteDropping(delivered, whole record.Record, endsWhole bool) (dropsNone bool) {
	l.mark.DropsNone = l.mark.DropsNone || record.DropsNone(delivered, whole, endsWhole, l.checksumAt(delivered.Position))
	return l.mark.DropsNone
}

// MayBeUnpacked reports whether Lambda may have delivered a record of the shard in parts.
func (l *Ledger) MayBeUnpacked(p record.Position) bool {
	return l.mark.UnpackedAt != 0 && p.Arrival.Sub(time.UnixMilli(l.mark.UnpackedAt)) < unpackingRememberedFor
}

// EndIn tells the entry which record its last document is from, so that the mark gets that record's checksum.
func (e *Entry) EndIn(r record.Record) { e.lastRecord = r }
