package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/sluice/sluice/cli/internal/top"
	"github.com/sluice/sluice/internal/deployment"
)

type topCommand struct {
	Once     bool          `help:"Print one reading and exit, as with --json or without a terminal."`
	Interval time.Duration `default:"2s" help:"The pause between readings."`
	jsonFlag
	deploymentFlags
}

func (topCommand) Help() string {
	return `Shows each shard's lag and speed, hot keys, outages, dead letters, abandoned batches and running jobs.
It changes nothing. A ? stands for a number that cannot be known now. docs/top.md says how late
each number can be.

A single reading exits with 1 if the stream, the status table or the dead-letter queue could not be read.

Example:

  sluice top --stack sluice`
}

func (c topCommand) Validate() error {
	if c.Interval < time.Second {
		return errors.New("--interval must be 1s or more, because top and the worker share each shard's five reads a second")
	}
	return nil
}

func (c topCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.Stream, deployment.Table, deployment.StatusTable, deployment.Queue)
	if err != nil {
		return err
	}
	monitor, err := top.NewMonitor(ctx, d)
	if err != nil {
		return err
	}
	if !c.Once && !c.JSON && term.IsTerminal(int(os.Stdout.Fd())) {
		return top.Show(ctx, monitor, c.Interval)
	}
	snapshot := monitor.Read(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := show(c.jsonFlag, os.Stdout, snapshot, snapshot.Print); err != nil || len(snapshot.Problems) == 0 {
		return err
	}
	return fmt.Errorf("not everything could be read: %s", snapshot.Problems[0])
}
