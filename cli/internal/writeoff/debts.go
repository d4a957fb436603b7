// Package writeoff gives up work that can never be finished: debts to a deleted table, and parcels whose messages are lost.
// Each kind is first found, which changes nothing, and then written off.
package writeoff

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
)

// Debts is what is owed to a table that is gone.
type Debts struct {
	DryRun bool   `json:"dryRun"`
	Table  string `json:"table"`
	// Denied says that the caller may not describe the table, so nothing has shown that it is gone.
	Denied    bool `json:"denied"`
	Debts     int  `json:"debts"`
	Documents int  `json:"documents"`

	found []*ledger.Debt
}

// FindDebts refuses a table that exists, because its debts can still be paid.
func FindDebts(ctx context.Context, d *deployment.Deployment, table string) (*Debts, error) {
	_, err := apply.Describe(ctx, d.DynamoDB, table, retry.ForAWS())
	switch {
	case err == nil:
		return nil, fmt.Errorf("nothing was written off: table %s still exists, so the worker can still update its counters; "+
			"if the worker's log says that access is denied, allow its role to write there", table)
	case !retry.IsMissing(err) && !retry.IsDenied(err):
		return nil, err
	}
	debts := &Debts{Table: table, Denied: retry.IsDenied(err)}
	open, err := d.Ledgers().OpenDebts(ctx)
	if err != nil {
		return nil, err
	}
	for _, debt := range open {
		if debt.OwedTo(table) > 0 {
			debts.found = append(debts.found, debt)
			debts.add(debt)
		}
	}
	return debts, nil
}

func (d *Debts) add(debt *ledger.Debt) {
	d.Debts++
	d.Documents += debt.OwedTo(d.Table)
}

// WriteOff gives the debts up. Afterwards, also after an error, the numbers are those of the debts that it has given up.
func (d *Debts) WriteOff(ctx context.Context, store ledger.Store) error {
	d.Debts, d.Documents = 0, 0
	for _, debt := range d.found {
		done, err := store.WriteOffDebt(ctx, debt, d.Table)
		if err != nil {
			return err
		}
		if done {
			d.add(debt)
		}
	}
	return nil
}

// Print writes the result for a terminal.
func (d *Debts) Print(page *terminal.Page) {
	if d.Debts == 0 {
		page.Line("No debt to table %s is left to write off.", d.Table)
		return
	}
	page.Line("%s %s to table %s, with the updates of %s.",
		verb(d.DryRun), terminal.Some(d.Debts, "debt"), d.Table, terminal.Some(d.Documents, "document"))
	page.Line("Those documents become dead letters, and count as failed, " +
		"when Lambda next invokes the worker for their shard or you redrive their batch.")
	page.Line("Later records that write to the table will block the shard again, so take it out of the pipeline or the transform.")
}

func verb(dryRun bool) string {
	if dryRun {
		return "A dry run: this would write off"
	}
	return "Wrote off"
}
