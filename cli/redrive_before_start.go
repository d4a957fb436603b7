package cli

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/beforestart"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/stream"
)

// Validate is called by the parser.
func (c redriveCommand) Validate() error {
	switch filter := c.filter(); {
	case c.BeforeStart && filter.Arrived.Since.IsZero():
		return errors.New("--before-start needs --since, with the time from which the worker should have read the stream")
	case c.BeforeStart && (c.From != "" || c.Job != "" || !filter.CoversBucket()):
		return errors.New("--before-start chooses records by their time, so it does not go with --from, --job, --reason, --cause or --id")
	}
	return c.filterFlags.Validate()
}

// saveBeforeStart puts the records that the worker never got into the bucket, where the redrive finds them.
func (c redriveCommand) saveBeforeStart(ctx context.Context, d *deployment.Deployment) (beforestart.Result, error) {
	records, progress, err := streamFlags{ReadLimit: stream.DefaultShare}.openStream(ctx, d)
	if err != nil {
		return beforestart.Result{}, err
	}
	search := beforestart.Search{Deployment: d, Stream: records, Period: c.filter().Arrived, DryRun: c.DryRun, Waiting: sayWaiting}
	found, err := search.Run(ctx)
	progress.Close()
	warn(found.Warnings...)
	return found, err
}
