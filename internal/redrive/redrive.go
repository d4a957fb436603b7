// Package redrive applies, exports and discards dead letters. They go straight to the writer at their
// original position: through Kinesis, old data would become new.
package redrive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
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
	// Force applies letters under another pipeline than their own, with no guard, or ahead of unseen ones.
	Force bool
	// OnConflict settles the attributes in which a letter differs from a later merge.
	OnConflict change.OnConflict
	// Rate limits the documents a second. Zero means no limit.
	Rate int
	// Reading and Applying, if set, are told of messages read from the queue, and then of letters tried.
	Reading  func(messages int)
	Applying func(done, total int)
	// Waiting, if set, is told what the redrive waits for.
	Waiting func(what string)
	// Failing, if set, is told why each letter that stays still fails.
	Failing func(jobstatus.Failure)
}

// Result counts letters, not messages: a letter may be in the queue more than once.
type Result struct {
	DryRun bool `json:"dryRun"`
	// Redriven letters were applied or found superseded. In a dry run they passed the pipeline.
	Redriven int `json:"redriven"`
	// AlreadySettled letters had been redriven or dropped before.
	AlreadySettled int `json:"alreadySettled"`
	// StillFailing letters stay in the queue, as do those that their job has not counted yet.
	StillFailing int `json:"stillFailing"`
	NotCounted   int `json:"notCounted"`
	Untouched
	Batches  Batches  `json:"batches"`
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

// pass is the state of one call to Run.
type pass struct {
	*Redrive
	applier *apply.Applier
	result  Result
	held    *dlq.Held
	// blocked items have a change that may yet be applied, and unseen says that any item may.
	blocked map[change.Target]bool
	unseen  bool
	parked  change.Partitions
}

// Run makes the pass. The result says how far it got, also with an error.
func (r *Redrive) Run(ctx context.Context) (Result, error) {
	p := &pass{Redrive: r, result: Result{DryRun: r.DryRun, Warnings: []string{}}, blocked: map[change.Target]bool{}}
	r.Worker.Appliers.Writer.Late, r.Worker.LongestHold, r.Worker.Waiting = true, longestHold, p.waitingFor
	if r.Rate > 0 {
		const roundsPerSecond = 5
		r.Worker.Appliers.Pace = rate.NewLimiter(rate.Limit(r.Rate), max(r.Rate/roundsPerSecond, 1))
	}
	p.applier = r.Worker.Appliers.Take()
	err := p.runInTurn(ctx)
	return p.result, err
}

// runInTurn keeps out a second redrive where that would matter. Each would see a part of the queue, and so could
// apply no merge. And if a document of the bucket failed for one, that would free the id that the other has counted.
func (p *pass) runInTurn(ctx context.Context) error {
	if traits := p.applier.Traits; p.DryRun || !traits.Merges && traits.DedupeFor == 0 {
		return p.run(ctx)
	}
	return p.Worker.Status.InTurn(ctx, p.applier.Tables.Own, func() { p.waitingFor(retry.Outage{Dependency: "another redrive"}) }, p.run)
}

func (p *pass) waitingFor(outage retry.Outage) {
	if p.Waiting != nil {
		p.Waiting(outage.Dependency)
	}
}

func (p *pass) run(ctx context.Context) (err error) {
	if p.held, err = p.Worker.Queue.Hold(ctx, p.Reading); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.held.Release(ctx)) }()
	candidates := p.held.Letters
	if p.Mended != nil {
		if candidates, err = readMended(p.held, p.Mended); err != nil {
			return err
		}
	}
	var letters []*dlq.HeldLetter
	letters, p.result.Untouched = p.Filter.choose(p.held, candidates)
	if err := p.checkPipeline(letters); err != nil {
		return err
	}
	p.unseen = p.result.Unseen > 0 && !p.Force
	if len(letters) > 0 && !p.DryRun {
		if p.parked, err = p.Worker.Status.ParkedPartitions(ctx, p.applier.Tables.Own); err != nil {
			return err
		}
	}
	var batches []batch
	if p.Mended == nil && p.Filter.CoversBucket() {
		if batches, err = p.surveyBucket(ctx); err != nil {
			return err
		}
	}
	watched, _ := retry.WithWatch(ctx, longestHold, p.waitingFor)
	return p.applyInOrder(watched, letters, batches)
}

// applyInOrder takes letters and batches together, by position. A batch stands at its end, behind any
// letters from an earlier replay of it.
func (p *pass) applyInOrder(ctx context.Context, letters []*dlq.HeldLetter, batches []batch) error {
	type step struct {
		letter *dlq.HeldLetter
		batch  *batch
	}
	var steps []step
	for _, letter := range letters {
		steps = append(steps, step{letter: letter})
	}
	for i := range batches {
		steps = append(steps, step{batch: &batches[i]})
	}
	sortByPosition(steps, func(s step) record.Position {
		if s.batch == nil {
			return s.letter.Source.Position
		}
		end := s.batch.last
		end.Index = record.MaxDocuments
		return end
	})
	// A slow rate gets small chunks, so that progress is stored about once a second.
	size, done := min(cmp.Or(p.Rate, lettersPerChunk), lettersPerChunk), 0
	for len(steps) > 0 {
		var chunk []*dlq.HeldLetter
		for ; len(steps) > 0 && steps[0].batch == nil && len(chunk) < size; steps = steps[1:] {
			chunk = append(chunk, steps[0].letter)
		}
		var err error
		if len(chunk) > 0 {
			err = p.redriveChunk(ctx, chunk)
		} else {
			err, steps = p.replayBatch(ctx, *steps[0].batch), steps[1:]
		}
		if err != nil {
			return err
		}
		if done += len(chunk); p.Applying != nil {
			p.Applying(done, len(letters))
		}
	}
	return nil
}

// readMended reads the whole file before anything is applied, so that a slip of the editor costs nothing.
func readMended(held *dlq.Held, lines record.Lines) (map[string]*dlq.HeldLetter, error) {
	mended := map[string]*dlq.HeldLetter{}
	for line, err := range lines {
		if err != nil {
			return nil, err
		}
		letter, err := dlq.ParseEditable(line.Data)
		if line.Refusal != "" {
			err = errors.New(line.Refusal)
		}
		if err != nil {
			return nil, fmt.Errorf("nothing was redriven, because of line %d: %w", line.Number, err)
		}
		if mended[letter.ID], err = held.Replace(letter); err != nil {
			return nil, err
		}
	}
	return mended, nil
}

func (p *pass) checkPipeline(letters []*dlq.HeldLetter) error {
	ours, others, count := p.applier.Traits, map[string]bool{}, 0
	for _, letter := range letters {
		if letter.Pipeline != ours.Version {
			others[letter.Pipeline], count = true, count+1
		}
	}
	if count > 0 {
		p.warn("%d of the dead letters were made under another pipeline (%s) than this one (%s), so their items may take another shape or key",
			count, strings.Join(slices.Sorted(maps.Keys(others)), ", "), ours.Version)
	}
	if !ours.Guard {
		p.warn("the pipeline has guard: false, so a redrive can overwrite newer data")
	}
	if len(p.result.Warnings) > 0 && !p.Force && !p.DryRun {
		return fmt.Errorf("%w: %s", ErrNeedsForce, strings.Join(p.result.Warnings, "; and "))
	}
	return nil
}

func (p *pass) warn(format string, arguments ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, arguments...))
}
