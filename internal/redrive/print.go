package redrive

import (
	"github.com/sluice/sluice/internal/terminal"
)

const notCountedYet = "left until the worker has counted them; run this again later"

// Print writes the result for a terminal.
func (r Result) Print(page *terminal.Page) {
	redriven, replayed := "redriven", "abandoned batches replayed"
	if r.DryRun {
		page.Line("A dry run: nothing was written, and no service was called.")
		redriven, replayed = "would be redriven", "abandoned batches would be replayed"
	}
	page.Row(r.Redriven, redriven)
	page.Row(r.StillFailing, "still fail, and stay in the queue")
	page.RowIfAny(r.AlreadySettled, "had been redriven or dropped before")
	page.RowIfAny(r.NotCounted, notCountedYet)
	r.print(page)
	page.RowIfAny(r.Batches.Replayed, replayed+", with "+terminal.Some(r.Batches.Records, "record"))
	page.RowIfAny(r.Batches.DeadLetters, "new dead letters from those batches")
	page.RowIfAny(r.Batches.Filtered, "abandoned batches hold other jobs too; leave out --job to replay them")
	page.RowIfAny(r.Batches.Left, "abandoned batches cannot be replayed")
	for _, c := range r.Causes {
		c.Print(page)
	}
}

// Print writes the result for a terminal.
func (e Exported) Print(page *terminal.Page) {
	page.Row(e.Exported, "exported, and still in the queue")
	e.print(page)
}

// Print writes the result for a terminal.
func (d Dropped) Print(page *terminal.Page) {
	page.Row(d.Dropped, "dropped")
	page.RowIfAny(d.NotCounted, notCountedYet)
	d.print(page)
}

func (u Untouched) print(page *terminal.Page) {
	page.RowIfAny(u.Filtered, "not chosen")
	page.RowIfAny(u.Foreign, "messages are not Sluice's")
	page.RowIfAny(u.Unseen, "messages, about, were not seen: another reader holds them, or there are too many; run this again in a minute")
}
