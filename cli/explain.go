package cli

import (
	"context"
	"os"

	"github.com/sluice/sluice/cli/internal/audit"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/explain"
	"github.com/sluice/sluice/internal/item"
)

type explainCommand struct {
	Key     string `arg:"" help:"The item's partition key. A binary one is given in base64."`
	SortKey string `arg:"" optional:"" help:"Its sort key. Without one, all the items of the partition key are shown."`
	In      string `placeholder:"TABLE" help:"The item's table, if it is not the target table."`
	streamFlags
	jsonFlag
	deploymentFlags
}

func (explainCommand) Help() string {
	return `It shows the stored item, the record that last wrote it, and its dead letters and parked writes. With --since,
it also lists each document that touched the item, and what became of it. It writes nothing.

Example:

  sluice explain 'ORDER#123' --since 2h --stack sluice`
}

func (c explainCommand) Run(ctx context.Context) error {
	period, err := c.period()
	if err != nil {
		return err
	}
	d, err := c.connect(ctx, deployment.Table, deployment.StatusTable, deployment.Stream, deployment.PipelineFile)
	if err != nil {
		return err
	}
	records, progress, err := c.openStream(ctx, d)
	if err != nil {
		return err
	}
	key := item.Key{Partition: c.Key, Sort: c.SortKey}
	result, err := explain.Explain{Deployment: d, Stream: records, Table: c.In, Key: key, Period: period}.Run(ctx)
	progress.Close()
	defer result.Close()
	if err != nil {
		return err
	}
	warn(result.Warnings...)
	return showWithList(c.jsonFlag, os.Stdout, result, "documents", result.Events.All(), audit.PrintExplained)
}
