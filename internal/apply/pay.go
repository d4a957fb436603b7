package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Pay makes the sums of a ledger's debt, and notes in the debt which are paid and which refused. Unless the report has a
// Stop, the debt can then be discharged. origin says who is paying: a redrive may pay a shard's debt.
func (a *Applier) Pay(ctx context.Context, l *ledger.Ledger, debt *ledger.Debt, origin change.Origin) (doubts []change.Doubt, _ Report) {
	paying, stop := budget.Sums.Of(ctx)
	defer stop()
	if err := a.checkOwedTables(paying, debt); err != nil {
		return nil, Report{Stop: err}
	}
	unpaid := debt.Unpaid()
	sums := make([]change.Change, len(unpaid))
	for at, i := range unpaid {
		sums[at] = debt.Sums[i].Update
	}
	if l.OfShard() {
		// A shard's sums are stored without stamps, so use the position of the commit's last document.
		stamp := guard.At(*l.Mark(), "")
		for at := range sums {
			sums[at].Stamp = stamp
		}
	}
	payment := writer.Payment{Payer: debt.Payer, Number: debt.Number, Origin: origin, OfShard: l.OfShard(), Obsolete: a.obsoleteDebts()}
	results, tables := a.toTables(sums, func(t *table, sums []change.Change) ([]change.Result, writer.Report) {
		results, report := t.writer.AddSums(paying, t.Schema, sums, payment)
		report.Fault = offerWriteOff(report.Fault, t.Name)
		return results, report
	})
	report, progressed := reportOf(tables), false
	for at, i := range unpaid {
		switch result := results[at]; result.Outcome {
		case change.Written:
			debt.Paid[i], progressed = true, true
			if result.Doubt != "" {
				doubts = append(doubts, change.Doubt{Target: sums[at].Target(), Why: result.Doubt})
			}
		case change.Rejected:
			debt.Sums[i].Refusal, debt.Sums[i].Added = retry.Message(result.Err), errors.Is(result.Err, writer.ErrAdded)
		default:
			report.Stop = cmp.Or(report.Stop, result.Err, retry.ErrOutOfTime)
		}
	}
	if report.Stop != nil && progressed {
		noteErr := l.NotePaid(ctx, debt)
		report.Stop = cmp.Or(noteErr, report.Stop)
	}
	return doubts, report
}

// checkOwedTables reads the keys of the tables that a debt is owed to, and refuses the sums that can never be paid. A debt
// outlives the pipeline that made it. Its table may have been deleted together with its route, or created again with another key.
func (a *Applier) checkOwedTables(ctx context.Context, debt *ledger.Debt) error {
	for _, i := range debt.Unpaid() {
		sum := &debt.Sums[i]
		if sum.Refusal != "" {
			continue
		}
		name := sum.Update.Table
		switch owed, err := a.Tables.find(ctx, name); {
		case retry.IsMissing(err) && !a.Traits.Code && !a.Tables.declared(name):
			debt.WriteOff(name)
		case err != nil:
			return offerWriteOff(err, name)
		case !hasKeyOf(&sum.Update, owed.Schema):
			sum.Refusal = "the counter's update was refused, because table " + name + " now has another key"
		}
	}
	return nil
}

func hasKeyOf(sum *change.Change, schema item.Schema) bool {
	key, err := schema.ConformKey(maps.Clone(sum.Fields))
	return err == nil && key == sum.Key
}

// offerWriteOff adds a remedy to an error that may mean that a table is gone.
func offerWriteOff(err error, table string) error {
	if !unavailable(err) {
		return err
	}
	const remedy = "%s. If table %s is gone for good, run sluice write-off --debts-to %[2]s, " +
		"which turns the documents that wait to update it into dead letters"
	return retry.Fault(err, fmt.Sprintf(remedy, retry.Remedy(err), table))
}

// obsoleteDebts asks about each debt once, however many items have its number.
func (a *Applier) obsoleteDebts() func(context.Context, string, int64) bool {
	type question struct {
		payer  string
		number int64
	}
	var answers sync.Map
	return func(ctx context.Context, payer string, number int64) bool {
		answer, known := answers.Load(question{payer, number})
		if !known {
			answer = a.ledgers.DebtObsolete(ctx, payer, number)
			answers.Store(question{payer, number}, answer)
		}
		return answer.(bool)
	}
}
