package consumer

import (
	"context"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/statustable"
)

// committer settles the first documents of a window in the commit that makes their writes.
type committer struct {
	*delivery
	places []placeInBatch
}

func (c committer) Fit(tasks []apply.Task) int {
	return c.chunk(window{tasks, c.places}, statustable.MaxActions).size
}

func (c committer) Commit(ctx context.Context, tasks []apply.Task, writes jobstatus.Rider) error {
	chunk := c.chunk(window{tasks, c.places}, 0)
	chunk.entry.Writes = &writes
	return c.commit(ctx, chunk, tasks)
}
