package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/cli/internal/mend"
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/writer"
)

type redriveCommand struct {
	filterFlags
	From        string `placeholder:"FILE" help:"Redrive this edited file from sluice dlq export, in place of the queue; - for stdin."`
	DryRun      bool   `help:"Say what would happen. Writes nothing and calls no service."`
	Rate        uint32 `placeholder:"N" help:"Apply at most N documents a second."`
	Force       bool   `help:"${force_help}"`
	OnConflict  string `enum:",keep,overwrite" default:"" placeholder:"keep|overwrite" help:"${on_conflict_help}"`
	BeforeStart bool   `help:"${before_start_help}"`
	jsonFlag
	input.Options
	deploymentFlags
}

func (redriveCommand) Help() string {
	return `It is safe to kill, repeat or run twice at once. It exits with 3 if any chosen dead letter remains.

Example:

  sluice redrive --job orders-2026-12 --reason exhausted --rate 500 --stack sluice`
}

func (c redriveCommand) Run(ctx context.Context) error {
	needed := []deployment.Setting{deployment.Table, deployment.StatusTable, deployment.Queue, deployment.PipelineFile}
	if c.From == "" && c.filter().CoversBucket() {
		needed = append(needed, deployment.Bucket)
	}
	if c.BeforeStart {
		needed = append(needed, deployment.Stream)
	}
	d, err := c.connect(ctx, needed...)
	if err != nil {
		return err
	}
	var beforeStart *int
	shardsLeftOut := false
	if c.BeforeStart {
		found, err := c.saveBeforeStart(ctx, d)
		if err != nil {
			return err
		}
		beforeStart, shardsLeftOut = &found.Records, found.LeftOut
	}
	pass := redrive.Redrive{Filter: c.filter(), DryRun: c.DryRun, Force: c.Force, Rate: int(c.Rate)}
	pass.OnConflict = map[string]change.OnConflict{"keep": change.Keep, "overwrite": change.Overwrite}[c.OnConflict]
	pass.Waiting = sayWaiting
	// The warnings at the end name these items too, but a redrive that is killed does not get that far.
	pass.Doubting = func(doubt change.Doubt) { stderr().Line("Check %q in %s: %s.", doubt.Key, doubt.Table, doubt.Why) }
	pass.Worker, err = d.Consumer(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	if c.From != "" {
		pass.Mended, err = c.mended(ctx)
		if err != nil {
			return err
		}
	}
	progress := terminal.NewProgress(os.Stderr, "read")
	pass.Reading = progress.Add
	pass.Applying = func(done, total int) { progress.Set("tried", int64(done), int64(total)) }
	var causes report.Builder
	pass.Failing = causes.Add
	counts, err := pass.Run(ctx)
	result := redriveResult{counts, causes.Causes(), beforeStart}
	progress.Close()
	if errors.Is(err, redrive.ErrNeedsForce) || err != nil && result.Redriven+result.Batches.Redriven == 0 {
		return err
	}
	warn(result.Warnings...)
	if slices.ContainsFunc(result.Causes, isConflict) {
		warn("Sluice cannot tell whether some dead letters are newer than their stored items; choose with --on-conflict keep or overwrite, " +
			"and add --id to choose for one dead letter at a time. If some stored values are older and some newer, neither is right: " +
			"give either, and then run sluice replay --since, with a time before the failure")
	}
	showErr := show(c.jsonFlag, os.Stdout, result, result.print)
	err = cmp.Or(err, showErr)
	if err == nil && (result.Remains() || shardsLeftOut) && !c.DryRun {
		return exitFailures
	}
	return err
}

// isConflict reports whether --on-conflict would decide a cause's letters.
func isConflict(c report.Cause) bool {
	return strings.Contains(c.Cause, writer.ErrOvertaken.Error()) || strings.Contains(c.Cause, writer.ErrVersionUnknown.Error())
}

func (c redriveCommand) mended(ctx context.Context) (record.Lines, error) {
	file, err := openFile(ctx, c.From, c.Options, redrive.MaxExportedBytes)
	if err != nil {
		return nil, err
	}
	return mend.Letters(file)
}
