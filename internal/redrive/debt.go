package redrive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
)

// This file is about a letter whose own commit still has an open debt. The letter's writes must follow that debt's updates,
// and later letters must follow the letter. So the redrive goes no further until the debt is paid.

var errWorkerOwes = errors.New("the worker has not made those updates, and its log says why. Try again later. " +
	"If Lambda has abandoned the batch, run without --job, --reason, --cause, --id or --from. Or add --force to make the updates now")

func (p *pass) waitsForDebt(e *knownLetter) bool {
	return !p.DryRun && e.hasWritesToMake() && e.ledger.OwesUpdatesAt(e.Source.Position)
}

// finishDebtBefore returns nil once the letter no longer waits for a debt.
//
// Prefer the worker, which knows that no later write has come. A redrive does not, and may have to keep stored values.
// But if Lambda has given up on one of the shard's batches, no worker may ever come.
func (p *pass) finishDebtBefore(ctx context.Context, e *knownLetter) (err error) {
	if !p.shardsInBucket[e.Source.ShardKey()] {
		err = p.awaitWorker(ctx, e)
	}
	if err == nil || errors.Is(err, errWorkerOwes) && p.Force {
		err = p.payForWorker(ctx, e)
	}
	if err != nil {
		return fmt.Errorf("dead letter %s cannot be applied before its batch's counter updates: %w", e.ID, err)
	}
	return nil
}

// warnOfDebts tells a dry run where a real one would wait for the worker.
func (p *pass) warnOfDebts(known []*knownLetter) {
	for _, e := range known {
		if !e.hasWritesToMake() || !e.ledger.OwesUpdatesAt(e.Source.Position) || p.shardsInBucket[e.Source.ShardKey()] {
			continue
		}
		warning := "the worker still owes counter updates on " + e.Source.Shard + "; until it makes them, a redrive needs --force"
		if !slices.Contains(p.result.Warnings, warning) {
			p.warn("%s", warning)
		}
	}
}

func (p *pass) awaitWorker(ctx context.Context, e *knownLetter) error {
	const pause = time.Second
	for waited := time.Duration(0); p.waitsForDebt(e); waited += pause {
		switch {
		case waited == 0:
			p.waitingFor(retry.Outage{Dependency: "the worker's counter updates"})
		case waited >= longestHold:
			return errWorkerOwes
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
		if err := e.ledger.Reread(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) payForWorker(ctx context.Context, e *knownLetter) error {
	for p.waitsForDebt(e) {
		paying, cancel := context.WithTimeout(ctx, roundTime)
		_, err := p.payDebt(paying, e.ledger)
		cancel()
		if errors.Is(err, ledger.ErrMarkMoved) {
			err = e.ledger.Reread(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
