// Package redrive applies, exports and discards dead letters. They go straight to the writer at their
// original position: through Kinesis, old data would become new.
package redrive

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Redrive is one pass over the dead-letter queue and the on-failure bucket.
type Redrive struct {
	// Worker must not have been used, and is of no other use afterwards.
	Worker *consumer.Consumer
	Filter Filter
	// Mended, if set, gives the letters to apply in place of the queue's and the bucket's.
	Mended record.Lines
	DryRun bool
	// Force applies letters and batches under another pipeline than their own, with no guard, or ahead of unseen ones.
	// It also pays a debt that the worker has left open for too long.
	Force bool
	// OnConflict decides the attributes in which a letter differs from an item that later writes have reached.
	OnConflict change.OnConflict
	// Rate limits the documents a second. Zero means no limit.
	Rate int
	// Reading and Applying, if set, are told of messages read from the queue, and then of letters tried.
	Reading  func(messages int)
	Applying func(done, total int)
	// Waiting, if set, is told what the redrive waits for.
	Waiting func(what string)
	// Doubting, if set, is told of each item that may now differ from the one-by-one result. It is told before the letter is
	// closed, because a redrive that is killed returns no result, and the next one would not know.
	Doubting func(change.Doubt)
	// Failing, if set, is told why each letter that stays still fails.
	Failing func(jobstatus.Failure)
}

// Result is in letters, not messages: a letter may be in the queue more than once.
type Result struct {
	DryRun bool `json:"dryRun"`
	// Redriven letters were applied or found superseded. In a dry run they passed the pipeline.
	Redriven int `json:"redriven"`
	// AlreadyClosed letters had been redriven or dropped before.
	AlreadyClosed int `json:"alreadySettled"`
	// StillFailing letters stay in the queue, as do the NotCounted ones, whose batch the worker has not finished.
	StillFailing int `json:"stillFailing"`
	NotCounted   int `json:"notCounted"`
	Untouched
	Batches Batches `json:"batches"`
	// Doubtful is the number of items that may now differ from the one-by-one result. Warnings name them.
	Doubtful int      `json:"doubtful"`
	Warnings []string `json:"warnings"`
}

// Remains reports whether anything that the filter chose, or might have, is left to do.
func (r Result) Remains() bool {
	return r.StillFailing+r.NotCounted+r.Unseen+r.Batches.Left+r.Batches.DeadLetters > 0
}

// ErrNeedsForce means that a redrive could give another result than the stream would have.
var ErrNeedsForce = errors.New("nothing was redriven")

// longestHold is how long a redrive waits for a dependency. After that, its letters stay where they are.
const longestHold = 15 * time.Second

var fromLetters = change.Origin{Kind: change.FromLetter}

// pass is the state of one call to Run.
type pass struct {
	*Redrive
	applier  *apply.Applier
	result   Result
	received *dlq.Received
	// originals has, by id, the queue's letters that mended ones stand in for.
	originals map[string]dlq.ReceivedLetter
	// notCountedWhenRead says, by id, which letters the worker had not counted when the queue was read.
	notCountedWhenRead map[string]bool
	// before is the unfinished writes that the next letters must not pass. It grows with each letter that still fails.
	before order.Before
	// ledger has the debt of all redrives.
	ledger *ledger.Ledger
	// shardsInBucket has the keys of the shards whose abandoned batches are to be redriven.
	shardsInBucket map[string]bool
	doubts         map[change.Doubt]bool
}

// Run makes the pass. The result says how far it got, also with an error.
func (r *Redrive) Run(ctx context.Context) (Result, error) {
	p := &pass{Redrive: r, result: Result{DryRun: r.DryRun, Warnings: []string{}}, doubts: map[change.Doubt]bool{}}
	p.before.FailingLetters = map[change.Target]bool{}
	r.Worker.LongestHold, r.Worker.Waiting = longestHold, p.waitingFor
	r.Worker.Queue.Waiting = r.Waiting
	r.Worker.Doubting = func(doubt change.Doubt) { p.doubt(doubt) }
	if r.Rate > 0 {
		const roundsPerSecond = 5
		r.Worker.Appliers.Rate = rate.NewLimiter(rate.Limit(r.Rate), max(r.Rate/roundsPerSecond, 1))
	}
	p.applier = r.Worker.Appliers.Take()
	err := p.runAlone(ctx)
	p.warnOfDoubts()
	return p.result, err
}

