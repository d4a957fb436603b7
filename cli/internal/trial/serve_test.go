package trial

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/cli/internal/brake"
	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/doctor"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/producer"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestRecordsWaitWhileALocalDeploymentIsPaused(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	setup := Setup{Pipeline: Pipeline(t, ""), Keys: check.Keys{"": emulator.StringKeys}, Shards: 1}
	ready, ended := make(chan []emulator.Variable, 1), make(chan error, 1)
	go func() {
		defer close(ready)
		ended <- setup.Serve(ctx, 0, "", slog.New(slog.DiscardHandler), func(variables []emulator.Variable) error {
			ready <- variables
			return nil
		})
	}()
	variables := <-ready
	if variables == nil {
		t.Fatal(<-ended)
	}
	for _, v := range variables {
		t.Setenv(v.Name, v.Value)
	}
	d := deployment.New(deployment.Tune(emulator.Untuned(variables[0].Value)), deployment.FromEnvironment(), setup.Pipeline)
	report := doctor.Examine(ctx, d, time.Minute)
	Equal(t, "faults and warnings", report.Count(doctor.Fault)+report.Count(doctor.Warning), 0)

	local := brake.Brake{Deployment: d, Timeout: time.Minute}
	Equal(t, "paused", Must(local.Pause(ctx))(t).Done, true)
	sender := producer.Sender{
		Client: kinesis.NewFromConfig(d.AWS), Stream: d.Stream, Status: d.Status(), Transform: d.Pipeline, Schema: emulator.StringKeys, Job: "j",
		Rate: 10,
	}
	Must(sender.Send(ctx, Lines(Many(10, `{"pk":"%d","sk":"s"}`)...)))(t)
	again := Must(local.Pause(ctx))(t)
	Equal(t, "items", Must(emulator.Count(ctx, d, d.Table))(t), 0)
	Equal(t, "from the oldest record's arrival to its expiry", again.Expires.Sub(*again.OldestRecord), 24*time.Hour)

	Equal(t, "resumed", Must(local.Resume(ctx))(t).Done, true)
	Equal(t, "processed", Must(d.Status().Wait(ctx, "j", func(jobstatus.Status) {}))(t).Processed, 10)
	stop()
	Check(t, <-ended)
}
