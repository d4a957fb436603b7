package apply

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// Claims gives each id that producers repeat to one document. Each call is one attempt.
type Claims interface {
	Claim(ctx context.Context, identity string, p record.Position, label record.Label) (bool, error)
	Release(ctx context.Context, identity string, p record.Position, label record.Label) error
}

// claim lets the tasks go on that get their id, and skips the others. A copy of a document that is still under
// way waits for that one's result, since it may be a correction, unless it is the same to the byte.
func (a *Applier) claim(ctx context.Context, tasks []Task) error {
	var asking []int
	underWay := map[string]*Task{}
	for i := range tasks {
		t := &tasks[i]
		if t.identity == "" || t.stage == concluded {
			continue
		}
		switch first := underWay[t.identity]; {
		case first == nil:
			if underWay[t.identity] = t; t.stage == claiming {
				asking = append(asking, i)
			}
		case t.stage == claiming && bytes.Equal(first.Document.Data, t.Document.Data) && bytes.Equal(first.Document.Parent, t.Document.Parent) &&
			t.Document.Position.Arrival.Sub(first.Document.Position.Arrival) < a.Traits.DedupeFor:
			*t = t.repeated()
		}
	}
	return a.forEach(ctx, asking, func(ctx context.Context, i int) error {
		owns, err := a.claims.Claim(ctx, tasks[i].identity, tasks[i].Document.Position, tasks[i].history.Label)
		switch {
		case owns:
			tasks[i] = tasks[i].admitted()
		case err == nil:
			tasks[i] = tasks[i].repeated()
		}
		return err
	})
}

// release frees the ids of the tasks that failed, so that a corrected copy is no repeat.
func (a *Applier) release(ctx context.Context, tasks []Task) error {
	var failed []int
	for i, t := range tasks {
		if t.stage == releasing {
			failed = append(failed, i)
		}
	}
	return a.forEach(ctx, failed, func(ctx context.Context, i int) error {
		err := a.claims.Release(ctx, tasks[i].identity, tasks[i].Document.Position, tasks[i].history.Label)
		if err == nil {
			tasks[i].stage, tasks[i].Result = concluded, tasks[i].failure
		}
		return err
	})
}

// Release frees the id of a document whose counter refused it, when none holds its adds.
func (a *Applier) Release(ctx context.Context, d record.Document) error {
	identity := a.Transform.Plan(d).Identity
	if identity == "" {
		return nil
	}
	return a.claimsPolicy().Do(ctx, func(ctx context.Context) error { return a.claims.Release(ctx, identity, d.Position, record.Label{}) })
}

func (a *Applier) claimsPolicy() retry.Policy {
	return a.Traits.Retry.Endless("claims in the status table")
}

// forEach makes a call for each index, oldest first, and returns the first error.
func (a *Applier) forEach(ctx context.Context, indexes []int, try func(context.Context, int) error) error {
	if len(indexes) == 0 {
		return nil
	}
	// Half the time is left to the writes.
	ctx, stop := sharing(ctx, 1, 2)
	defer stop()
	errs, slots := make([]error, len(indexes)), make(retry.Slots, writer.MaxCalls)
	var running sync.WaitGroup
	for at, i := range indexes {
		slot := &retry.Slot{Of: slots}
		if errs[at] = slot.Take(ctx); errs[at] != nil {
			break
		}
		running.Go(func() {
			_, errs[at] = a.claimsPolicy().Run(ctx, retry.Call{Slot: slot, Try: func(ctx context.Context) error { return try(ctx, i) }})
			if retry.Classify(errs[at]) == retry.Deployment {
				stop()
			}
		})
	}
	running.Wait()
	if fault := slices.IndexFunc(errs, func(err error) bool { return retry.Classify(err) == retry.Deployment }); fault >= 0 {
		return errs[fault]
	}
	return cmp.Or(errs...)
}

func (t Task) repeated() Task {
	t.stage, t.changes, t.results, t.Result = concluded, nil, nil, change.Result{Outcome: change.Skipped}
	return t
}