// runAlone keeps out a second redrive where that would matter. Each would see only a part of the queue, and so could apply
// no merge. With dedupe, one could free an id while the other is writing its document.
func (p *pass) runAlone(ctx context.Context) error {
	if traits := p.applier.Traits; p.DryRun || !traits.Merges && !traits.Transacts && traits.DedupeFor == 0 {
		return p.run(ctx)
	}
	return p.Worker.Ledgers.WithLease(ctx, func() { p.waitingFor(retry.Outage{Dependency: "another redrive"}) }, p.run)
}

func (p *pass) waitingFor(outage retry.Outage) {
	if p.Waiting != nil {
		p.Waiting(outage.Dependency)
	}
}

// release gives the queue its messages back, and joins any error to that of the caller.
func release(ctx context.Context, received *dlq.Received, err *error) {
	releaseErr := received.Release(ctx)
	*err = errors.Join(*err, releaseErr)
}

func (p *pass) run(ctx context.Context) (err error) {
	p.received, err = p.Worker.Queue.ReceiveAll(ctx, p.Reading)
	if err != nil {
		return err
	}
	defer release(ctx, p.received, &err)
	if err := p.findUnseen(ctx); err != nil {
		return err
	}
	letters, batches, err := p.choose(ctx)
	if err != nil {
		return err
	}
	if err := p.checkPipeline(letters, batches); err != nil {
		return err
	}
	p.before.UnseenLetters = p.result.Unseen > 0 && !p.Force
	watched, _ := retry.WithWatch(ctx, longestHold, p.waitingFor)
	if !p.DryRun {
		p.before.Parcels, err = p.Worker.Ledgers.AwaitedParcels(ctx, nil)
		if err != nil {
			return err
		}
		// A redrive that was killed may have left a debt. Until that is discharged, failures do not say which adds were made.
		if err := p.reopenLedger(watched); err != nil {
			return err
		}
	}
	return p.applyInOrder(watched, letters, batches)
}

// choose finds the letters and the abandoned batches that the filter asks for.
func (p *pass) choose(ctx context.Context) (letters []*dlq.ReceivedLetter, batches []batch, err error) {
	candidates := p.received.Letters
	switch {
	case p.Mended != nil:
		candidates, err = p.readMended()
	case p.Filter.CoversBucket():
		batches, err = p.surveyBucket(ctx)
	}
	letters, p.result.Untouched = p.Filter.choose(p.received, candidates)
	return p.leaveNotCounted(letters), batches, err
}

// applyInOrder takes letters and batches together, by position. A batch is sorted by its last record,
// so that letters from an earlier redrive of it come first.
func (p *pass) applyInOrder(ctx context.Context, letters []*dlq.ReceivedLetter, batches []batch) error {
	type step struct {
		letter *dlq.ReceivedLetter
		batch  *batch
	}
	var steps []step
	for _, letter := range letters {
		steps = append(steps, step{letter: letter})
	}
	p.shardsInBucket = map[string]bool{}
	for i := range batches {
		steps = append(steps, step{batch: &batches[i]})
		p.shardsInBucket[batches[i].last.ShardKey()] = true
	}
	sortByPosition(steps, func(s step) record.Position {
		if s.batch == nil {
			return s.letter.Source.Position
		}
		end := s.batch.last
		end.Index = record.MaxDocuments
		return end
	})
	// A slow rate gets few letters at once, so that progress is stored about once a second.
	size, done := min(cmp.Or(p.Rate, lettersAtOnce), lettersAtOnce), 0
	for len(steps) > 0 {
		var next []*dlq.ReceivedLetter
		for ; len(steps) > 0 && steps[0].batch == nil && len(next) < size; steps = steps[1:] {
			next = append(next, steps[0].letter)
		}
		var err error
		if len(next) > 0 {
			err = p.redriveLetters(ctx, next)
		} else {
			err, steps = p.redriveBatch(ctx, *steps[0].batch), steps[1:]
		}
		if err != nil {
			return err
		}
		done += len(next)
		if p.Applying != nil {
			p.Applying(done, len(letters))
		}
	}
	return nil
}
