package consumer

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// finishDebt pays and discharges a ledger's open debt, if it has one, and then reports what was refused. Until it has
// succeeded, nothing that the ledger's mark covers may be checkpointed: a refused document needs its bytes for its dead letter.
func (d *delivery) finishDebt(ctx context.Context, l *ledger.Ledger) error {
	defer func() { d.committed = nil }()
	debt, err := l.Debt(ctx)
	if debt != nil {
		err = d.pay(ctx, l, debt)
	}
	if err != nil {
		return err
	}
	spans, err := l.Refusals(ctx, d.first)
	if err != nil {
		return err
	}
	return d.reportRefusals(ctx, spans, debt == nil)
}

func (d *delivery) pay(ctx context.Context, l *ledger.Ledger, debt *ledger.Debt) error {
	doubts, report := d.applier.Pay(ctx, l, debt, d.origin)
	d.doubt(doubts)
	d.notePacing(report)
	if report.Stop != nil {
		return report.Stop
	}
	d.setOutages(false)
	succeeded, err := l.Discharge(ctx, debt)
	if succeeded > 0 {
		d.summary.Outcomes[change.Written] += succeeded
	}
	return err
}

// reportRefusals makes dead letters of this delivery's documents whose sums or transactions were refused. The spans' other documents may be
// in another delivery, or in a batch that Lambda gave up on. again says that an earlier delivery may have reported some.
// Those that it has counted have their letters, and a redrive may have closed them since.
func (d *delivery) reportRefusals(ctx context.Context, spans []ledger.Span, again bool) error {
	var refused []refusal
	for _, span := range spans {
		for next := range d.refusedIn(ctx, span) {
			if again {
				stored, err := d.consumer.Ledgers.Jobs.Failure(ctx, next.failure.Job, next.failure.ID)
				if err != nil {
					return err
				}
				if stored.Resolution != jobstatus.Unknown {
					continue
				}
			}
			refused = append(refused, next)
			if len(refused) < ledger.MaxRefusals {
				continue
			}
			if err := d.countRefusals(ctx, refused); err != nil {
				return err
			}
			refused = nil
		}
	}
	return d.countRefusals(ctx, refused)
}

// refusal is what is stored of a document whose sum or transaction was refused.
type refusal struct {
	letter  dlq.Letter
	failure ledger.Failure
	outcome change.Outcome
}

// refusedIn gives those of the delivery's documents that a span says were refused.
func (d *delivery) refusedIn(ctx context.Context, span ledger.Span) iter.Seq[refusal] {
	return func(yield func(refusal) bool) {
		for _, p := range d.drained {
			fate := span.Refusals.Of(p.Document.Position)
			if fate != nil && !yield(d.refusalOf(ctx, p.Document, p.Label, p.Identity, *fate)) {
				return
			}
		}
		for _, r := range d.records {
			// Split a record only if it may have some of them.
			if len(span.Refusals) == 0 || !span.Covers(r.Position) && r.Position.Sequence != span.From.Sequence {
				continue
			}
			contents := d.applier.Transform.Split(r)
			for _, document := range contents.Documents {
				fate := span.Refusals.Of(document.Position)
				if fate != nil && !yield(d.refusalOf(ctx, document, contents.Label, d.applier.Transform.Plan(document).Identity, *fate)) {
					return
				}
			}
		}
	}
}

func (d *delivery) refusalOf(
	ctx context.Context, document record.Document, label record.Label, identity string, fate counter.Fate,
) refusal {
	task := d.applier.Refused(document, label, identity, fate)
	d.applier.Explain(ctx, &task, fate, d.committedTask(document.Position))
	letter := d.letter(&task)
	letter.Counter, letter.Pipeline = true, cmp.Or(fate.Pipeline, d.version)
	return refusal{letter, task.Failure(), task.Outcome}
}

// committedTask finds a document among those of this delivery's last commit, or gives nil.
func (d *delivery) committedTask(p record.Position) *apply.Task {
	at, found := slices.BinarySearchFunc(d.committed, p, func(t apply.Task, p record.Position) int {
		return t.Document.Position.CompareSequence(p)
	})
	if !found {
		return nil
	}
	return &d.committed[at]
}

func (d *delivery) countRefusals(ctx context.Context, refused []refusal) error {
	if len(refused) == 0 {
		return nil
	}
	letters, failures := make([]dlq.Letter, len(refused)), make([]ledger.Failure, len(refused))
	for i, r := range refused {
		letters[i], failures[i] = r.letter, r.failure
	}
	if _, err := d.sendLetters(ctx, letters); err != nil {
		return err
	}
	if err := d.consumer.Ledgers.CountRefusals(ctx, d.first.ShardKey(), failures); err != nil {
		return err
	}
	for _, r := range refused {
		d.summary.Outcomes[r.outcome]++
		d.log.failure(r.letter)
	}
	return nil
}
