// Package cli is the sluice command: it writes projects, tries pipelines, sends jobs, and reads and repairs their failures.
package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
)

type commands struct {
	Init    initCommand    `cmd:"" help:"Write a new project that is ready to deploy."`
	Upgrade upgradeCommand `cmd:"" help:"Bring a project to this version of Sluice, and keep your edits."`
	Run     runCommand     `cmd:"" help:"Try a file's records with the real worker, on an emulated AWS."`
	Check   checkCommand   `cmd:"" help:"Show what a file, or the stream's records, would become, and write nothing."`
	Local   localCommand   `cmd:"" help:"Run a worker and an emulated AWS on this machine, to try the other commands."`
	Send    sendCommand    `cmd:"" help:"Put a file's records on the stream, as one job."`
	Status  statusCommand  `cmd:"" help:"List recent jobs, or show the progress of one."`
	Top     topCommand     `cmd:"" help:"Watch shards, hot keys, outages and jobs, live."`
	Pause   pauseCommand   `cmd:"" help:"Stop the worker, and say how long the stream keeps its records."`
	Resume  resumeCommand  `cmd:"" help:"Start the worker again after a pause."`
	Report  reportCommand  `cmd:"" help:"Group a job's failures by cause."`
	Redrive redriveCommand `cmd:"" help:"Try dead letters and abandoned batches again, in the stream's order."`
	DLQ     struct {
		Export exportCommand `cmd:"" help:"Save dead letters as JSON Lines or CSV, so that you can correct them."`
		Drop   dropCommand   `cmd:"" help:"Delete dead letters without writing their documents."`
	} `cmd:"" name:"dlq" help:"Export or delete dead letters."`
	Verify     verifyCommand     `cmd:"" help:"Check that the table contains what the stream's records should have written."`
	Replay     replayCommand     `cmd:"" help:"Undo a bad deploy: give the items what today's pipeline would have written."`
	Explain    explainCommand    `cmd:"" help:"Show which records wrote one item, and what each of them did."`
	WriteOff   writeOffCommand   `cmd:"" help:"Stop waiting for writes to a deleted table, or from a purged parking queue."`
	Doctor     doctorCommand     `cmd:"" help:"Check a deployment, and say how to fix each fault."`
	Completion completionCommand `cmd:"" help:"Print the script that makes the Tab key work in bash, zsh or fish."`
	Version    versionCommand    `cmd:"" help:"Print the version."`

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
	kongplete.Complete(parser) // If a shell is asking how to complete a line, this answers and exits.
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
		return "give --stack NAME, or " + strings.Join(flags, " and ") + ", or set those environment variables. " +
			"To try the command without AWS, start sluice local, and set the variables that it prints"
	}
	switch _, exhausted := errors.AsType[*retry.ExhaustedError](err); {
	case errors.Is(err, producer.ErrCutShort):
		return "give --resume to send the rest of that job, or choose another --job"
	case errors.Is(err, jobstatus.ErrJobExists):
		return "choose another --job, or give --reuse to add these documents to the existing job"
	case errors.Is(err, jobstatus.ErrNoJob):
		return "look for the job's id in sluice status. Sluice forgets a job 30 days after its last change"
	case errors.Is(err, redrive.ErrNeedsForce):
		return "give the worker's --pipeline file, or give --force to redrive anyway. --dry-run shows what would be written"
	case exhausted:
		return "check the network, the region and AWS_ENDPOINT_URL, and run the command again"
	}
	return retry.Remedy(err)
}
