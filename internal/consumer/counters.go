package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// collect pays a ledger's open debt, if it has one, and then reports what was refused. Until it has succeeded,
// nothing that the ledger's mark covers may be checkpointed.
func (d *delivery) collect(ctx context.Context, ledger *jobstatus.Ledger) error {
	debt, err := ledger.Debt(ctx)
	if debt != nil {
		err = d.pay(ctx, ledger, debt)
	}
	if err != nil {
		return err
	}
	spans, err := ledger.Refusals(ctx, d.first)
	if err != nil {
		return err
	}
	return d.reportRefusals(ctx, spans)
}

func (d *delivery) pay(ctx context.Context, ledger *jobstatus.Ledger, debt *jobstatus.Debt) error {
	var (
		places []int
		sums   []change.Change
	)
	for i, sum := range debt.Sums {
		if !debt.Paid[i] {
			places, sums = append(places, i), append(sums, sum.Update)
		}
	}
	paying, stop := endingEarly(ctx, 4, longestBookkeeping/2)
	defer stop()
	results, report := d.applier.Count(paying, sums, writer.Once{Source: debt.Source, Number: debt.Number, Settled: d.settledSources()})
	d.notePacing(report)
	progressed := false
	for at, i := range places {
		switch result := results[at]; result.Outcome {
		case change.Written:
			debt.Paid[i], progressed = true, true
		case change.Rejected:
			debt.Sums[i].Refusal, debt.Sums[i].Added = retry.Message(result.Err), errors.Is(result.Err, writer.ErrAdded)
		default:
		}
	}
	if report.Stop != nil {
		if progressed {
			return cmp.Or(ledger.NotePaid(ctx, debt), report.Stop)
		}
		return report.Stop
	}
	d.setOutages()
	count, err := ledger.Discharge(ctx, debt)
	if count > 0 {
		d.summary.Outcomes[change.Written] += count
	}
	return err
}

// settledSources asks about each number once, however many items hold it.
func (d *delivery) settledSources() func(context.Context, string, int64) bool {
	type question struct {
		source string
		number int64
	}
	var answers sync.Map
	status := *d.consumer.Status
	status.Retry = status.Retry.Once()
	return func(ctx context.Context, source string, number int64) bool {
		answer, known := answers.Load(question{source, number})
		if !known {
			answer = status.DebtSettled(ctx, source, number)
			answers.Store(question{source, number}, answer)
		}
		return answer.(bool)
	}
}

// reportRefusals makes dead letters of this delivery's documents whose sums were refused. Others may lie in
// another delivery, or in a batch that Lambda gave up on. It can be repeated: a failure is counted once.
func (d *delivery) reportRefusals(ctx context.Context, spans []jobstatus.Span) error {
	var (
		letters  []dlq.Letter
		failures []jobstatus.Failure
	)
	flush := func() error {
		if _, err := d.send(ctx, letters); err != nil {
			return err
		}
		counted, err := d.consumer.Status.Fail(ctx, d.first.ShardKey(), failures)
		for _, letter := range letters {
			if slices.Contains(counted, letter.ID) {
				d.summary.Outcomes[change.Rejected]++
				d.log.failure(letter)
			}
		}
		letters, failures = nil, nil
		return err
	}
	for _, span := range spans {
		for _, r := range d.records {
			for _, document := range d.documentsIn(span, r) {
				refused := span.Refusals.Of(document.Position)
				if refused == nil {
					continue
				}
				if len(refused.Added) == 0 {
					if err := d.applier.Release(ctx, document); err != nil {
						return err
					}
				}
				task := apply.RefusedCounter(document, refused.Job, refused.Key, errors.New(refused.Cause))
				failure := jobstatus.FailureOf(document, task.Key, task.Result)
				failure.Job, failure.Added = task.Job, jobstatus.AddedBy(document.Data, refused.Added)
				letter := d.letter(task)
				letter.Counter = true
				if letters, failures = append(letters, letter), append(failures, failure); len(letters) < jobstatus.MaxActions/2 {
					continue
				}
				if err := flush(); err != nil {
					return err
				}
			}
		}
	}
	return flush()
}

// documentsIn splits a record only if it may hold some of a span's refusals.
func (d *delivery) documentsIn(span jobstatus.Span, r record.Record) []record.Document {
	if len(span.Refusals) == 0 || !span.Covers(r.Position) && r.Position.Sequence != span.From.Sequence {
		return nil
	}
	return d.applier.Transform.Split(r).Documents
}
