// Package cli is the sluice command: it tries pipelines, sends jobs, and reads and repairs their failures.
package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
)

type commands struct {
	Init    initCommand    `cmd:"" help:"Write a project that is ready to deploy."`
	Run     runCommand     `cmd:"" help:"Run a file through the real worker on an embedded AWS."`
	Check   checkCommand   `cmd:"" help:"Show what a file, or the stream's records, would become, and write nothing."`
	Local   localCommand   `cmd:"" help:"Keep an embedded AWS and a worker running on loopback."`
	Send    sendCommand    `cmd:"" help:"Put a file on the stream as one job."`
	Status  statusCommand  `cmd:"" help:"List recent jobs, or show or follow one."`
	Top     topCommand     `cmd:"" help:"Watch shards, hot keys, outages and jobs, live."`
	Pause   pauseCommand   `cmd:"" help:"Stop the worker, and say how long the stream keeps its records."`
	Resume  resumeCommand  `cmd:"" help:"Start the worker again after a pause."`
	Report  reportCommand  `cmd:"" help:"Group a job's failures by cause."`
	Redrive redriveCommand `cmd:"" help:"Apply dead letters and abandoned batches at their original position."`
	DLQ     struct {
		Export exportCommand `cmd:"" help:"Write dead letters as JSON Lines or CSV, to be corrected."`
		Drop   dropCommand   `cmd:"" help:"Discard dead letters."`
	} `cmd:"" name:"dlq" help:"Export or discard dead letters."`
	Verify   verifyCommand   `cmd:"" help:"Compare the table with what the pipeline makes of the stream."`
	Replay   replayCommand   `cmd:"" help:"Undo a bad deploy: leave the table as if today's pipeline had run."`
	Explain  explainCommand  `cmd:"" help:"Tell one item's story."`
	WriteOff writeOffCommand `cmd:"" help:"Give up debts to a deleted table, or parcels that were purged."`
	Doctor   doctorCommand   `cmd:"" help:"Check a deployment, and name each fault with its remedy."`
	Version  versionCommand  `cmd:"" help:"Print the version."`

	Plan        planCommand      `cmd:"" name:"plan-records" hidden:""`
	ShowVersion kong.VersionFlag `name:"version" hidden:""`
}

const description = `Sluice moves records from Kinesis into DynamoDB. Start with: sluice run FILE

Exit codes: 0 done, 1 error, 2 wrong usage, 3 done but failures remain, 4 timed out, 130 interrupted.`

// exitCode is an error that has been reported already.
type exitCode int

const (
	exitError       exitCode = 1
	exitUsage       exitCode = 2
	exitFailures    exitCode = 3
	exitTimeout     exitCode = 4
	exitInterrupted exitCode = 130
	exitClosedPipe  exitCode = 141
)

func (exitCode) Error() string { return "see the exit code" }

// Main runs the command that the process's arguments name, and exits. Give it what the worker gives
// [sluice.Start]: then run, check, local and redrive call that transform. With a nil transform, the pipeline
// file says what to write.
//
// It ignores [sluice.WithAWSConfig] and [sluice.WithLogger]: the command reaches AWS as the person who runs it,
// and has its own output.
func Main(transform sluice.Transform, options ...sluice.Option) {
	os.Exit(int(run(os.Args[1:], userCode{library.Code(transform, options)})))
}

func run(arguments []string, given userCode) exitCode {
	parser := kong.Must(new(commands), kong.Name("sluice"), kong.Description(description), kong.Vars{"version": "sluice " + currentVersion()},
		longHelp, kong.Bind(given), kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}))
	if len(arguments) == 0 {
		arguments = []string{"--help"}
	}
	chosen, err := parser.Parse(arguments)
	if err != nil {
		stderr().Line("sluice: %v; see --help", err)
		return exitUsage
	}
	ctx, stop := interruptedBySignals()
	defer stop()
	err = runUntilInterrupted(ctx, func(ctx context.Context) error {
		chosen.BindTo(ctx, (*context.Context)(nil))
		return chosen.Run()
	})
	code, reported := errors.AsType[exitCode](err)
	switch {
	case err == nil || reported:
		return code
	case ctx.Err() != nil:
		stderr().Line("sluice: interrupted")
		return exitInterrupted
	case closedPipe(err):
		return exitClosedPipe
	}
	stderr().Line("sluice: %s", retry.Message(err))
	if remedy := remedyFor(err); remedy != "" {
		stderr().Line("To fix it, %s.", remedy)
	}
	return exitError
}

func remedyFor(err error) string {
	if missing, ok := errors.AsType[*deployment.MissingError](err); ok {
		var flags []string
		for _, setting := range missing.Settings {
			flags = append(flags, setting.Flag)
		}
		return "give --stack NAME, or the variables, or " + strings.Join(flags, " and ") + "; sluice local prints variables for a trial"
	}
	switch _, exhausted := errors.AsType[*retry.ExhaustedError](err); {
	case errors.Is(err, producer.ErrCutShort):
		return "give --resume to continue that send, or choose another --job"
	case errors.Is(err, jobstatus.ErrJobExists):
		return "choose another --job, or give --reuse to add to this one"
	case errors.Is(err, jobstatus.ErrNoJob):
		return "look for its id in sluice status; a job expires 30 days after its last change"
	case errors.Is(err, redrive.ErrNeedsForce):
		return "give the worker's --pipeline, or --force if this is meant; --dry-run shows what would happen"
	case exhausted:
		return "check the network, the region and AWS_ENDPOINT_URL, and run the command again"
	}
	return retry.Remedy(err)
}
