package trial

import (
	"context"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
)

// newCloud returns an embedded AWS whose Lambda can describe the worker and pause its mappings.
func newCloud() (*emulator.Cloud, *emulator.Lambda) {
	lambda := &emulator.Lambda{Others: emulator.Embedded(), Runtime: emulator.InProcess}
	return emulator.New(lambda), lambda
}

// deployAsTemplate makes the deployment look to doctor, top and pause as the template's does.
func deployAsTemplate(ctx context.Context, lambda *emulator.Lambda, d *deployment.Deployment) error {
	if err := emulator.RetainAsTemplate(ctx, d); err != nil {
		return err
	}
	lambda.Deploy("sluice-worker", d.Settings, attemptsBeforeBucket)
	return nil
}
