package consumer

import (
	"cmp"
	"context"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// settle stores the outcomes of the window's first tasks, up to one that is pending. It returns how many it settled, and only
// those may be checkpointed.
func (d *delivery) settle(ctx context.Context, w window) (settled int, err error) {
	for i := range w.tasks {
		if w.tasks[i].Outcome == change.Pending {
			w.tasks = w.tasks[:i]
			break
		}
	}
	for settled < len(w.tasks) && err == nil {
		var more int
		more, err = d.settleChunk(ctx, w.after(settled))
		settled += more
	}
	return settled, err
}

// settleChunk settles as many tasks as one commit can: it sends their parcels and dead letters, commits, and pays their debt.
func (d *delivery) settleChunk(ctx context.Context, w window) (int, error) {
	c := d.chunk(w, statustable.MaxActions)
	if err := d.sendParcels(ctx, &c); err != nil {
		return 0, err
	}
	queued, queueErr := d.sendLetters(ctx, c.letters)
	if queued < len(c.letters) {
		// Settle what comes before the first letter that the queue did not take. The parcels sent above get no mark, so
		// their drain drops them. Send those of the shorter chunk again.
		c = d.chunk(w, queued)
		if d.sendParcels(ctx, &c) != nil {
			return 0, queueErr
		}
	}
	if c.size == 0 {
		return 0, queueErr
	}
	if err := d.commit(ctx, c, w.tasks[:c.size]); err != nil {
		return 0, cmp.Or(queueErr, err)
	}
	if err := d.finishDebt(ctx, d.ledger); err != nil {
		return 0, err
	}
	return c.size, queueErr
}

// commit settles a chunk's tasks, whose parcels and dead letters must be in their queues.
func (d *delivery) commit(ctx context.Context, c chunk, tasks []apply.Task) error {
	for i := range tasks {
		d.doubt(tasks[i].Doubts())
	}
	d.setOutages(c.entry.Writes != nil)
	if err := d.ledger.Commit(ctx, c.entry); err != nil {
		return err
	}
	d.advanced, d.parcels = true, append(d.parcels, c.opened...)
	d.committed = tasks
	d.watch.Advanced()
	d.summarise(c, tasks)
	return nil
}

func (d *delivery) summarise(c chunk, tasks []apply.Task) {
	for outcome, documents := range c.outcomes {
		d.summary.Outcomes[outcome] += documents
	}
	for i := range tasks {
		d.summary.Missed += tasks[i].Missed()
		if tasks[i].Skip == change.Unmatched {
			d.summary.Unmatched++
		}
		if d.failingLetters != nil {
			tasks[i].NoteFailing(d.failingLetters)
		}
	}
	for _, letter := range c.letters {
		d.log.failure(letter)
	}
}

func (d *delivery) sendLetters(ctx context.Context, letters []dlq.Letter) (int, error) {
	ctx, stop := budget.Letters.Of(ctx)
	defer stop()
	return d.consumer.Queue.Send(ctx, letters)
}

// chunk is the first size tasks of a window, as one commit settles them.
type chunk struct {
	size  int
	entry *ledger.Entry
	// outcomes leaves out the documents in the debt, which get theirs once that is paid.
	outcomes map[change.Outcome]int
	letters  []dlq.Letter
	packer   *packer
	// opened has the packer's parcels, once they are in the queue.
	opened []change.OpenParcel
}

// chunk takes as many tasks as fit in one transaction and have at most maxLetters dead letters.
func (d *delivery) chunk(w window, maxLetters int) chunk {
	// With counters or transactions, each commit stores its span. A Go transform does not declare those. Assume that it has some
	// once this shard has had one, or once a document fails, as we may not have seen that document's writes.
	traits := d.applier.Traits
	c := chunk{entry: &ledger.Entry{Pipeline: d.version}, outcomes: map[change.Outcome]int{}, packer: d.newPacker(w.tasks)}
	c.entry.KeepsSpan = traits.Unrepeatable() && (!traits.Code || d.ledger.KeepsSpans())
	for ; c.size < len(w.tasks); c.size++ {
		t, at := &w.tasks[c.size], w.places[c.size]
		document := ledger.Document{Document: t.PartInDebt(d.origin), Label: at.label, Last: at.last, Skip: t.Skip}
		document.Parked = t.Outcome == change.Parked
		if t.Outcome.Failed() && !document.InDebt() {
			document.Failure = new(t.Failure())
		}
		c.entry.Reserve(t.Actions)
		full := !c.entry.Takes(document) || c.packer.full()
		if full || document.Failure != nil && len(c.letters) == maxLetters {
			break
		}
		if document.Parked && !c.packer.take(t, c.entry) {
			break
		}
		if !document.InDebt() {
			c.outcomes[t.Outcome]++
		}
		switch {
		case t.Outcome == change.Duplicate:
			c.entry.Pass(document.Position)
			continue
		case document.Failure != nil:
			c.entry.KeepsSpan = traits.Unrepeatable()
			c.letters = append(c.letters, d.letter(t))
		}
		c.entry.Add(document)
	}
	if c.size > 0 && d.origin.Kind == change.FromShard {
		c.entry.EndIn(d.records[w.places[c.size-1].record])
	}
	return c
}

func (d *delivery) letter(t *apply.Task) dlq.Letter {
	letter := dlq.About(t.Document, retry.Message(t.Err), t.Applied()...)
	letter.Job, letter.Reason, letter.Attempts = t.Job, t.Outcome.String(), t.Attempts
	letter.Pipeline, letter.Origin = d.version, d.origin.Name
	return letter
}
