package sluicetest

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/middleware"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/redrive"
)

// Redrive tries the dead letters again, each at its original place in the order, as sluice redrive --force does. Those that
// fail again stay in the result, with their new cause. Redrive adds no faults, and waits for an outage for 15 seconds.
//
// A transform that is not nil replaces the worker's, as if you had deployed a fix. Later calls of Deliver use it too.
func (d *Deployment) Redrive(ctx context.Context, transform sluice.Transform) (Result, error) {
	if transform != nil {
		fixed := d.worker
		fixed.Transform = transform
		p, err := fixed.pipeline()
		if err != nil {
			return Result{}, err
		}
		d.worker, d.resources.Pipeline = fixed, p
	}
	worker, err := d.resources.Consumer(d.log)
	if err != nil {
		return Result{}, err
	}
	failedAgain := map[string]jobstatus.Failure{}
	pass := redrive.Redrive{Worker: worker, Force: true, Failing: func(f jobstatus.Failure) { failedAgain[f.ID] = f }}
	redriven, err := pass.Run(ctx)
	if err != nil {
		return Result{}, err
	}
	result, err := d.result(ctx)
	result.Warnings = append(result.Warnings, redriven.Warnings...)
	for i := range result.DeadLetters {
		letter := &result.DeadLetters[i]
		if again, failed := failedAgain[letter.ID]; failed {
			letter.Reason, letter.Error = again.Reason, again.Error
		}
	}
	return result, err
}

// withoutLongPolls saves each redrive a second. The embedded queue gives all that it has at once.
func withoutLongPolls(config aws.Config) *sqs.Client {
	shorten := middleware.InitializeMiddlewareFunc("ShortPoll", func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		if receive, ok := in.Parameters.(*sqs.ReceiveMessageInput); ok {
			receive.WaitTimeSeconds = 0
		}
		return next.HandleInitialize(ctx, in)
	})
	add := func(stack *middleware.Stack) error { return stack.Initialize.Add(shorten, middleware.Before) }
	return sqs.NewFromConfig(config, sqs.WithAPIOptions(add))
}
