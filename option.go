package sluice

import (
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/library"
)

// Option changes how a transform is run.
type Option struct{ apply func(*library.Setup) }

// WithConcurrency sets the most calls of the transform at once for each shard. Below 1, it is the default: 16.
func WithConcurrency(calls int) Option {
	return Option{func(setup *library.Setup) { setup.Code.Concurrency = max(calls, 0) }}
}

// WithVersion names the transform's version, which its dead letters keep. A redrive under another version
// needs --force, so change it whenever a document's items would change.
func WithVersion(version string) Option {
	return Option{func(setup *library.Setup) { setup.Code.Version = version }}
}

// WithAWSConfig gives the worker's AWS clients a configuration, in place of the one that the environment gives. Its
// middleware, credentials and HTTP client are kept. Sluice retries by itself, so it turns the SDK's retries off in its copy.
//
// Only [Start] and [NewHandler] use it. The command reaches AWS as the person who runs it, and sluicetest never does.
func WithAWSConfig(config aws.Config) Option {
	return Option{func(setup *library.Setup) { setup.AWS = &config }}
}

// WithLogger takes the worker's log, in place of JSON on stdout. Metrics still go to stdout, where CloudWatch reads them.
// With nil, it is the default.
//
// sluicetest logs to it too, and otherwise nowhere. The command has its own output, and ignores it.
func WithLogger(log *slog.Logger) Option {
	return Option{func(setup *library.Setup) { setup.Log = log }}
}

func setupOf(transform Transform, options []Option) library.Setup {
	var setup library.Setup
	if transform != nil {
		setup.Code.Writes = transform.call
	}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&setup)
		}
	}
	return setup
}

func init() { library.Provide(setupOf) }
