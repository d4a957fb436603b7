package sluice

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/library"
)

// Start runs the Lambda worker, and does not return. With a nil transform, the pipeline file says what to write.
//
// It reads the variables that Sluice's SAM template and Terraform module set: TABLE_NAME, STATUS_TABLE_NAME,
// DLQ_URL and PAYLOAD_BUCKET, and PARK_QUEUE_URL, EVENT_BUS_NAME and PIPELINE_FILE if they are set. If you give a transform,
// the pipeline file can have only these keys: job, each, format: raw, dedupe, retry, guard, park_after and rate.
//
// If the worker cannot start, it logs why and fails every invocation, so the records wait on the stream.
//
// It logs JSON and writes metrics to stdout, and tunes the garbage collector unless GOGC or GOMEMLIMIT is set.
// See [WithLogger], [WithAWSConfig] and [NewHandler] for more control.
func Start(transform Transform, options ...Option) {
	deployment.TuneMemory()
	handler, err := NewHandler(transform, options...)
	if err != nil {
		logOf(setupOf(transform, options)).Error("the worker cannot start", "error", err.Error())
		handler = broken{err}
	}
	lambda.Start(handler)
}

// NewHandler returns the handler that [Start] runs, for a program that wraps it, as tracing does:
//
//	handler, err := sluice.NewHandler(transform, sluice.WithAWSConfig(tracedConfig))
//	if err != nil {
//		log.Fatal(err)
//	}
//	lambda.Start(otellambda.WrapHandler(handler))
//
// A wrapper must pass on the context's deadline, the event and the response. The response tells Lambda which records
// to send again, so a wrapper that drops the response loses those records.
//
// NewHandler reads the same variables as Start, and makes no call to AWS. In Lambda it tunes the garbage collector too.
func NewHandler(transform Transform, options ...Option) (lambda.Handler, error) {
	if lambdacontext.FunctionName != "" {
		deployment.TuneMemory()
	}
	setup := setupOf(transform, options)
	log := logOf(setup)
	settings := deployment.FromEnvironment()
	if err := settings.Require(deployment.Table, deployment.StatusTable, deployment.Queue, deployment.Bucket); err != nil {
		return nil, err
	}
	if err := settings.ExportVariables(); err != nil {
		return nil, err
	}
	p, err := library.Load(settings.PipelineFile, library.Code(transform, options))
	if err != nil {
		return nil, err
	}
	config, err := awsConfigOf(setup)
	if err != nil {
		return nil, err
	}
	function, err := deployment.New(config, settings, p).Function(log)
	if err != nil {
		return nil, err
	}
	function.Consumer.Observe = func(summary consumer.Summary) {
		if err := summary.WriteMetrics(os.Stdout, lambdacontext.FunctionName); err != nil {
			log.Error("writing metrics", "error", err.Error())
		}
	}
	return function, nil
}

func logOf(setup library.Setup) *slog.Logger {
	if setup.Log != nil {
		return setup.Log
	}
	return slog.New(slog.NewJSONHandler(os.Stdout, nil))
}

func awsConfigOf(setup library.Setup) (aws.Config, error) {
	switch {
	case setup.AWS == nil:
		return deployment.LoadAWS(context.Background())
	case setup.AWS.Region == "":
		return aws.Config{}, errors.New("the configuration given to WithAWSConfig has no region")
	default:
		return deployment.Tune(*setup.AWS), nil
	}
}

// broken answers every invocation with the reason why the worker could not start. If the process exited
// instead, Lambda would report only Runtime.ExitError.
type broken struct{ cause error }

func (b broken) Invoke(context.Context, []byte) ([]byte, error) { return nil, b.cause }
