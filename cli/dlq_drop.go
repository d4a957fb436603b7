package cli

import (
	"context"
	"errors"
	"os"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/redrive"
)

type dropCommand struct {
	filterFlags
	All bool `help:"Choose every dead letter."`
	yesFlag
	jsonFlag
	deploymentFlags
}

func (dropCommand) Help() string {
	return `The chosen dead letters are deleted for good, and their jobs still count them as failed. It exits with 3 if some
could not be dropped yet.

Example:

  sluice dlq drop --job orders-2026-12 --cause 5d41402a --stack sluice`
}

func (c dropCommand) Validate() error {
	if c.Job+c.Reason+c.Cause == "" && len(c.ID) == 0 && c.filter().Arrived.IsZero() && !c.All {
		return errors.New("choose dead letters with --job, --reason, --cause, --id, --since or --until, or give --all")
	}
	return c.filterFlags.Validate()
}

func (c dropCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.Table, deployment.StatusTable, deployment.Queue)
	if err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr, "read")
	drop := redrive.Drop{Queue: queueToRead(d), Ledgers: d.Ledgers(), Filter: c.filter(), Progress: progress.Add}
	drop.Confirm = func(count int) error {
		progress.Close()
		return c.confirm(ctx, "Discard "+terminal.Some(count, "dead letter")+" for good?", "nothing was dropped")
	}
	result, err := drop.Run(ctx)
	progress.Close()
	if err != nil {
		return err
	}
	err = show(c.jsonFlag, os.Stdout, result, func(page *terminal.Page) { printDropped(page, result) })
	if err == nil && result.Unseen+result.NotCounted > 0 {
		return exitFailures
	}
	return err
}
