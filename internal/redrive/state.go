package redrive

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/grace"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
)

const (
	lettersAtOnce = 500
	parallelReads = 32
	// closingTime is how long Ctrl-C waits for the bookkeeping of what is already written.
	closingTime = 30 * time.Second
)

// letterState is what the status table says of a letter.
type letterState int

const (
	// notCounted letters lie beyond their shard's mark, so the worker may still give them any outcome.
	notCounted letterState = iota
	// open letters count as failed.
	open
	// closed letters were redriven or dropped.
	closed
	// leftOver letters are not among their job's failures. The worker sent them and crashed, and the redelivery succeeded.
	leftOver
)

// knownLetter is a letter with its state.
type knownLetter struct {
	*dlq.ReceivedLetter
	state   letterState
	failure jobstatus.Failure
	// ledger belongs to the shard, batch or parcel that the letter came from. Letters of one origin share it.
	ledger *ledger.Ledger
}

// hasWritesToMake reports whether a redrive applies the letter's documents.
func (e *knownLetter) hasWritesToMake() bool { return e.state == open || e.state == leftOver }

// lookUp reads the marks before the failures. The other way round, a letter that is counted in between would look left over.
func lookUp(ctx context.Context, store ledger.Store, letters []*dlq.ReceivedLetter) ([]*knownLetter, error) {
	known, err := lookUpMarks(ctx, store, letters)
	if err != nil {
		return nil, err
	}
	return known, readFailures(ctx, store, known)
}

// lookUpMarks takes each letter for notCounted or leftOver, until its failure is read.
func lookUpMarks(ctx context.Context, store ledger.Store, letters []*dlq.ReceivedLetter) ([]*knownLetter, error) {
	known := make([]*knownLetter, len(letters))
	ledgers := map[string]*ledger.Ledger{}
	for i, letter := range letters {
		name := letter.Source.ShardKey() + letter.Origin
		if ledgers[name] == nil {
			l, err := store.Open(ctx, letter.Source.Position, ledger.OriginNamed(letter.Origin))
			if err != nil {
				return nil, err
			}
			ledgers[name] = l
		}
		known[i] = &knownLetter{ReceivedLetter: letter, ledger: ledgers[name]}
		if ledgers[name].Covers(letter.Source.Position) {
			known[i].state = leftOver
		}
	}
	return known, nil
}

func readFailures(ctx context.Context, store ledger.Store, known []*knownLetter) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for _, e := range known {
		reads.Go(func() error { return e.readFailure(ctx, store) })
	}
	return reads.Wait()
}

func (e *knownLetter) readFailure(ctx context.Context, store ledger.Store) error {
	failure, err := store.Jobs.Failure(ctx, e.Job, e.ID)
	if err != nil {
		return err
	}
	e.failure = failure
	switch failure.Resolution {
	case jobstatus.Open:
		e.state = open
	case jobstatus.Redriven, jobstatus.Dropped:
		e.state = closed
	case jobstatus.Unknown:
		// The failure of a refused counter or transaction is counted after the mark has passed it, so the mark proves nothing.
		if e.Counter && time.Since(e.FailedAt) < jobstatus.Lifetime {
			e.state = notCounted
		}
	}
	return nil
}

// closeLetters changes the counts first and deletes the messages second, so that a kill in between
// leaves only messages that the next run finds closed.
func closeLetters(ctx context.Context, store ledger.Store, received *dlq.Received, known []*knownLetter, as jobstatus.Resolution) error {
	closing, done := grace.Extend(ctx, closingTime)
	defer done()
	var stillOpen, dropped []jobstatus.Failure
	letters := make([]*dlq.ReceivedLetter, len(known))
	for i, e := range known {
		letters[i] = e.ReceivedLetter
		if e.state == open {
			stillOpen = append(stillOpen, e.failure)
		}
		if e.state == open && as == jobstatus.Dropped || e.failure.Resolution == jobstatus.Dropped {
			dropped = append(dropped, e.failure)
		}
	}
	if err := store.Jobs.Resolve(closing, stillOpen, as); err != nil {
		return err
	}
	if err := store.NoteDropped(closing, dropped); err != nil {
		return err
	}
	return received.Delete(closing, letters)
}
