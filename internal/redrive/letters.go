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
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

const (
	// memoryPerGroup bounds the tasks that are applied together.
	memoryPerGroup = 32 << 20
	// roundTime stands in for Lambda's timeout: a round that finishes nothing in it ends the redrive.
	roundTime = 2 * time.Minute
)

var (
	errBlocked = errors.New("it waits behind an earlier change to its item, which still fails")
	errUnseen  = errors.New("it merges, and older dead letters may be among the messages that were not seen")
	errTooOld  = fmt.Errorf("it failed more than %.0f days ago, so a later delete of its item may be forgotten", writer.OldestRedrive.Hours()/24)
)

// attempt is a letter on its second way to the table.
type attempt struct {
	*entry
	data  []byte
	tasks []apply.Task
	// Once its tasks have succeeded, it may still owe updates to counters, or have had one refused.
	owes    bool
	refusal error
}

func (p *pass) redriveChunk(ctx context.Context, letters []*dlq.HeldLetter) error {
	entries, err := lookUp(ctx, p.Worker.Status, p.applier.Tables.Own, letters)
	if err != nil {
		return err
	}
	for len(entries) > 0 {
		var group []attempt
		for memory := 0; len(entries) > 0 && memory < memoryPerGroup; entries = entries[1:] {
			a := attempt{entry: entries[0]}
			if a.standing == open || a.standing == stray {
				if a.data, a.tasks, err = p.tasksOf(ctx, a.entry); err != nil {
					return err
				}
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

func (p *pass) tasksOf(ctx context.Context, e *entry) (data []byte, tasks []apply.Task, _ error) {
	letter, err := p.held.Read(e.HeldLetter)
	if err != nil {
		return nil, nil, err
	}
	unusable := p.Worker.Queue.Fill(ctx, &letter)
	if errors.Is(unusable, retry.ErrOutOfTime) {
		return nil, nil, unusable
	}
	if p.tooOld(letter.FailedAt) {
		unusable = errTooOld
	}
	documents := []record.Document{{Data: letter.Data, Parent: letter.Parent, Err: unusable}}
	if unusable == nil && (letter.Unit == dlq.UnitRecord || p.applier.Traits.Expands && letter.Parent == nil) {
		documents = p.applier.Transform.Split(record.Record{Data: letter.Data}).Documents
	}
	history := apply.History{Settled: e.standing == stray && time.Since(letter.FailedAt) < jobstatus.Lifetime, Added: len(e.failure.Added.Counters) > 0}
	if letter.Pipeline == p.applier.Traits.Version {
		history.Applied = letter.Applied
	}
	// A stray letter's document was applied by a later delivery, so nothing that differs from it is older.
	if e.standing == open {
		history.OnConflict = p.OnConflict
	}
	for part, d := range documents {
		d.Position, d.PartitionKey, d.Job, d.Line = letter.Source.Position, letter.Source.PartitionKey, letter.Job, letter.Source.Line
		d.Position.Part = part
		task, err := p.applier.Prepare(ctx, d, history)
		if err != nil {
			return nil, nil, err
		}
		tasks = append(tasks, task)
	}
	return letter.Data, tasks, nil
}

func (p *pass) tooOld(failedAt time.Time) bool {
	return p.applier.Traits.Deletes && time.Since(failedAt) > writer.OldestRedrive
}

func (p *pass) redriveGroup(ctx context.Context, group []attempt) error {
	var stop error
	if !p.DryRun {
		var places []*apply.Task
		for _, a := range group {
			for i := range a.tasks {
				places = append(places, &a.tasks[i])
			}
		}
		stop = p.apply(ctx, places)
		stop = cmp.Or(stop, p.count(ctx, group), p.releaseRefused(ctx, group))
	}
	var done []*entry
	for _, a := range group {
		if p.judge(a) {
			done = append(done, a.entry)
		}
	}
	if p.DryRun {
		return nil
	}
	return cmp.Or(closeEntries(ctx, p.Worker.Status, p.held, done, jobstatus.Redriven), stop)
}

// apply gives the task in each place an outcome, or says why not.
func (p *pass) apply(ctx context.Context, places []*apply.Task) error {
	for stop := error(nil); ; {
		before := len(places)
		places = slices.DeleteFunc(places, func(task *apply.Task) bool {
			for _, target := range task.Owed() {
				p.blocked[target] = true
			}
			return task.Outcome != change.Pending
		})
		if len(places) == 0 {
			return nil
		}
		if stop != nil && (len(places) == before || !errors.Is(stop, retry.ErrOutOfTime)) {
			return stop
		}
		tasks := make([]apply.Task, len(places))
		for i, place := range places {
			tasks[i] = *place
		}
		round, cancel := context.WithTimeout(ctx, roundTime)
		tasks, report := p.applier.Apply(round, tasks, apply.Round{MustAdvance: true, Withhold: p.withhold})
		cancel()
		for i, place := range places {
			*place = tasks[i]
		}
		stop = cmp.Or(report.Stop, retry.ErrOutOfTime)
	}
}

// withhold keeps a merge from passing an older change that may yet be applied.
func (p *pass) withhold(c *change.Change) error {
	switch {
	case p.applier.Ordered(c) && p.parked.Hold(c.Target()):
		return apply.ErrBehindParked
	case c.Op != change.Merge && !c.IfExists:
		return nil
	case p.blocked[c.Target()]:
		return errBlocked
	case p.unseen:
		return errUnseen
	}
	return nil
}

// judge counts a letter, and reports whether it can leave the queue.
func (p *pass) judge(a attempt) bool {
	failed := slices.IndexFunc(a.tasks, func(task apply.Task) bool {
		return task.Outcome.Failed() && (a.standing != stray || !errors.Is(task.Err, writer.ErrPassed))
	})
	switch {
	case a.standing == notCounted:
		p.result.NotCounted++
	case a.standing == closed:
		p.result.AlreadySettled++
		return true
	case failed >= 0:
		p.stillFails(a.tasks[failed], a.tasks[failed].Result)
	case a.refusal != nil:
		p.stillFails(a.tasks[0], change.After(a.refusal, 0))
	case a.owes:
	case p.DryRun || !slices.ContainsFunc(a.tasks, func(task apply.Task) bool { return task.Outcome == change.Pending }):
		p.result.Redriven++
		return true
	}
	return false
}

func (p *pass) stillFails(task apply.Task, result change.Result) {
	if p.result.StillFailing++; p.Failing != nil {
		p.Failing(jobstatus.FailureOf(task.Document, task.Key, result))
	}
}
