package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/sluice/sluice/cli/internal/doctor"
	"github.com/sluice/sluice/internal/deployment"
)

type doctorCommand struct {
	Probe       bool          `help:"${probe_help}"`
	Timeout     time.Duration `default:"2m" help:"How long the probe may take."`
	ScanTimeout time.Duration `default:"20s" help:"How long the scan of the status table for open debts may take."`
	Strict      bool          `help:"Exit with 3 for a warning too, or for anything that was not checked."`
	jsonFlag
	deploymentFlags
}

func (doctorCommand) Help() string {
	return `It needs only the table's name, and finds the rest from the function that writes there. Without --probe
it changes nothing. It exits with 3 if it finds a fault. Its check "going back" says whether an earlier
release can be deployed now.

Example:

  sluice doctor --probe --stack sluice`
}

func (c doctorCommand) Validate() error {
	if c.Timeout <= 0 || c.ScanTimeout <= 0 {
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
	if c.Probe {
		report.Probe(ctx, d, c.Timeout)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	switch err := show(c.jsonFlag, os.Stdout, report, report.Print); {
	case err != nil:
		return err
	case report.Count(doctor.NotChecked) == len(report.Findings):
		return errors.New("nothing could be checked")
	case report.Count(doctor.Fault) > 0, c.Strict && report.Count(doctor.OK) < len(report.Findings):
		return exitFailures
	}
	return nil
}
