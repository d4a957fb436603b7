package redrive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

const (
	// memoryPerGroup bounds the tasks that are applied together.
	memoryPerGroup = 32 << 20
	// roundTime stands in for Lambda's timeout: a round that finishes nothing in it ends the redrive.
	roundTime = 2 * time.Minute
)

var (
	errTooOld = fmt.Errorf("it failed more than %.0f days ago, so Sluice may have forgotten a later delete of its item, "+
		"which a redrive would undo",
		writer.OldestRedrive.Hours()/24)
	// A letter's updates are made after all its other writes, so none of those can follow an update. A transaction closes its letter.
	errWaitsForItself = errors.New("it has several documents that cannot be redriven together, because one is a transaction, " +
		"or must follow an earlier one's update or dedupe id; send them as records of their own")
)

// redrivenLetter is a letter that is being redriven.
type redrivenLetter struct {
	*knownLetter
	data []byte
	// edited says that data may not be what the stream had.
	edited bool
	// mixed says that some of its adds may have been made under another pipeline than this one.
	mixed bool
	// tasks has one for each document. A letter has several only if it is a whole record that could not be split before.
	tasks []apply.Task
	// finished says that nothing more is to be done for it: its tasks have their outcomes, and its updates were made or refused.
	finished bool
	// refusal is why it fails although its tasks have not.
	refusal error
}

func (a *redrivenLetter) pending() bool {
	return slices.ContainsFunc(a.tasks, func(t apply.Task) bool { return t.Outcome == change.Pending })
}

func (a *redrivenLetter) failed() bool {
	return a.refusal != nil || slices.ContainsFunc(a.tasks, func(t apply.Task) bool { return t.Outcome.Failed() })
}

