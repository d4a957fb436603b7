package cli

import (
	"context"
	"os"
	"time"

	"github.com/sluice/sluice/cli/internal/audit"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/verify"
)

type verifyCommand struct {
	streamFlags
	Sample percentage    `placeholder:"N%" help:"Compare only this share of the items, chosen by a hash of their keys."`
	Ignore []string      `placeholder:"ATTRIBUTE" help:"Do not compare these attributes, such as those that your application writes."`
	Lag    time.Duration `default:"30s" placeholder:"D" help:"${lag_help}"`
	jsonFlag
	deploymentFlags
}

func (verifyCommand) Help() string {
	return `It compares each item that a record of the range writes to, and writes nothing. Without --since, the range is the
whole stream. It exits with 3 if an item is missing, differs or should be gone. Before Sluice is deployed, it needs
only --table, --stream and --pipeline.

Example:

  sluice verify --since 1h --stack sluice`
}

func (c verifyCommand) Run(ctx context.Context) error {
	period, err := c.period()
	if err != nil {
		return err
	}
	d, err := c.connect(ctx, deployment.Table, deployment.Stream, deployment.PipelineFile)
	if err != nil {
		return err
	}
	records, progress, err := c.openStream(ctx, d)
	if err != nil {
		return err
	}
	compared := progress.Counter("items compared")
	result, err := verify.Verify{
		Deployment: d, Stream: records, Period: period, Sample: float64(c.Sample), Ignore: c.Ignore, Lag: c.Lag,
		Compared: func() { compared(1) },
		Waiting: func(wait time.Duration) {
			progress.Note("lag", "Sluice's worker has not run here, so waiting "+wait.Round(time.Second).String()+" for your handler; see --lag.")
		},
	}.Run(ctx)
	progress.Close()
	defer result.Close()
	if err != nil {
		return err
	}
	warn(result.Warnings...)
	err = showWithList(c.jsonFlag, os.Stdout, result, "items", result.Findings.All(), audit.PrintVerified)
	if err == nil && result.Wrong() > 0 {
		return exitFailures
	}
	return err
}
