package sluice

import (
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/library"
)

// Option changes how a transform is run.
type Option struct{ apply func(*library.Setup) }

// WithConcurrency sets how many calls of the transform each shard may have running at once. A value below 1 gives the
// default, 16.
func WithConcurrency(calls int) Option {
	return Option{func(setup *library.Setup) { setup.Code.Concurrency = max(calls, 0) }}
}

// WithVersion gives your code a name, which its dead letters keep. Redriving them with code of another name then needs
// --force, so that nobody changes the items' shape by accident. Change the name whenever the same document would give
// different items. It has nothing to do with [Write.Version].
func WithVersion(version string) Option {
	return Option{func(setup *library.Setup) { setup.Code.Version = version }}
}

// WithAWSConfig gives the worker's AWS clients this configuration, in place of the one from the environment. The worker uses
// its middleware, credentials and HTTP client. Sluice retries by itself, so it turns the SDK's retries off in its copy.
//
// Only [Start] and [NewHandler] use it. The command uses the credentials of the person who runs it, and sluicetest never
// calls AWS.
func WithAWSConfig(config aws.Config) Option {
	return Option{func(setup *library.Setup) { setup.AWS = &config }}
}

// WithLogger sends the worker's log to this logger, in place of JSON on stdout. Metrics still go to stdout, where CloudWatch
// reads them. A nil logger gives the default.
//
// In sluicetest, the worker logs only if it has this option. The command has its own output, and ignores it.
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
