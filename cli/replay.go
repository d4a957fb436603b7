package cli

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/term"

	"github.com/sluice/sluice/cli/internal/audit"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/replay"
)

type replayCommand struct {
	Was         string  `placeholder:"OLD" help:"${was_help}"`
	WasPipeline *string `placeholder:"FILE" help:"The pipeline file that an earlier build ran with (default: today's)."`
	streamFlags
	Shard     []string `placeholder:"ID" help:"Only the records of these shards, to split a replay over several machines."`
	DryRun    bool     `help:"Say what would change, and write nothing."`
	AssumeNew bool     `help:"${assume_new_help}"`
	Rate      uint32   `placeholder:"N" help:"Use at most N write units a second in each table (default: the pipeline's rate for each shard)."`
	yesFlag
	jsonFlag
	deploymentFlags
}

func (replayCommand) Help() string {
	return `Deploy the right pipeline first. Without --was, it repeats the puts, merges and deletes of the range.
It is safe to kill, repeat, run twice at once, or run beside the worker. If some items may still be wrong, it lists
them and exits with 3.

Example:

  git show HEAD~1:pipeline/pipeline.yaml > pipeline/old.yaml
  sluice replay --was pipeline/old.yaml --dry-run --stack sluice`
}

func (c replayCommand) Run(ctx context.Context) error {
	period, err := c.period()
	if err != nil {
		return err
	}
	d, err := c.connect(ctx, deployment.Table, deployment.StatusTable, deployment.Stream, deployment.Bucket, deployment.PipelineFile)
	if err != nil {
		return err
	}
	old, closeOld, err := c.openOld(ctx, d.PipelineFile)
	if err != nil {
		return fmt.Errorf("--was: %w", err)
	}
	defer closeOld()
	records, progress, err := c.openStream(ctx, d)
	if err != nil {
		return err
	}
	counters := map[bool]func(int){false: progress.Counter("items compared"), true: progress.Counter("items gone through")}
	run := replay.Replay{
		Deployment: d, Stream: records, Old: old, Period: period, Shards: c.Shard, AssumeNew: c.AssumeNew,
		DryRun: c.DryRun, Rate: float64(c.Rate), Visited: func(mending bool) { counters[mending](1) },
	}
	if !c.Yes && term.IsTerminal(int(os.Stdin.Fd())) {
		run.Confirm = func(preview *replay.Result) error {
			progress.Clear()
			return c.confirmReplay(ctx, preview)
		}
	}
	result, err := run.Run(ctx)
	progress.Close()
	defer result.Close()
	if err != nil && (result.DryRun || result.Mended() == 0) {
		return err
	}
	if err != nil {
		stderr().Line("The replay has fixed %d items so far. Run it again to finish.", result.Mended())
		return err
	}
	warn(result.Warnings...)
	err = showWithList(c.jsonFlag, os.Stdout, result, "left", result.Left.All(), audit.PrintReplayed)
	if err == nil && !result.IsExact() && !c.DryRun {
		return exitFailures
	}
	return err
}

func (c replayCommand) confirmReplay(ctx context.Context, preview *replay.Result) error {
	if preview.Mended() == 0 {
		return nil
	}
	warn(preview.Warnings...)
	if err := showWithList(jsonFlag{}, os.Stderr, preview, "", preview.Left.All(), audit.PrintReplayed); err != nil {
		return err
	}
	return c.confirm(ctx, "Make these changes?", "nothing was changed")
}

// openOld returns nil without --was.
func (c replayCommand) openOld(ctx context.Context, todaysFile string) (_ history.Pipeline, release func(), _ error) {
	_, notAProgram := buildinfo.ReadFile(c.Was)
	switch {
	case notAProgram == nil:
		program, err := filepath.Abs(c.Was) // A bare name would be looked for on the PATH.
		if err != nil {
			return nil, nil, err
		}
		build, err := history.StartBuild(ctx, program, *cmp.Or(c.WasPipeline, &todaysFile))
		return build, func() { build.Close() }, err
	case c.WasPipeline != nil:
		return nil, nil, errors.New("--was-pipeline goes only with an earlier build of your command")
	case c.Was == "":
		return nil, func() {}, nil
	}
	old, err := pipeline.Load(c.Was)
	if err == nil && c.code != nil && !old.ShapesWrites() { // Only the file beside the code has changed.
		old, err = old.WithCode(*c.code)
	}
	if err != nil {
		return nil, nil, err
	}
	return history.NewLocal(old), func() {}, nil
}

// planCommand is how a later build's replay asks this one what it makes of records.
type planCommand struct {
	userCode
	Pipeline string
}

func (c planCommand) Run(ctx context.Context) error {
	if c.code == nil {
		return errors.New("this build has no Go transform; give --was the old pipeline file")
	}
	p, err := c.load(c.Pipeline)
	if err != nil {
		return err
	}
	answers := os.Stdout
	os.Stdout = os.Stderr // What the transform prints must not break into an answer.
	return history.Serve(ctx, history.NewLocal(p), os.Stdin, answers)
}
