package verify

import (
	"context"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
)

// note is set in a step that stands for no document: it has a suspect as it was read.
type note struct {
	IsReading bool
	Stored    item.Item
}

// comparison is one item's way through a visit.
type comparison struct {
	*pass
	item  history.Item
	state *history.State
	// reading is the item as an earlier visit has read it, or nil.
	reading item.Item
	finish  func(context.Context, *comparison, item.Item) error
}

// visit applies each wanted item's steps, and calls finish with the item as it is stored.
func (p *pass) visit(ctx context.Context, wanted *history.IDs, finish func(context.Context, *comparison, item.Item) error) error {
	return p.steps.Visit(ctx, p.tables, wanted, func(it history.Item) history.Visitor[note] {
		return &comparison{pass: p, item: it, state: history.NewState(it, &p.rules), finish: finish}
	})
}

func (c *comparison) Take(step history.Step[note]) {
	if step.Note.IsReading {
		c.reading = step.Note.Stored
	} else {
		c.state.Take(step.Position, step.Fate, step.Writes, "")
	}
}

func (c *comparison) Finish(ctx context.Context, read func() (item.Item, error)) error {
	stored, err := read()
	if err != nil {
		return err
	}
	return c.finish(ctx, c, stored)
}
