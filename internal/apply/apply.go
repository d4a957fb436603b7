// Package apply takes documents through a transform and its writes. The consumer and the redrive share it,
// so a document is treated alike wherever it comes from.
package apply

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

// Applier applies documents, one batch at a time.
type Applier struct {
	Transform transform.Transform
	Traits    transform.Traits
	Tables    *Tables
	// Parcels is what the last read of the open parcels found. It saves the next one from reading them all again.
	Parcels []change.OpenParcel

	ledgers      ledger.Store
	rate         *rate.Limiter
	callRate     *rate.Limiter // nil until the first call
	deferrals    deferrals
	transactions transactions
}

// Round is what one call to Apply must know of its delivery.
type Round struct {
	Origin change.Origin
	// Ledger is that of the origin. Only a shard's is needed here.
	Ledger *ledger.Ledger
	// MustAdvance says that the delivery has settled nothing yet. If its first document is stuck, it is given up on.
	MustAdvance bool
	// ParkAfter is how long writes wait for a hot key before they are parked. Zero is never.
	ParkAfter time.Duration
	// Before is the unfinished writes that come before the tasks.
	Before order.Before
	// ReadParcels, if set, gives Before.Parcels. It is called only if they matter to some write.
	ReadParcels func(context.Context) ([]change.OpenParcel, error)
	// NoneParked says that neither the shard nor its ancestors have an open parcel.
	NoneParked bool
	// PreparedOnly has the round make no call and no claim, because those of an earlier round have failed.
	PreparedOnly bool
	// Commits is nil if the first task cannot have a commit of its own.
	Commits Committer
	// Headway, if set, is kept up to date during the round. It must have been made from the round's tasks.
	Headway Headway
}

// Report says what a round ran into.
type Report struct {
	Tables []writer.Report
	// Stop is why another round would not help the tasks that are still pending, or nil.
	Stop error
	// Unprepared says that Stop is only about a call or a claim. Further rounds can still help the tasks that have had theirs.
	Unprepared bool
	// Committed is the number of the first tasks that the round has settled itself, as transactions. Their debt is not yet paid.
	Committed int
}

// Apply makes one round over tasks, which must be in shard order, and takes each as far as it can.
//
// A task stays pending if it must wait for an earlier one to be settled. So the caller settles the first tasks that have
// an outcome, takes them off the list, and calls again.
func (a *Applier) Apply(ctx context.Context, tasks []Task, round Round) Report {
	taken, err := a.withinRate(ctx, tasks)
	if err != nil {
		return Report{Stop: retry.ErrOutOfTime}
	}
	a.transactions.seen = a.transactions.seen || round.Ledger != nil && round.Ledger.HasTransacted()
	var report Report
	var unprepared error
	if !round.PreparedOnly {
		callErr := a.call(ctx, taken, round)
		claimErr := a.claim(ctx, taken)
		unprepared = cmp.Or(claimErr, callErr)
	}
	if taken[0].stage == transacting && round.Commits != nil {
		report.Committed, report.Stop = a.transact(ctx, taken, round)
	} else {
		report = a.writeAll(ctx, taken, round)
	}
	if report.Stop == nil && unprepared != nil {
		report.Stop, report.Unprepared = unprepared, true
	}
	return report
}

// writeAll sends the writes that come before the first transaction, as far as the order table lets them go.
func (a *Applier) writeAll(ctx context.Context, taken []Task, round Round) Report {
	ready, orderErr := a.readyWrites(ctx, taken, &round)
	report := a.write(ctx, taken, ready, round)
	concludeWritten(taken)
	if !errors.Is(orderErr, errParcelsUnknown) {
		a.placeTheRest(taken, round)
		concludeWritten(taken)
	}
	// A wait for parked writes comes first: if it used up the time, the writes can only say that they ran out of it.
	report.Stop = cmp.Or(orderErr, report.Stop)
	return report
}

func concludeWritten(tasks []Task) {
	for i := range tasks {
		tasks[i].concludeIfWritten()
	}
}

// withinRate returns the first tasks, with as many pending ones as the pool's rate allows now.
func (a *Applier) withinRate(ctx context.Context, tasks []Task) ([]Task, error) {
	if a.rate == nil {
		return tasks, nil
	}
	end, pending := 0, 0
	for ; end < len(tasks) && pending < a.rate.Burst(); end++ {
		if tasks[end].Outcome == change.Pending {
			pending++
		}
	}
	return tasks[:end], a.rate.WaitN(ctx, pending)
}

// A call is stuck if it is still failing when its time runs out. It is given up on if it has failed for stuckLongEnough.
const stuckLongEnough = 20 * time.Second

// step is one part of a round: its calls, or its writes.
type step struct {
	// fairStart is the latest time at which a call can begin and still have had a fair part of the step.
	fairStart time.Time
	// insist says that the delivery makes no progress unless what is stuck is given up on.
	insist bool
}

func startStep(ctx context.Context) step {
	fairStart, _ := budget.FairStart.Deadline(ctx) // Without a deadline, nothing is ever stuck.
	return step{fairStart: fairStart}
}

// giveUp turns a result that is stuck into a failure, if it has had a fair part of the time. Attempts that
// do not fit in one invocation would otherwise start again in each.
func (s step) giveUp(result change.Result) change.Result {
	stuck := result.Stuck()
	if stuck != nil && !stuck.Since.After(s.fairStart) && (stuck.For >= stuckLongEnough || s.insist && !stuck.Crowded) {
		return change.After(stuck.Exhausted(), result.Attempts)
	}
	return result
}
