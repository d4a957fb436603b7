package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/writeoff"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// stuckDebtAge is Lambda's longest timeout. A healthy worker pays a debt in the invocation that opened it.
	stuckDebtAge = 15 * time.Minute
	// lostParcelAge is well past the time that SQS takes to count a new message.
	lostParcelAge = 5 * time.Minute
)

// unfinished is the work that the status table shows as begun.
type unfinished struct {
	debts   []*ledger.Debt
	parcels []ledger.Parcel
	// debtsUnread and parcelsUnread say why that list is not known, and are otherwise nil.
	debtsUnread, parcelsUnread *Finding
}

func (e *examination) checkUnfinished(ctx context.Context, scanTime time.Duration) {
	u := e.readUnfinished(ctx, scanTime)
	e.add("open debts", u.judgeDebts())
	e.add("open parcels", e.judgeParcels(ctx, u))
	e.add("going back", e.judgeGoingBack(ctx, u))
}

func (e *examination) readUnfinished(ctx context.Context, scanTime time.Duration) (u unfinished) {
	if e.StatusTable == "" {
		unknown := unnamed(deployment.StatusTable)
		return unfinished{debtsUnread: &unknown, parcelsUnread: &unknown}
	}
	if e.notStatusTable { // It may be the user's data, which a scan would read in full.
		return unfinished{debtsUnread: &noStatusTable, parcelsUnread: &noStatusTable}
	}
	store := ledger.Store{Jobs: jobstatus.New(e.DynamoDB, e.StatusTable, briefRetry()), Target: e.Table}
	var err error
	u.parcels, err = store.OpenParcels(ctx)
	if err != nil {
		u.parcelsUnread = new(notRead("table "+e.StatusTable, "dynamodb:Query", err))
	}
	scanning, stop := context.WithTimeout(ctx, scanTime)
	defer stop()
	u.debts, err = store.OpenDebts(scanning)
	switch {
	case err == nil:
	case scanning.Err() != nil || errors.Is(err, retry.ErrOutOfTime):
		u.debtsUnread = new(unchecked("the scan of table %s did not end within %s", e.StatusTable, scanTime).
			fix("give a longer --scan-timeout"))
	default:
		u.debtsUnread = new(notRead("table "+e.StatusTable, "dynamodb:Scan", err))
	}
	return u
}

// howDebtsArePaid covers each kind of ledger, because a debt does not say whose it is.
const howDebtsArePaid = "the worker makes a debt's changes when it next gets that shard's batch or that parcel, " +
	"so keep the mappings enabled. If the batch was abandoned, or a redrive was killed, run sluice redrive"

func (u unfinished) judgeDebts() Finding {
	if u.debtsUnread != nil {
		return *u.debtsUnread
	}
	var stuck int
	var oldest time.Duration
	var tables []string
	for _, debt := range u.debts {
		age := time.Since(time.UnixMilli(debt.Number))
		if age <= stuckDebtAge {
			continue
		}
		stuck, oldest = stuck+1, max(oldest, age)
		for _, i := range debt.Unpaid() {
			tables = append(tables, debt.Sums[i].Update.Table)
		}
	}
	if stuck == 0 {
		return ok("no change to a counter has waited for over %.0f minutes", stuckDebtAge.Minutes())
	}
	remedy := howDebtsArePaid
	for _, table := range slices.Compact(slices.Sorted(slices.Values(tables))) {
		remedy += fmt.Sprintf(". Only if table %s is gone for good, give its changes up: sluice write-off --debts-to %[1]s", table)
	}
	owed := "changes to counters"
	if len(tables) == 0 {
		owed = "job counts and dead letters"
	}
	return warning("%s have waited for up to %s, in %s", owed, oldest.Round(time.Second), terminal.Some(stuck, "debt")).fix("%s", remedy)
}