func (p *pass) redriveLetters(ctx context.Context, letters []*dlq.ReceivedLetter) error {
	known, err := lookUp(ctx, p.Worker.Ledgers, letters)
	if err != nil {
		return err
	}
	if p.DryRun {
		p.warnOfDebts(known)
	}
	for len(known) > 0 {
		if err := p.finishDebtBefore(ctx, known[0]); err != nil {
			return err
		}
		var group []*redrivenLetter
		for memory := 0; len(known) > 0 && memory < memoryPerGroup && !p.waitsForDebt(known[0]); known = known[1:] {
			a, err := p.prepare(ctx, known[0])
			if err != nil {
				return err
			}
			for _, task := range a.tasks {
				memory += task.Memory
			}
			group = append(group, a)
		}
		if err := p.redriveGroup(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) prepare(ctx context.Context, e *knownLetter) (*redrivenLetter, error) {
	a := &redrivenLetter{knownLetter: e}
	if !e.hasWritesToMake() {
		return a, nil
	}
	letter, err := p.received.Read(e.ReceivedLetter)
	if err != nil {
		return nil, err
	}
	unusable := p.Worker.Queue.Fill(ctx, &letter)
	if errors.Is(unusable, retry.ErrOutOfTime) {
		return nil, unusable
	}
	if p.tooOld(letter.FailedAt) {
		unusable = errTooOld
	}
	a.data, a.edited = letter.Data, p.isEdited(ctx, letter)
	a.mixed = a.Pipeline != p.applier.Traits.Version && len(a.failure.Added.Counters) > 0
	documents := []record.Document{{Data: letter.Data, Parent: letter.Parent, Err: unusable}}
	if unusable == nil && (letter.Unit == dlq.UnitRecord || p.applier.Traits.Expands && letter.Parent == nil) {
		documents = p.applier.Transform.Split(record.Record{Data: letter.Data}).Documents
	}
	for part, d := range documents {
		d.Position, d.PartitionKey, d.Job, d.Line = letter.Source.Position, letter.Source.PartitionKey, letter.Job, letter.Source.Line
		d.Position.Part = part
		task, err := p.applier.Prepare(ctx, d, p.applier.Transform.Plan(d), p.historyOf(a))
		if err != nil {
			return nil, err
		}
		a.tasks = append(a.tasks, task)
	}
	return a, nil
}

func (p *pass) historyOf(e *redrivenLetter) apply.History {
	history := apply.History{Failure: e.failure, OtherPipeline: e.Pipeline != p.applier.Traits.Version, LeftWrites: len(e.Applied) > 0}
	// After jobstatus.Lifetime, a letter looks left over only because its failure has expired.
	history.AlreadyCounted = e.state == leftOver && time.Since(e.FailedAt) < jobstatus.Lifetime
	history.Forgotten = e.state == leftOver && !history.AlreadyCounted
	if !history.OtherPipeline {
		history.Applied, history.OnlyUpdatesLeft = e.Applied, len(e.failure.Added.Counters) > 0 && e.failure.Added.Fits(e.data)
		history.Missed = history.OnlyUpdatesLeft && e.failure.Added.Missed
	}
	// A left-over letter's document was applied by its redelivery, so whatever differs from it now is newer.
	if e.state == open {
		history.OnConflict = p.OnConflict
	}
	return history
}

func (p *pass) tooOld(failedAt time.Time) bool {
	return p.applier.Traits.Deletes && time.Since(failedAt) > writer.OldestRedrive
}

func (p *pass) redriveGroup(ctx context.Context, group []*redrivenLetter) error {
	var stop error
	if !p.DryRun {
		stop = p.apply(ctx, group)
	}
	var done []*knownLetter
	for _, a := range group {
		if p.judge(a) {
			done = append(done, a.knownLetter)
		}
	}
	if p.DryRun {
		return nil
	}
	closeErr := closeLetters(ctx, p.Worker.Ledgers, p.received, done, jobstatus.Redriven)
	return cmp.Or(closeErr, stop)
}

// apply finishes the letters round by round, as the worker settles a window, or says why it cannot.
func (p *pass) apply(ctx context.Context, letters []*redrivenLetter) error {
	for len(letters) > 0 {
		progressed, stop := p.round(ctx, letters)
		if stop == nil && !progressed && letters[0].pending() && len(letters[0].tasks) > 1 {
			letters[0].refusal = errWaitsForItself
		}
		// Updates are made in the stream's order, so only for the letters before the first that is pending.
		ready := slices.IndexFunc(letters, func(a *redrivenLetter) bool { return a.pending() && a.refusal == nil })
		if ready < 0 {
			ready = len(letters)
		}
		if err := p.finish(ctx, letters[:ready]); err != nil {
			return cmp.Or(stop, err)
		}
		letters = letters[ready:]
		if len(letters) > 0 && (stop != nil && !errors.Is(stop, retry.ErrOutOfTime) || !progressed && ready == 0) {
			return cmp.Or(stop, retry.ErrOutOfTime)
		}
	}
	return nil
}

// round makes one round over the letters' tasks. It reports whether any got its outcome.
func (p *pass) round(ctx context.Context, letters []*redrivenLetter) (progressed bool, stop error) {
	var (
		places []*apply.Task
		tasks  []apply.Task
	)
	for n, a := range letters {
		for i := range a.tasks {
			// A failure in the list keeps later writes waiting until it is taken off. Take the first letter's off at once,
			// or that letter's other documents would wait for ever.
			if t := &a.tasks[i]; n == 0 && t.Outcome.Failed() {
				t.NoteFailing(p.before.FailingLetters)
			} else {
				places, tasks = append(places, t), append(tasks, *t)
			}
		}
	}
	if !slices.ContainsFunc(letters, (*redrivenLetter).pending) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, roundTime)
	defer cancel()
	round := apply.Round{Origin: fromLetters, MustAdvance: true, Before: p.before}
	if c := p.committerFor(letters); len(c.letters) > 0 && &c.letters[0].tasks[0] == places[0] {
		round.Commits = c
	}
	report := p.applier.Apply(ctx, tasks, round)
	for i, place := range places {
		progressed = progressed || place.Outcome != tasks[i].Outcome
		*place = tasks[i]
	}
	if errors.Is(report.Stop, errClosedMeanwhile) {
		return true, nil
	}
	return progressed, report.Stop
}

// finish makes the updates of letters whose tasks all have their outcomes, and frees the ids of those that fail again.
func (p *pass) finish(ctx context.Context, letters []*redrivenLetter) error {
	ctx, cancel := context.WithTimeout(ctx, roundTime)
	defer cancel()
	// Warn before the updates. Once some are made, a later redrive leaves out the other writes, and so has no doubt about them.
	for _, a := range letters {
		for i := range a.tasks {
			p.doubt(a.tasks[i].Doubts()...)
		}
	}
	if err := p.makeUpdates(ctx, letters); err != nil {
		return err
	}
	var failures []ledger.Failure
	for _, a := range letters {
		a.finished = true
		failure := ledger.Failure{Failure: a.failure}
		for i := range a.tasks {
			a.tasks[i].NoteFailing(p.before.FailingLetters)
			failure.Frees = append(failure.Frees, a.tasks[i].Frees()...)
		}
		if a.state == open && a.failed() && len(a.failure.Added.Counters) == 0 {
			failures = append(failures, failure)
		}
	}
	return p.Worker.Ledgers.FailAgain(ctx, failures)
}

// judge adds a letter to the result, and reports whether it can leave the queue.
func (p *pass) judge(a *redrivenLetter) bool {
	failed := slices.IndexFunc(a.tasks, func(t apply.Task) bool {
		// A left-over letter's writes were made by its redelivery. It is no failure that later writes keep them from being made again.
		overtaken := errors.Is(t.Err, writer.ErrOvertaken) || errors.Is(t.Err, transform.ErrErasesCounters)
		return t.Outcome.Failed() && (a.state != leftOver || !overtaken)
	})
	switch {
	case a.state == notCounted:
		p.result.NotCounted++
	case a.state == closed:
		p.result.AlreadyClosed++
		return true
	case failed >= 0:
		p.stillFails(a.tasks[failed], a.tasks[failed].Result)
	case a.refusal != nil:
		p.stillFails(a.tasks[0], change.After(a.refusal, 0))
	case p.DryRun || a.finished || !a.pending() && !a.hasUpdates():
		skip := change.NotSkipped
		if len(a.tasks) > 0 {
			skip = a.tasks[0].Skip
		}
		p.noteSuccess(a, skip)
		p.result.Redriven++
		return true
	}
	return false
}

// noteSuccess gives a letter's failure what is stored and counted when it is closed as redriven.
func (p *pass) noteSuccess(a *redrivenLetter, skip change.Skip) {
	a.failure.Skip, a.failure.RedrivenBy, a.failure.Edited = skip, p.applier.Traits.Version, a.edited
	if a.edited {
		a.failure.EditedItems = a.itemHashes()
	}
	if a.mixed {
		a.failure.RedrivenBy = ""
	}
}

// itemHashes names the items that a letter writes to, so that sluice verify can go on judging all others. It is nil if the
// items are unknown, or so many that they would make the failure's status item much larger.
func (a *redrivenLetter) itemHashes() []uint64 {
	const most = 100
	hashes := []uint64{}
	for i := range a.tasks {
		targets, known := a.tasks[i].Targets()
		if !known || len(hashes)+len(targets) > most {
			return nil
		}
		for _, target := range targets {
			hashes = append(hashes, target.Hash())
		}
	}
	return hashes
}

func (p *pass) stillFails(task apply.Task, result change.Result) {
	p.result.StillFailing++
	if p.Failing != nil {
		p.Failing(jobstatus.FailureOf(task.Document, task.Key, result))
	}
}
