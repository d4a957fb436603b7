package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/writeoff"
	"github.com/sluice/sluice/internal/deployment"
)

type writeOffCommand struct {
	DebtsTo string   `placeholder:"TABLE" help:"Give up the counter updates that are owed to this deleted table."`
	Parcels bool     `help:"Give up the parked documents whose messages were purged from the parking queue."`
	Before  pastTime `placeholder:"TIME|DURATION" help:"${before_help}"`
	DryRun  bool     `help:"Say what would be given up, and change nothing."`
	yesFlag
	jsonFlag
	deploymentFlags
}

func (writeOffCommand) Help() string {
	return `Use it when the worker's log or sluice doctor tells you to. The documents that it gives up count as failed.
With --debts-to they become dead letters. With --parcels they are lost, so it prints where in the stream they were.

Example:

  sluice write-off --debts-to old-totals --stack sluice
  sluice write-off --parcels --before 2026-03-01T09:30:00Z --dry-run --stack sluice`
}

func (c writeOffCommand) Validate() error {
	switch {
	case c.Parcels == (c.DebtsTo != ""):
		return errors.New("give either --debts-to TABLE or --parcels")
	case !c.Parcels && !c.Before.at.IsZero():
		return errors.New("--before needs --parcels")
	}
	return nil
}

const nothingWrittenOff = "nothing was written off"

func (c writeOffCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.Table, deployment.StatusTable)
	if err != nil {
		return err
	}
	if c.Parcels {
		return c.writeOffParcels(ctx, d)
	}
	return c.writeOffDebts(ctx, d)
}

func (c writeOffCommand) writeOffDebts(ctx context.Context, d *deployment.Deployment) error {
	debts, err := writeoff.FindDebts(ctx, d, c.DebtsTo)
	if err != nil {
		return err
	}
	debts.DryRun = c.DryRun
	if debts.Denied && debts.Debts > 0 {
		warn("you have no permission to describe table " + c.DebtsTo + ", so this command cannot tell whether it is gone")
	}
	if debts.Debts > 0 && !c.DryRun {
		question := fmt.Sprintf("Give up the updates of %s to table %s?", terminal.Some(debts.Documents, "document"), c.DebtsTo)
		if err := c.confirm(ctx, question, nothingWrittenOff); err != nil {
			return err
		}
		err = debts.WriteOff(ctx, d.Ledgers())
	}
	if err != nil && debts.Debts == 0 {
		return err
	}
	showErr := show(c.jsonFlag, os.Stdout, debts, debts.Print)
	return cmp.Or(err, showErr)
}

func (c writeOffCommand) writeOffParcels(ctx context.Context, d *deployment.Deployment) error {
	parcels, err := writeoff.FindParcels(ctx, d, c.Before.at)
	if err != nil {
		return err
	}
	parcels.DryRun = c.DryRun
	if len(parcels.Lost) > 0 && !c.DryRun {
		question := fmt.Sprintf("Give up %s in %s for good?",
			terminal.Some(parcels.Documents, "parked document"), terminal.Some(len(parcels.Lost), "parcel"))
		if err := c.confirm(ctx, question, nothingWrittenOff); err != nil {
			return err
		}
		err = parcels.WriteOff(ctx, d.Ledgers())
	}
	// Parcels that were closed before an error are shown too, because a second run would not find them.
	if err != nil && len(parcels.Lost) == 0 {
		return err
	}
	showErr := show(c.jsonFlag, os.Stdout, parcels, parcels.Print)
	return cmp.Or(err, showErr)
}
