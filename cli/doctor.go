package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/sluice/sluice/cli/internal/doctor"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
)

type doctorCommand struct {
	Probe       bool           `help:"Also send a test record through each shard. It is not JSON, and the stream's other readers get it too."`
	Timeout     *time.Duration `placeholder:"TIME" help:"How long to wait for the probe (default: 2m, or up to 10m for a new mapping)."`
	ScanTimeout time.Duration  `default:"20s" help:"How long the scan of the status table for open debts may take."`
	Strict      bool           `help:"Exit with 3 for a warning too, or for anything that was not checked."`
	jsonFlag
	deploymentFlags
}

func (doctorCommand) Help() string {
	return `It checks the mappings, the function and its zip, the role, the stream, the tables, the queues, the bucket,
the pipeline and the alarms. It needs only the table's name, and finds the rest from the function that
writes there. What it cannot read is "not checked". It exits with 3 if it finds a fault.

Without --probe it changes nothing, and the probe writes nothing to the tables that have your data.
The check "going back" says whether you can deploy an earlier release now.

Example:

  sluice doctor --probe --stack sluice`
}

func (c doctorCommand) Validate() error {
	if c.Timeout != nil && *c.Timeout <= 0 || c.ScanTimeout <= 0 {
		return errors.New("--timeout and --scan-timeout must be above zero")
	}
	return nil
}

func (c doctorCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.Table)
	if err != nil {
		return err
	}
	report := doctor.Examine(ctx, d, c.ScanTimeout)
	printed := 0
	if c.Probe && ctx.Err() == nil {
		// The probe can take minutes, and the findings so far may already say why.
		if !c.JSON {
			doctor.PrintFindings(&terminal.Page{Out: os.Stdout}, report.Findings)
			printed = len(report.Findings)
		}
		report.Probe(ctx, d, *cmp.Or(c.Timeout, new(time.Duration)), func(note string) { stderr().Line("%s", terminal.Safe(note)) })
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	printRest := func(page *terminal.Page) {
		doctor.PrintFindings(page, report.Findings[printed:])
		report.PrintCounts(page)
	}
	switch err := show(c.jsonFlag, os.Stdout, report, printRest); {
	case err != nil:
		return err
	case report.Count(doctor.NotChecked) == len(report.Findings):
		return errors.New("nothing could be checked")
	case report.Count(doctor.Fault) > 0, c.Strict && report.Count(doctor.OK) < len(report.Findings):
		return exitFailures
	}
	return nil
}
