package consumer

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// The limits of a window. A batch of the default size fits in one. A larger window would bring the heap
// near its soft limit, where the collector takes over half the time.
const (
	windowDocuments = 3_000
	windowMemory    = 48 << 20
	// callingWindowDocuments is smaller because calls are slow, and those of unsettled documents are made again.
	callingWindowDocuments = 1_000
)

// window is the documents that are in memory together.
type window struct {
	tasks  []apply.Task
	places []placeInBatch
}

// placeInBatch is where a task's document stands among the records.
type placeInBatch struct {
	record int
	label  record.Label
	last   bool // of its record
}

func (w *window) after(settled int) window { return window{w.tasks[settled:], w.places[settled:]} }

func (w *window) add(t apply.Task, at placeInBatch) {
	w.tasks, w.places = append(w.tasks, t), append(w.places, at)
}

// reader unwraps a delivery's records into windows, leaving out what is settled already.
type reader struct {
	*delivery
	// settledThrough is a mark from before this delivery. It is dropped at the first document beyond it.
	settledThrough *record.Position
	// skipped has the parts of an abandoned batch that were settled before Lambda gave up on it, and any documents of the first
	// record that belong to an earlier batch.
	skipped []ledger.Span

	// decoded has the first records, if they were decoded while the mark was being read.
	decoded []decodedRecord

	opened   int           // records split so far
	contents decodedRecord // what is left of the last of them
}

func (r *reader) nextWindow(ctx context.Context) (w window, err error) {
	limit := windowDocuments
	if r.applier.Traits.Calls != nil {
		limit = callingWindowDocuments
		// Under a low rate, take a smaller window, so that no call is made for a document that cannot be written in time.
		if rate := r.applier.Traits.Rate; rate > 0 {
			const seconds = 5
			limit = min(limit, int(math.Ceil(rate*seconds)))
		}
	}
	limit = cmp.Or(r.consumer.WindowDocuments, limit)
	expected := min(limit, len(r.records)-r.opened+len(r.contents.Documents))
	w = window{make([]apply.Task, 0, expected), make([]placeInBatch, 0, expected)}
	deadline, timed := budget.Decoding.Deadline(ctx)
	memory := r.contents.Inflated
	for len(w.tasks) == 0 || len(w.tasks) < limit && memory < windowMemory && (!timed || time.Now().Before(deadline)) {
		switch {
		case len(r.contents.Documents) == 0 && r.opened == len(r.records):
			return w, nil
		case ctx.Err() != nil:
			return w, retry.ErrOutOfTime
		case len(r.contents.Documents) == 0:
			if err := r.openNext(ctx, &w); err != nil {
				return w, err
			}
			memory += r.contents.Inflated
		default:
			task, err := r.prepare(ctx, r.contents.Documents[0])
			if err != nil {
				return w, err
			}
			r.contents.Documents, memory = r.contents.Documents[1:], memory+task.Memory
			w.add(task, placeInBatch{record: r.opened - 1, label: r.contents.Label, last: len(r.contents.Documents) == 0})
		}
	}
	return w, nil
}

// prepare makes a document's task. The record that `sluice doctor --probe` sends succeeds, and makes no call or write.
func (r *reader) prepare(ctx context.Context, d record.Document) (apply.Task, error) {
	if job, isProbe := record.ProbeJob(d.Data); isProbe {
		return apply.Concluded(d, job, change.Result{Outcome: change.Skipped}), nil
	}
	history := apply.History{Label: r.contents.Label, OtherPipeline: r.otherPipeline}
	if d.Position.Index < len(r.contents.plans) {
		return r.applier.Prepare(ctx, d, r.contents.plans[d.Position.Index], history)
	}
	return r.applier.Prepare(ctx, d, r.applier.Transform.Plan(d), history)
}

// openNext splits the next record. For an aggregate that `sluice send` put twice, it adds one task that stands for it.
func (r *reader) openNext(ctx context.Context, w *window) error {
	next := r.records[r.opened]
	var contents decodedRecord
	switch mark := r.settledThrough; {
	case r.opened < len(r.decoded):
		contents, r.decoded[r.opened] = r.decoded[r.opened], decodedRecord{}
	// The record that the mark lies in may be settled only in part.
	case mark == nil || next.Position.Sequence == mark.Sequence || !r.settled(next.Position):
		contents.Contents = r.applier.Transform.Split(next)
	}
	for len(contents.Documents) > 0 && r.settled(contents.Documents[0].Position) {
		contents.Documents = contents.Documents[1:]
	}
	if len(r.skipped) > 0 {
		contents.Documents = slices.DeleteFunc(contents.Documents, func(d record.Document) bool {
			return slices.ContainsFunc(r.skipped, func(span ledger.Span) bool { return span.Covers(d.Position) })
		})
	}
	if documents := contents.Documents; len(documents) > 0 {
		repeats, err := r.ledger.Repeats(ctx, contents.Label, next.Position.Sequence)
		if err != nil {
			return err
		}
		if repeats {
			last := record.Document{Position: documents[len(documents)-1].Position}
			w.add(apply.Concluded(last, "", change.Result{Outcome: change.Duplicate}), placeInBatch{record: r.opened})
			contents.Documents = nil
		}
	}
	r.opened, r.contents = r.opened+1, contents
	return nil
}

func (r *reader) settled(p record.Position) bool {
	if r.settledThrough != nil && p.Compare(*r.settledThrough) > 0 {
		r.settledThrough = nil
	}
	return r.settledThrough != nil
}

func (r *reader) settledRecords(unsettled window) int {
	switch {
	case len(unsettled.places) > 0:
		return unsettled.places[0].record
	case len(r.contents.Documents) > 0:
		return r.opened - 1
	default:
		return r.opened
	}
}
