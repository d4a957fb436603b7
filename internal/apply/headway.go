package apply

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/change"
)

// Headway says how far each task of a round has come, while the round runs. The tasks themselves cannot be read until it ends.
// It is safe for concurrent use. A nil Headway takes notes and drops them.
type Headway []taskHeadway

type taskHeadway struct {
	// job is empty for a task that no job counts.
	job string
	// called says that its call has succeeded, and ended that it needs no write.
	called, ended atomic.Bool
	// sent says that the round has writes of it, and unanswered is how many of them have no result yet.
	sent       atomic.Bool
	unanswered atomic.Int32
}

// JobHeadway is how far the tasks of one job have come.
type JobHeadway struct {
	Documents int
	// Finished documents wait only for their commit. Called ones have had their call, and wait for their writes.
	Finished, Called int
}

// NewHeadway starts from what earlier rounds have made of the tasks.
func NewHeadway(tasks []Task) Headway {
	h := make(Headway, len(tasks))
	for i := range tasks {
		t := &tasks[i]
		h[i].job = t.Job
		h[i].called.Store(t.called)
		h[i].ended.Store(t.Outcome.Succeeded() || t.Outcome.Failed())
	}
	return h
}

// ByJob adds up the tasks.
func (h Headway) ByJob() map[string]JobHeadway {
	jobs := map[string]JobHeadway{}
	for i := range h {
		t := &h[i]
		sum := jobs[t.job]
		sum.Documents++
		switch {
		case t.ended.Load() || t.sent.Load() && t.unanswered.Load() == 0:
			sum.Finished++
		case t.called.Load():
			sum.Called++
		}
		jobs[t.job] = sum
	}
	delete(jobs, "")
	return jobs
}

func (h Headway) noteAnswer(task int, outcome change.Outcome) {
	if h != nil {
		h[task].called.Store(outcome.Succeeded())
		h[task].ended.Store(outcome.Failed())
	}
}

// follow has the writer count down the changes of each task. They are those of ready, in its order.
func (h Headway) follow(ready []judged, changes []change.Change) {
	if h == nil {
		return
	}
	for i, w := range ready {
		t := &h[w.index]
		t.unanswered.Add(1)
		t.sent.Store(true)
		changes[i].Unanswered = &t.unanswered
	}
}
