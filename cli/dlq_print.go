package cli

import (
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/redrive"
)

const notCountedYet = "left until the worker has counted them; run this again later"

func sayWaiting(what string) { stderr().Line("Waiting for %s.", what) }

// queueToRead is the dead-letter queue, whose reader says when it waits.
func queueToRead(d *deployment.Deployment) *dlq.Queue {
	queue := d.Queue()
	queue.Waiting = sayWaiting
	return queue
}

// redriveResult is a redrive's counts, with the causes of what still fails.
type redriveResult struct {
	redrive.Result
	Causes []report.Cause `json:"causes"`
	// BeforeStart is the number of records that --before-start has found.
	BeforeStart *int `json:"beforeStart,omitempty"`
}

func (r redriveResult) print(page *terminal.Page) {
	redriven, batches := "redriven", "abandoned batches redriven"
	if r.DryRun {
		page.Line("A dry run: nothing was written, and no service was called.")
		redriven, batches = "would be redriven", "abandoned batches would be redriven"
	}
	if r.BeforeStart != nil {
		page.Row(*r.BeforeStart, "records found from before the worker's start")
	}
	page.Row(r.Redriven, redriven)
	page.Row(r.StillFailing, "still fail, and stay in the queue")
	page.RowIfAny(r.AlreadyClosed, "had been redriven or dropped before")
	page.RowIfAny(r.NotCounted, notCountedYet)
	printUntouched(page, r.Untouched)
	page.RowIfAny(r.Batches.Redriven, batches+", with "+terminal.Some(r.Batches.Records, "record"))
	page.RowIfAny(r.Batches.DeadLetters, "new dead letters from those batches")
	page.RowIfAny(r.Batches.Filtered, "abandoned batches contain other jobs too; leave out --job to redrive them")
	page.RowIfAny(r.Batches.OutOfRange, "abandoned batches have records from outside --since and --until, and stay in the bucket")
	page.RowIfAny(r.Batches.Left, "abandoned batches cannot be redriven")
	for _, c := range r.Causes {
		c.Print(page)
	}
}

// exportResult is an export's counts, with the number of exported letters that can be redriven as they are.
type exportResult struct {
	redrive.Exported
	NeedNoChange int `json:"needNoChange"`
}

func (e exportResult) print(page *terminal.Page) {
	page.Row(e.Exported.Exported, "exported, and still in the queue")
	page.RowIfAny(e.NeedNoChange, "of those need no change, only a redrive")
	printUntouched(page, e.Untouched)
}

func printDropped(page *terminal.Page, d redrive.Dropped) {
	page.Row(d.Dropped, "dropped")
	page.RowIfAny(d.NotCounted, notCountedYet)
	printUntouched(page, d.Untouched)
}

func printUntouched(page *terminal.Page, u redrive.Untouched) {
	page.RowIfAny(u.Filtered, "not chosen by your filter, and left in the queue")
	page.RowIfAny(u.Foreign, "messages are not Sluice's")
	page.RowIfAny(u.Unseen, "messages or so could not be read: another reader has them, or there are too many for one run; "+
		"run this again in a minute")
}
