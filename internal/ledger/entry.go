package ledger

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// Entry is a run of documents to be settled by one commit. Its zero value is empty.
type Entry struct {
	// KeepsSpan has the commit store which documents it settled. One with updates always does.
	KeepsSpan bool
	// Pipeline is the version that made the documents' writes.
	Pipeline string
	// Writes, if set, are those of its documents, and are made in the commit itself.
	Writes *jobstatus.Rider

	from, through *record.Position
	latestArrival time.Time
	lastRecord    record.Record
	// jobs has the number of documents of each job, and counts those of them that this commit counts.
	jobs     map[string]int
	counts   jobstatus.Increments
	tally    counter.Tally
	lanes    map[string]map[int64]aggregate
	failures []Failure
	parcels  []Parcel
	// documents is the sum over jobs. reserved is the number of actions that failures, parcels and Writes will take.
	documents, reserved int
}

// Document is one document of an entry.
type Document struct {
	// If it is InDebt, it is counted only once that is discharged.
	counter.Document
	// Label is that of its aggregate, if any, and Last says that it is that record's last document.
	Label record.Label
	Last  bool
	Skip  change.Skip
	// Failure is nil if it succeeded, or is in the debt.
	Failure *Failure
	// Parked leaves it to its parcel to count it.
	Parked bool
}

// Takes reports whether one more document is sure to fit in the transaction, beside what is reserved.
func (e *Entry) Takes(d Document) bool {
	const markDebtAndSpan = 3
	actions := markDebtAndSpan + len(e.jobs) + len(e.lanes) + e.reserved
	if e.jobs[d.Job] == 0 {
		actions++
	}
	if d.Label.Lane != "" && e.lanes[d.Label.Lane] == nil {
		actions++
	}
	if d.Parked { // It may need a parcel of its own.
		actions++
	}
	if d.Failure != nil {
		actions += 1 + len(d.Failure.Frees)
	}
	return actions <= statustable.MaxActions && e.tally.Takes(d.Document)
}

// Reserve keeps room for the actions of parcels, or of Writes.
func (e *Entry) Reserve(actions int) { e.reserved += actions }

// OpenParcel has the commit open a parcel, which must be in the queue already.
func (e *Entry) OpenParcel(p Parcel) { e.parcels = append(e.parcels, p) }

// Pass moves the mark over a document without counting it.
func (e *Entry) Pass(p record.Position) {
	e.from, e.through = cmp.Or(e.from, &p), &p
	if p.Arrival.After(e.latestArrival) {
		e.latestArrival = p.Arrival
	}
}

// Add takes in the next document.
func (e *Entry) Add(d Document) {
	if e.jobs == nil {
		e.jobs, e.counts, e.lanes = map[string]int{}, jobstatus.Increments{}, map[string]map[int64]aggregate{}
	}
	e.Pass(d.Position)
	e.jobs[d.Job]++
	e.documents++
	switch {
	case d.Parked:
	case d.InDebt():
		e.tally.Add(d.Document)
	case d.Failure != nil:
		e.counts.Fail(d.Job, 1)
		e.failures = append(e.failures, *d.Failure)
		e.reserved += 1 + len(d.Failure.Frees)
	default:
		e.counts.Succeed(d.Job, d.Skip)
	}
	if name := d.Label.Lane; name != "" {
		if e.lanes[name] == nil {
			e.lanes[name] = map[int64]aggregate{}
		}
		e.lanes[name][d.Label.Ordinal] = aggregate{d.Position.Sequence, d.Last}
	}
}
