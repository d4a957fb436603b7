package trial

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
)

// attemptsBeforeBucket is far below the template's, so that a redrive from the bucket can be tried in minutes.
const attemptsBeforeBucket = 20

// Serve keeps the embedded AWS and a worker for each shard running on loopback until ctx ends.
// ready gets the environment that reaches them. With s.Redeploy, it deploys pipelineFile again whenever that changes.
func (s Setup) Serve(ctx context.Context, port int, pipelineFile string, log *slog.Logger, ready func([]emulator.Variable) error) error {
	cloud, lambda := newCloud()
	if err := cloud.Listen(ctx, port); err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	s.Keys = s.Keys.Assume(s.Pipeline, s.Items)
	d, err := s.provision(ctx, cloud, "sluice")
	if err != nil {
		return err
	}
	d.PipelineFile = pipelineFile
	if err := deployAsTemplate(ctx, lambda, d); err != nil {
		return err
	}
	// The event bus is added after the function is described, because the status table's stream has no mapping here for doctor to find.
	if err := showEvents(ctx, cloud, d, log); err != nil {
		return err
	}
	deployed := s.newDeployer(d, log)
	if err := ready(cloud.Environment(d.Settings)); err != nil {
		return err
	}
	go deployed.watch(ctx)
	poller := emulator.Poller{
		Deployment: d, Lambda: lambda, Attempts: attemptsBeforeBucket, Parcels: deployed.newInstance().handleParcels,
		NewHandler: func() (emulator.Handler, error) { return deployed.newInstance().handle, nil },
		GiveUp: func(ctx context.Context, batch []record.Record) error {
			log.Error("gave up on a batch: it is in the on-failure bucket", "records", len(batch))
			return emulator.Abandon(ctx, d, batch)
		},
	}
	if err := poller.Run(ctx, nil); ctx.Err() == nil {
		return err
	}
	return nil
}

// showEvents gives the deployment a bus whose only target is the log.
func showEvents(ctx context.Context, cloud *emulator.Cloud, d *deployment.Deployment, log *slog.Logger) error {
	d.EventBus = "default"
	function, err := d.Function(log)
	if err != nil {
		return err
	}
	cloud.OnEvent(func(event front.Event) {
		log.Info("event", "bus", event.EventBusName, "source", event.Source, "detail-type", event.DetailType,
			"detail", json.RawMessage(event.Detail))
	})
	go cloud.StatusStream(d.StatusTable).Run(ctx, function)
	return nil
}
