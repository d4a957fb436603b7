package consumer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// An outage is stored with the shard's mark, so that its hold runs on in the next delivery, on any worker.

func (d *delivery) startWatch(ctx context.Context) (context.Context, context.CancelFunc) {
	d.storing = make(chan struct{}, 1)
	unwatched, stop := budget.Bookkeeping.Of(ctx)
	watched, watch := retry.WithWatch(ctx, d.consumer.LongestHold, func(outage retry.Outage) {
		d.storing <- struct{}{}
		defer func() { <-d.storing }()
		d.announce(outage)
		if outage.Dependency != statustable.Dependency {
			d.storeOutages(unwatched)
		}
	})
	d.watch = watch
	return watched, stop
}

func (d *delivery) announce(outage retry.Outage) {
	d.summary.Waited = true
	d.log.waiting(outage)
	if d.consumer.Waiting != nil {
		d.consumer.Waiting(outage)
	}
}

// setOutages tells the ledger which outages its next commit is to store, and reports whether they are worth a write. It leaves out
// what the commit's own success would disprove: an outage of the status table, and withWrites one of transactions.
func (d *delivery) setOutages(withWrites bool) bool {
	outages := slices.DeleteFunc(d.watch.Outages(), func(o retry.Outage) bool {
		return o.Dependency == statustable.Dependency || withWrites && strings.HasPrefix(o.Dependency, apply.CommitDependency)
	})
	for i, outage := range outages {
		// The batch before this one may have met the same outage, and ended in dead letters or in the bucket. If no call has
		// succeeded since, the outage began then.
		if earlier := d.ledger.FailingSince(outage.Dependency); !earlier.IsZero() && d.watch.Served(outage.Dependency) == 0 {
			outages[i].FailingSince = earlier
		}
	}
	return d.ledger.SetWaiting(outages, d.first, d.last)
}

func (d *delivery) storeOutages(ctx context.Context) {
	if d.ledger != nil && d.setOutages(false) {
		if err := d.ledger.StoreWaiting(ctx); err != nil {
			d.log.unstored(err)
		}
	}
}

// endWatch stores what a delivery that is handed back was waiting for.
func (d *delivery) endWatch(ctx context.Context, cause error) {
	outage, waited := errors.AsType[*retry.Outage](cause)
	if waited && !d.summary.Waited {
		d.announce(*outage)
	}
	if cause != nil && !errors.Is(cause, ledger.ErrMarkMoved) {
		d.storeOutages(ctx)
	}
}
