package redrive

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// A letter's transaction is committed together with the closing of its failure. So no kill and no second redrive can repeat it.

var errClosedMeanwhile = errors.New("another redrive has finished some of these dead letters")

// committer has the letters of a round's first tasks, one for each.
type committer struct {
	*pass
	letters []*redrivenLetter
}

// committerFor takes the first letters that have one document and an open failure.
func (p *pass) committerFor(letters []*redrivenLetter) committer {
	c := committer{pass: p}
	for _, a := range letters {
		if len(a.tasks) > 1 || len(a.tasks) == 1 && a.state != open {
			break
		}
		if len(a.tasks) == 1 {
			c.letters = append(c.letters, a)
		}
	}
	return c
}

func (c committer) Fit(tasks []apply.Task) int {
	const failureAndCount = 2
	fit := 1
	for actions := tasks[0].Actions + failureAndCount; fit < min(len(tasks), len(c.letters)); fit++ {
		actions += tasks[fit].Actions + failureAndCount
		if actions > statustable.MaxActions {
			break
		}
	}
	return fit
}

func (c committer) Commit(ctx context.Context, tasks []apply.Task, writes jobstatus.Rider) error {
	var (
		succeeded []*redrivenLetter
		failures  []jobstatus.Failure
	)
	for i := range tasks {
		if a := c.letters[i]; !tasks[i].Outcome.Failed() {
			c.doubt(tasks[i].Doubts()...)
			c.noteSuccess(a, tasks[i].Skip)
			succeeded, failures = append(succeeded, a), append(failures, a.failure)
		}
	}
	if len(failures)+len(writes.Actions) == 0 {
		return nil
	}
	err := c.Worker.Ledgers.Jobs.ResolveWith(ctx, failures, writes)
	if retry.ConditionFailed(err) {
		return c.findClosed(ctx, succeeded)
	}
	return err
}

// findClosed reads the failures of a commit that found some closed. If all are redriven, an attempt that lost its reply has
// succeeded, or another redrive has done the same. Otherwise the closed ones are marked, and the rest must be tried again.
func (c committer) findClosed(ctx context.Context, letters []*redrivenLetter) error {
	allRedriven := true
	for _, a := range letters {
		if err := a.readFailure(ctx, c.Worker.Ledgers); err != nil {
			return err
		}
		allRedriven = allRedriven && a.failure.Resolution == jobstatus.Redriven
	}
	for _, a := range letters {
		if allRedriven {
			a.state = open // It is this redrive's to report.
		} else if a.failure.Resolution != jobstatus.Open {
			a.state, a.tasks = closed, nil
		}
	}
	if allRedriven {
		return nil
	}
	return errClosedMeanwhile
}
