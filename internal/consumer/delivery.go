package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// delivery is one shard's records, or one parcel, in one invocation.
type delivery struct {
	batchSettings
	consumer    *Consumer
	applier     *apply.Applier
	records     []record.Record // none for a parcel
	first, last record.Position
	// version names the pipeline that made these documents' writes.
	version string
	summary *Summary
	log     *batchLog

	// ledger is that of its origin. It is nil until it has been read.
	ledger *ledger.Ledger
	watch  *retry.Watch
	// storing is locked while the ledger is told of outages, which several dependencies may begin at once.
	storing       chan struct{}
	advanced      bool // it has settled something
	parkingFailed bool
	// parcels is the open parcels that it knows of. parcelsRead says that it has asked the status table.
	parcels     []change.OpenParcel
	parcelsRead bool
	// drained is all the documents of its parcel, if it has one.
	drained []parking.Document
	// committed is the tasks of its last commit, until that commit's debt is finished.
	committed []apply.Task
	// progressDue is when its jobs' progress is next stored.
	progressDue time.Time
}

func (d *delivery) setRecords(records []record.Record) {
	d.records, d.first, d.last = records, records[0].Position, records[len(records)-1].Position
}

// windows gives a delivery's documents.
type windows interface {
	// nextWindow is empty at the end. With an error, it is the last.
	nextWindow(context.Context) (window, error)
	// settledRecords is the number of records that are settled whole, given what is left of the last window.
	settledRecords(unsettled window) int
}

// process returns how many records it settled whole, and if that is not all of them, why.
func (d *delivery) process(ctx context.Context, open func(context.Context) (windows, error)) (_ int, err error) {
	d.progressDue = time.Now().Add(firstProgressAfter)
	ctx, stop := d.startWatch(ctx)
	defer stop()
	work, stopWork := budget.Work.Of(ctx)
	defer stopWork()
	bookkeeping, stopBookkeeping := budget.Bookkeeping.Of(ctx)
	defer stopBookkeeping()
	defer func() { d.endWatch(bookkeeping, err) }()

	documents, err := open(work)
	if err != nil {
		return 0, err
	}
	for {
		w, readErr := documents.nextWindow(work)
		if len(w.tasks) == 0 {
			return documents.settledRecords(w), readErr
		}
		d.applier.Tables.RecallPaces(d.ledger.HotKeys())
		left, stop := d.finish(work, bookkeeping, w)
		if err := cmp.Or(stop, readErr); err != nil {
			return documents.settledRecords(left), err
		}
	}
}

// finish applies and settles a window, round by round. It returns what is left of it, and why.
func (d *delivery) finish(work, bookkeeping context.Context, w window) (window, error) {
	var unprepared error
	for {
		round := d.round(w)
		round.PreparedOnly = unprepared != nil
		report := d.applyWithProgress(work, w.tasks, round)
		d.notePacing(report)
		if report.Unprepared {
			unprepared, report.Stop = report.Stop, nil
		}
		settled, err := d.settleAfter(bookkeeping, w, report)
		w = w.after(settled)
		stop := cmp.Or(report.Stop, unprepared, retry.ErrOutOfTime)
		switch {
		case len(w.tasks) == 0:
			return w, nil
		case errors.Is(err, errNotParked) && report.Stop == nil && work.Err() == nil:
			w.unpark()
		case errors.Is(err, errNotParked): // A failed parking queue does not stop a shard, so report what did.
			return w, stop
		case err != nil || report.Stop != nil || settled == 0 || work.Err() != nil:
			return w, cmp.Or(err, stop)
		}
	}
}

// settleAfter settles what a round has left with an outcome. It counts what the round itself has committed, once that has no debt.
func (d *delivery) settleAfter(ctx context.Context, w window, report apply.Report) (int, error) {
	if report.Committed > 0 {
		if err := d.finishDebt(ctx, d.ledger); err != nil {
			return 0, err
		}
	}
	settled, err := d.settle(ctx, w.after(report.Committed))
	return report.Committed + settled, err
}

func (d *delivery) round(w window) apply.Round {
	round := apply.Round{Origin: d.origin, MustAdvance: !d.advanced, Commits: committer{d, w.places}}
	switch d.origin.Kind {
	case change.FromShard:
		round.Ledger, round.ParkAfter = d.ledger, d.parkAfter(w)
		if d.consumer.Parking != nil || d.ledger.HasParked() {
			round.ReadParcels, round.NoneParked = d.readParcels, d.ledger.NoneParked()
		}
	case change.FromBucket: // The command that redrives it may not have been told of the parking queue.
		round.ReadParcels, round.Before.FailingLetters = d.readParcels, d.failingLetters
	default: // A drain has waited for the parcels that it follows, and parks nothing.
	}
	return round
}

func (d *delivery) notePacing(report apply.Report) {
	d.log.pacing(report)
	for _, table := range report.Tables {
		for _, paced := range slices.Backward(table.Paces) { // The ledger keeps the latest few, so the hottest goes last.
			d.ledger.NotePace(paced.HotKey, paced.UnitsUsed)
		}
	}
}

func (d *delivery) doubt(doubts []change.Doubt) {
	for _, doubt := range doubts {
		if d.consumer.Doubting != nil {
			d.consumer.Doubting(doubt)
		} else {
			d.log.doubt(doubt)
		}
	}
}
