package cli

import (
	"context"
	"os"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/internal/deployment"
)

type reportCommand struct {
	Job    string `arg:"" help:"The job's id."`
	Format string `enum:"text,json,csv,html" default:"text" help:"One of text, json, csv and html."`
	periodFlags
	jsonFlag
	deploymentFlags
}

func (reportCommand) Help() string {
	return `Reads the status table, and leaves the queue alone. --since and --until choose which failures are listed.
The job's counts are always those of the whole job.

Example:

  sluice report orders-2026-12 --format html --stack sluice > report.html
  sluice report _unassigned --since 2h --stack sluice`
}

func (c reportCommand) Validate() error {
	_, err := c.period()
	return err
}

func (c reportCommand) Run(ctx context.Context) error {
	d, err := c.connect(ctx, deployment.StatusTable)
	if err != nil {
		return err
	}
	arrived, _ := c.period() // Validate has checked it.
	r, err := report.ReadWithin(ctx, d.Status(), c.Job, arrived)
	c.JSON = c.JSON || c.Format == "json"
	switch {
	case err != nil:
		return err
	case c.JSON || c.Format == "text":
		return show(c.jsonFlag, os.Stdout, r, r.Print)
	case c.Format == "csv":
		return writeFile("-", r.WriteCSV)
	default:
		return writeFile("-", r.WriteHTML)
	}
}
