package redrive

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// A redrive makes its adds as the worker does, through a debt. All redrives share one ledger, so no kill and no second
// redrive can repeat an add.

var (
	errMendedAfterAdds = errors.New("the document was edited, but some counters already include its original amounts; " +
		"redrive it unchanged, or correct those counters by hand and drop it")
	errUnknownAdds = errors.New("the status table no longer says whether its counters were updated, and a redrive could add to them twice; " +
		"check its counters by hand, and drop it")
)

func (a *redrivenLetter) hasUpdates() bool {
	return slices.ContainsFunc(a.tasks, func(t apply.Task) bool { return len(t.PartInDebt(fromLetters).Updates) > 0 })
}

// makeUpdates makes the updates of the letters that have succeeded so far. Unless it fails, each of them then has all its
// updates made, or has a refusal.
func (p *pass) makeUpdates(ctx context.Context, letters []*redrivenLetter) error {
	owing := slices.DeleteFunc(slices.Clone(letters), func(a *redrivenLetter) bool { return a.failed() || !a.hasUpdates() })
	for len(owing) > 0 {
		debt, letters, rest := nextDebt(owing)
		if debt == nil {
			return nil
		}
		switch err := p.incurAndPay(ctx, debt, letters); {
		case err == nil:
			owing = rest
		case errors.Is(err, ledger.ErrMarkMoved): // Another redrive was there first.
			if err := p.reread(ctx, letters); err != nil {
				return err
			}
		default:
			return err
		}
	}
	return nil
}

// nextDebt sums the updates of as many of the first letters as fit. It returns those that are in the debt, and those to come.
func nextDebt(owing []*redrivenLetter) (_ *counter.Debt, letters, rest []*redrivenLetter) {
	var tally counter.Tally
	for rest = owing; len(rest) > 0 && len(letters) < ledger.MaxLettersInDebt; rest = rest[1:] {
		a := rest[0]
		updates := a.owedUpdates()
		if !tally.Takes(counter.Document{Updates: updates}) {
			break
		}
		if len(updates) > 0 {
			notes := a.tasks[0].PartInDebt(fromLetters).Notes
			tally.Add(counter.Document{Position: a.Source.Position, Job: a.Job, Updates: updates, Notes: notes})
			letters = append(letters, a)
		}
	}
	return tally.Debt(), letters, rest
}

// owedUpdates gives a letter's updates, one for each item, without the adds that its failure says were made.
// If they cannot be made exactly, it gives none, and the letter gets a refusal.
func (a *redrivenLetter) owedUpdates() []change.Change {
	switch {
	case a.state == leftOver && time.Since(a.FailedAt) > jobstatus.Lifetime:
		a.refusal = errUnknownAdds
	case a.state != open: // Its redelivery has made them, or the redrive of its abandoned batch will.
		return nil
	case !a.failure.Added.Fits(a.data):
		a.refusal = errMendedAfterAdds
	}
	var tally counter.Tally
	for _, task := range a.tasks {
		if document := task.PartInDebt(fromLetters); tally.Takes(document) {
			tally.Add(document)
		} else {
			a.refusal = transform.ErrUnsummable
		}
	}
	if a.refusal != nil {
		return nil
	}
	var updates []change.Change
	for _, sum := range tally.Debt().Sums {
		u := sum.Update
		if slices.Contains(a.failure.Added.Counters, counter.Name(u.Target())) {
			u.Add = nil
			// The rest can be repeated, and may be what was refused.
			if len(u.Names())+len(u.SetBy) == 0 {
				continue
			}
		}
		updates = append(updates, u)
	}
	return updates
}

func (p *pass) incurAndPay(ctx context.Context, sums *counter.Debt, letters []*redrivenLetter) error {
	failures, data := make([]jobstatus.Failure, len(letters)), make([][]byte, len(letters))
	for i, a := range letters {
		failures[i], data[i] = a.failure, a.data
	}
	if err := p.ledger.IncurForLetters(ctx, sums, failures, data); err != nil {
		return err
	}
	fates, err := p.payDebt(ctx, p.ledger)
	for i, fate := range fates {
		a := letters[i]
		a.failure.Added.Counters = append(a.failure.Added.Counters, fate.Added...)
		if fate.Refusal != "" {
			a.refusal = apply.RefusalOf(fate)
		}
	}
	return err
}

// payDebt pays and discharges a ledger's open debt, if it has one, and returns what became of its documents.
func (p *pass) payDebt(ctx context.Context, l *ledger.Ledger) ([]counter.Fate, error) {
	debt, err := l.Debt(ctx)
	if debt == nil {
		return nil, err
	}
	doubts, report := p.applier.Pay(ctx, l, debt, fromLetters)
	p.doubt(doubts...)
	if report.Stop != nil {
		return nil, report.Stop
	}
	if _, err := l.Discharge(ctx, debt); err != nil {
		return nil, err
	}
	return debt.Fates(), nil
}

// reopenLedger reads the ledger of redrives, and finishes any debt that another has left in it.
func (p *pass) reopenLedger(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, roundTime)
	defer cancel()
	for {
		p.ledger, err = p.Worker.Ledgers.Open(ctx, record.Position{}, fromLetters)
		if err == nil {
			_, err = p.payDebt(ctx, p.ledger)
		}
		if !errors.Is(err, ledger.ErrMarkMoved) {
			return err
		}
	}
}

func (p *pass) reread(ctx context.Context, letters []*redrivenLetter) error {
	if err := p.reopenLedger(ctx); err != nil {
		return err
	}
	for _, a := range letters {
		if err := a.readFailure(ctx, p.Worker.Ledgers); err != nil {
			return err
		}
		if a.failure.Resolution == jobstatus.Unknown {
			a.state, a.refusal = leftOver, errUnknownAdds // It has expired just now.
		}
	}
	return nil
}
