package history

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/lazy"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// Fate is what the worker has done with a document.
type Fate int

// The fates. From Failed on, any of the document's writes may or may not have been made.
const (
	Applied     Fate = iota
	Redriven         // It failed, and a redrive has applied it since.
	Duplicate        // Dedupe skipped it, or `sluice send` put its aggregate twice.
	Failed           // It is a dead letter, or was dropped.
	Untraceable      // A redrive applied it in a changed form, or did not say under which pipeline.
	Parked           // It may be in a parcel that is open.
	Abandoned        // Its batch is in the bucket.
	Unsettled        // The worker has not finished with it.
)

// IsUnsure reports whether the document's writes may or may not have been made.
func (f Fate) IsUnsure() bool { return f >= Failed }

// Reason says why an item that such a document writes to cannot be judged.
func (f Fate) Reason() string {
	return map[Fate]string{
		Failed:      "a document for it is a dead letter, or was dropped",
		Untraceable: "a document for it was edited before its redrive, or was redriven with an unknown pipeline",
		Parked:      "a document for it is parked",
		Abandoned:   "a document for it is in a batch that Lambda gave up on",
		Unsettled:   "it is being written",
	}[f]
}

// Outcome is a fate with what the status table knows beside it.
type Outcome struct {
	Fate Fate
	// RedrivenBy is the version of the pipeline that applied a Redriven document. RedrivenAt is zero if that was from the bucket.
	RedrivenBy string
	RedrivenAt time.Time
}

// Outcome finds out what became of a document. ran is what the pipeline that processed it has made of it.
func (s *Snapshot) Outcome(ctx context.Context, d *Document, ran *Checked, dedupeFor time.Duration) (Outcome, error) {
	shard, p := d.Shard, ran.Document.Position
	switch {
	case d.repeated:
		return Outcome{Fate: Duplicate}, nil
	case shard.InBucket(p):
		return Outcome{Fate: Abandoned}, nil
	case !s.Settled(p):
		return Outcome{Fate: Unsettled}, nil
	case !s.HasMarks():
		return Outcome{}, nil
	}
	if ran.Identity != "" {
		duplicate, err := s.store.IsDuplicate(ctx, s.store.Claimant(ran.Identity, ran.Document, d.Label, dedupeFor))
		if duplicate || err != nil {
			return Outcome{Fate: Duplicate}, err
		}
	}
	outcome, failed, err := s.failures.of(ctx, ran.Job, p)
	switch {
	case failed || err != nil:
		return outcome, err
	case slices.ContainsFunc(shard.refused, func(span ledger.Span) bool { return span.Refusals.Of(p) != nil }):
		return Outcome{Fate: Failed}, nil // The worker has yet to store its failure.
	case shard.mayBeParked(p, ran):
		return Outcome{Fate: Parked}, nil
	}
	return shard.outcomeInBatch(p), nil
}

func (s *Shard) mayBeParked(p record.Position, ran *Checked) bool {
	var parcels []change.OpenParcel
	for _, parcel := range s.parcels {
		if parcel.Covers(p) {
			parcels = append(parcels, parcel.OpenParcel)
		}
	}
	parked := change.ParkedAmong(maps.Keys(ran.ByItem), parcels)
	for target := range ran.ByItem {
		if len(parked.For(target)) > 0 {
			return true
		}
	}
	return false
}

// outcomeInBatch is for a document that has succeeded. It may have done so in a redrive from the bucket.
func (s *Shard) outcomeInBatch(p record.Position) Outcome {
	for _, batch := range s.Redriven {
		settledBefore := slices.ContainsFunc(s.spans, func(span ledger.Span) bool { return !span.Redriven && span.Covers(p) })
		switch {
		case settledBefore || !(record.Range{From: batch.From, Through: batch.Through}).Covers(p):
		case batch.Version == "":
			return Outcome{Fate: Untraceable}
		default:
			return Outcome{Fate: Redriven, RedrivenBy: batch.Version}
		}
	}
	return Outcome{}
}

// failures reads each job's failures once. It keeps a few bytes of each, as a bad deploy can have made millions.
type failures struct {
	jobs *jobstatus.Table
	seed maphash.Seed
	read lazy.Map[string, struct{}]

	mu    sync.RWMutex
	known map[uint64]unique.Handle[Outcome]
	// editedItems has the Failure.EditedItems of each failure that has them, under the same key as in known.
	editedItems map[uint64][]uint64
}

// UntraceableWrites gives the items that a redrive has written to for a document, if the stream does not show those writes.
// anyItem says that there were such writes, but the redrive has not stored their items.
func (s *Snapshot) UntraceableWrites(ctx context.Context, d *Document) (items []ID, anyItem bool, _ error) {
	if !s.HasMarks() {
		return nil, false, nil
	}
	f := s.failures
	outcome, failed, err := f.of(ctx, d.Today.Job, d.Position)
	if !failed {
		outcome = d.Shard.outcomeInBatch(d.Position)
	}
	if err != nil || outcome.Fate != Untraceable {
		return nil, false, err
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	hashes, stored := f.editedItems[maphash.String(f.seed, d.Position.ID())]
	for _, hash := range hashes {
		items = append(items, ID(hash))
	}
	return items, !stored, nil
}

func (f *failures) of(ctx context.Context, job string, p record.Position) (_ Outcome, failed bool, _ error) {
	if _, err := f.read.Get(job, func() (struct{}, error) { return struct{}{}, f.readJob(ctx, job) }); err != nil {
		return Outcome{}, false, err
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	if len(f.known) == 0 {
		return Outcome{}, false, nil
	}
	outcome, failed := f.known[maphash.String(f.seed, p.ID())]
	if !failed {
		return Outcome{}, false, nil
	}
	return outcome.Value(), true, nil
}

func (f *failures) readJob(ctx context.Context, job string) error {
	for failure, err := range f.jobs.Failures(ctx, job) {
		if err != nil {
			return err
		}
		outcome := Outcome{Redriven, failure.RedrivenBy, failure.RedrivenAt}
		switch {
		case failure.Resolution != jobstatus.Redriven:
			outcome = Outcome{Fate: Failed}
		case failure.Edited || failure.RedrivenBy == "":
			outcome = Outcome{Fate: Untraceable}
		}
		f.mu.Lock()
		id := maphash.String(f.seed, failure.ID)
		f.known[id] = unique.Make(outcome)
		if failure.EditedItems != nil && failure.RedrivenBy != "" {
			f.editedItems[id] = failure.EditedItems
		}
		f.mu.Unlock()
	}
	return nil
}
