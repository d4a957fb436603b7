package jobstatus

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/record"
)

// Counts is how many documents of a job ended each way.
type Counts struct {
	Succeeded, Failed int64
}

// Ledger counts the documents of one shard, for one delivery. Its mark is the last position counted, and moves
// in one transaction with the counts, only from the value last seen: so no document is counted twice.
type Ledger struct {
	table          *Table
	name           string // of the mark
	target, replay string
	shard          record.Position
	mark           mark
	// proposed is a revision that the stored mark may have too: that of a note which has had no answer.
	proposed string
	lanes    map[string]lane
	// met is the aggregates of this delivery so far.
	met map[record.Label]bool
	// incurred is the open debt, if it has been read or made.
	incurred *counter.Debt
	// hotKeys is nil until this delivery has learnt a pace.
	hotKeys []HotKey
	readAt  time.Time
}

// Ledger reads the mark of the shard that a position is in, for writes to the target table.
// replay is empty for the shard's own ledger. An abandoned batch has a ledger of its own, named by
// replay, because the shard's mark has jumped over it. So has a parcel.
func (t *Table) Ledger(ctx context.Context, target string, shard record.Position, replay string) (*Ledger, error) {
	l := &Ledger{
		table: t, name: "mark#" + target + "#" + shard.ShardKey(), target: target, replay: replay, shard: shard,
		lanes: map[string]lane{}, met: map[record.Label]bool{}, readAt: time.Now(),
	}
	if replay != "" {
		l.name += "#" + replay
	}
	return l, l.readMark(ctx)
}

// Entry is a run of documents to be counted in one transaction.
type Entry struct {
	// KeepsSpan stores which documents it counted. One with updates always does.
	KeepsSpan bool

	from, through *record.Position
	tally         counter.Tally
	jobs          map[string]Counts
	lanes         map[string]map[int64]aggregate
	failures      []Failure
	parcels       []Parcel
	// documents is how many it counts, and reserved how many parcels it has room for.
	documents, reserved int
}

// Counted is one document of an entry.
type Counted struct {
	Position record.Position
	Job      string
	// Label is that of its aggregate, if any, and Last says that it is that record's last document.
	Label record.Label
	Last  bool
	// Failure is nil if it succeeded.
	Failure *Failure
	// Parked leaves its count to its parcel.
	Parked bool
	// Updates, if it has any, hold its count back until they are applied.
	Updates []change.Change
}

// Takes reports whether one more document, with the given updates, is sure to fit.
func (e *Entry) Takes(updates []change.Change) bool {
	const markDebtAndSpan, mostForDocument = 3, 3
	return markDebtAndSpan+len(e.jobs)+len(e.lanes)+len(e.failures)+e.reserved+mostForDocument <= MaxActions && e.tally.Takes(updates)
}

// Reserve keeps room for one parcel.
func (e *Entry) Reserve() { e.reserved++ }

// Open has the entry open a parcel, which must be in the queue.
func (e *Entry) Open(p Parcel) { e.parcels = append(e.parcels, p) }

// Pass moves over a document without counting it.
func (e *Entry) Pass(p record.Position) { e.from, e.through = cmp.Or(e.from, &p), &p }

// Count adds a document.
func (e *Entry) Count(d Counted) {
	if e.jobs == nil {
		e.jobs, e.lanes = map[string]Counts{}, map[string]map[int64]aggregate{}
	}
	counts := e.jobs[d.Job]
	switch e.documents++; {
	case d.Parked:
	case len(d.Updates) > 0:
		e.tally.Add(d.Position, d.Job, d.Updates)
	case d.Failure != nil:
		counts.Failed++
		e.failures = append(e.failures, *d.Failure)
		e.failures[len(e.failures)-1].Job = d.Job
	default:
		counts.Succeeded++
	}
	e.Pass(d.Position)
	e.jobs[d.Job] = counts
	if name := d.Label.Lane; name != "" {
		if e.lanes[name] == nil {
			e.lanes[name] = map[int64]aggregate{}
		}
		e.lanes[name][d.Label.Ordinal] = aggregate{d.Position.Sequence, d.Last}
	}
}