func (e *examination) judgeParcels(ctx context.Context, u unfinished) Finding {
	if u.parcelsUnread != nil {
		return *u.parcelsUnread
	}
	old := 0
	for _, p := range u.parcels {
		if time.Since(p.OpenedAt) > lostParcelAge {
			old++
		}
	}
	if old == 0 {
		return ok("no parcel has waited for over %.0f minutes", lostParcelAge.Minutes())
	}
	found := fmt.Sprintf("%s unfinished after over %.0f minutes", terminal.Some(old, "parcel"), lostParcelAge.Minutes())
	url := e.ParkQueueURL
	switch {
	case url == "" && e.worker == nil:
		return unchecked("%s, and the parking queue is not known", found).fix("give --stack, or set %s", deployment.ParkQueue.Variable)
	case url == "":
		return warning("%s, and the worker has no parking queue to read them from", found).
			fix("give the worker its queue back; only if that is gone, give the parked documents up: sluice write-off --parcels --before TIME")
	}
	switch q, _ := e.readQueue(ctx, url); {
	case q.attributes == nil:
		return unchecked("%s, and the parking queue was not read", found)
	case writeoff.Depth(q.attributes) == 0:
		return warning("%s while the parking queue is empty, as after a purge", found).
			fix("give the parked documents up, which counts them as failed: sluice write-off --parcels")
	}
	return ok("%s, and the parking queue still has messages", found)
}

// judgeGoingBack says whether an earlier release may be deployed. Its verdict is ok either way, because a healthy worker
// opens debts and parcels all the time.
func (e *examination) judgeGoingBack(ctx context.Context, u unfinished) Finding {
	const steps = "disable the stream's mapping, wait until its last invocation has ended, and run doctor again"
	if u.debtsUnread != nil {
		return unchecked("the list of open debts was not read")
	}
	if len(u.debts) > 0 {
		return ok("not safe now, because an earlier release would not find %s. To go back, %s. If a debt is still open then: %s",
			terminal.Some(len(u.debts), "open debt"), steps, howDebtsArePaid)
	}
	if u.parcelsUnread != nil {
		return unchecked("the list of open parcels was not read")
	}
	if slices.ContainsFunc(u.parcels, func(p ledger.Parcel) bool { return p.Footprint != nil }) {
		return ok("not safe now, because an earlier release could not read %s. To go back, %s, with the parking queue's mapping enabled",
			terminal.Some(len(u.parcels), "open parcel"), steps)
	}
	found := e.judgeFormat1(ctx, u)
	if e.mapping == nil || !e.mapping.paused() {
		found.Detail += ". A running worker can change that at any moment, so first " + steps
	}
	return found
}

// judgeFormat1 is for a deployment with no open debt, and no parcel of a later format than 2.
func (e *examination) judgeFormat1(ctx context.Context, u unfinished) Finding {
	const format2 = "safe to go back to a release of format 2, as no debt is open"
	var letters queue
	if e.QueueURL != "" {
		letters, _ = e.readQueue(ctx, e.QueueURL) // The check of the dead-letter queue reports what is wrong with it.
	}
	var obstacles []string
	if len(u.parcels) > 0 {
		obstacles = append(obstacles, terminal.Some(len(u.parcels), "parcel")+" must be written")
	}
	messages := writeoff.Depth(letters.attributes)
	var newLettersUnread error
	if messages == 0 && letters.attributes != nil {
		messages, newLettersUnread = e.Queue().TooNewForDepth(ctx)
	}
	if messages > 0 {
		obstacles = append(obstacles, terminal.Some(messages, "dead letter")+" must be redriven or dropped")
	}
	switch {
	case len(obstacles) > 0:
		return ok("%s. To format 1 it is not safe now, because %s first", format2, strings.Join(obstacles, " and "))
	case letters.attributes == nil || newLettersUnread != nil:
		return unchecked("%s. For format 1, the dead-letter queue was not read", format2)
	}
	return ok("safe to go back to a release of format 1 or 2, as no debt or parcel is open and the dead-letter queue is empty")
}
