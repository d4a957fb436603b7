package redrive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

// A letter's adds are made in one transaction with a note on its failure, so no kill and no second redrive can
// repeat them. Its other counter operations can be repeated, and go first.

// A transaction takes several letters while it has fewer counters than this: each may conflict with the stream's own sums.
const countersToShare = 10

var (
	errMendedAfterAdds = errors.New("some counters hold this document's adds as it was, so a changed one cannot be counted exactly; redrive it unchanged, or correct those counters by hand and drop it")
	errUnknownAdds     = errors.New("the status table no longer says whether its adds were made, so they are not made; check its counters by hand, and drop it")
)

// owing is a letter whose other writes have succeeded, with its updates, one for each item.
type owing struct {
	*attempt
	updates []change.Change
}

// count makes the updates of the letters that are ready for them. A letter that is left with any has a failure, or is pending.
func (p *pass) count(ctx context.Context, group []attempt) error {
	var letters []owing
	for i := range group {
		if o := p.owingOf(&group[i]); len(o.updates) > 0 {
			o.owes, letters = true, append(letters, o)
		}
	}
	if err := p.repeatable(ctx, letters); err != nil {
		return err
	}
	for {
		letters = slices.DeleteFunc(letters, func(o owing) bool {
			o.owes = o.refusal == nil && len(o.unadded()) > 0
			return !o.owes
		})
		if len(letters) == 0 {
			return nil
		}
		if err := p.addSome(ctx, letters); err != nil {
			return err
		}
	}
}

// releaseRefused frees the ids of the letters that no counter has taken, so that a corrected copy is no repeat.
func (p *pass) releaseRefused(ctx context.Context, group []attempt) error {
	ctx, cancel := context.WithTimeout(ctx, roundTime)
	defer cancel()
	for _, a := range group {
		if a.standing != open || a.refusal == nil || len(a.failure.Added.Counters) > 0 {
			continue
		}
		for _, task := range a.tasks {
			if err := p.applier.Release(ctx, task.Document); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) owingOf(a *attempt) owing {
	o, sums, order := owing{attempt: a}, map[change.Target]*counter.Sum{}, []change.Target(nil)
	for _, task := range a.tasks {
		if !task.Outcome.Succeeded() {
			return o
		}
		for _, u := range task.Updates() {
			if sums[u.Target()] == nil {
				sums[u.Target()], order = new(counter.Sum), append(order, u.Target())
			}
			if !sums[u.Target()].Takes(&u) {
				a.refusal = transform.ErrUnsummable
				return o
			}
			sums[u.Target()].Add(&u)
		}
	}
	switch {
	case len(order) == 0:
	case a.standing == stray && time.Since(a.FailedAt) > jobstatus.Lifetime:
		a.refusal = errUnknownAdds
	case a.standing == stray: // A later delivery counted it, or the replay of its batch will.
	case !a.failure.Added.Fits(a.data):
		a.refusal = errMendedAfterAdds
	default:
		for _, target := range order {
			o.updates = append(o.updates, sums[target].Update())
		}
	}
	return o
}

// repeatable makes all but the adds.
func (p *pass) repeatable(ctx context.Context, letters []owing) error {
	for len(letters) > 0 {
		var (
			tally counter.Tally
			taken []owing
		)
		for ; len(letters) > 0; letters = letters[1:] {
			var updates []change.Change
			for _, u := range letters[0].updates {
				// An update that names only its key and no amount still makes its item.
				if keys := len(p.applier.Tables.Schema(u.Table).Key); len(u.Add) == 0 || len(u.Fields)+len(u.Max)+len(u.Min)+len(u.Union) > keys {
					u.Add = nil
					updates = append(updates, u)
				}
			}
			if !tally.Takes(updates) {
				break
			}
			tally.Add(letters[0].Source.Position, "", updates)
			taken = append(taken, letters[0])
		}
		debt := tally.Debt()
		if debt == nil {
			continue
		}
		round, cancel := context.WithTimeout(ctx, roundTime)
		results, report := p.applier.Count(round, debt.Updates(), writer.Once{})
		if cancel(); report.Stop != nil {
			return report.Stop
		}
		for i, result := range results {
			for _, at := range debt.Sums[i].Documents {
				taken[at].refusal = cmp.Or(taken[at].refusal, result.Err)
			}
		}
	}
	return nil
}

// unadded is the updates whose adds are still to be made.
func (o owing) unadded() []change.Change {
	return slices.DeleteFunc(slices.Clone(o.updates), func(u change.Change) bool {
		return len(u.Add) == 0 || o.failure.Resolution != jobstatus.Open || slices.Contains(o.failure.Added.Counters, counter.Name(u.Target()))
	})
}

// addSome makes one transaction for the first letters. Whatever its answer, they have less to do afterwards.
func (p *pass) addSome(ctx context.Context, letters []owing) error {
	var (
		tally counter.Tally
		notes []jobstatus.Adding
	)
	for _, o := range letters {
		adds := o.unadded()
		adds = adds[:min(len(adds), jobstatus.MaxActions-1)]
		names := slices.Clone(o.failure.Added.Counters)
		for i, u := range adds {
			key := p.applier.Tables.Schema(u.Table).KeyAttributes(u.Fields)
			adds[i] = change.Change{Table: u.Table, Key: u.Key, Fields: key, Counters: change.Counters{Add: u.Add}}
			names = append(names, counter.Name(u.Target()))
		}
		if len(notes) > 0 && (tally.Sums() >= countersToShare || len(notes)+1+tally.Sums()+len(adds) > jobstatus.MaxActions || !tally.Takes(adds)) {
			break
		}
		tally.Add(o.Source.Position, "", adds)
		notes = append(notes, jobstatus.Adding{Failure: o.failure, Added: jobstatus.AddedBy(o.data, names)})
	}
	sums := tally.Debt().Sums
	actions := make([]types.TransactWriteItem, len(sums))
	for i, sum := range sums {
		actions[i] = writer.AddAction(p.applier.Tables.Schema(sum.Update.Table), sum.Update)
	}
	err := p.Worker.Status.AddOnce(ctx, notes, actions)
	switch action, why, refused := retry.RefusedAction(err); {
	case err == nil:
		for i, note := range notes {
			letters[i].failure.Added = note.Added
		}
	case retry.ConditionFailed(err): // Another redrive was there, or an attempt whose reply was lost.
		return p.reread(ctx, letters[:len(notes)])
	case refused && action >= len(notes):
		for _, at := range sums[action-len(notes)].Documents {
			letters[at].refusal = fmt.Errorf("the counter's update was refused: %s", why)
		}
	default:
		return fmt.Errorf("adding to counters: %w", err)
	}
	return nil
}

func (p *pass) reread(ctx context.Context, letters []owing) (err error) {
	for _, o := range letters {
		if o.failure, err = p.Worker.Status.Failure(ctx, o.Job, o.ID); err != nil {
			return err
		}
		if !o.failure.Added.Fits(o.data) {
			o.refusal = errMendedAfterAdds
		}
	}
	return nil
}
