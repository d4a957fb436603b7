package cli

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/trial"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
)

type runCommand struct {
	inputFlags
	embeddedFlags
	Job       string            `default:"run" placeholder:"ID" help:"The job's id (default: run)."`
	Dump      string            `placeholder:"FILE" help:"Write the final table as JSON Lines in key order; - for stdout."`
	DumpTable map[string]string `mapsep:"none" placeholder:"TABLE=FILE" help:"Dump another table of the pipeline. It can be repeated."`
	Typed     bool              `help:"Dump DynamoDB's typed JSON, which keeps sets and binary, and which --items and format: dynamodb load."`
	Report    string            `placeholder:"FILE" help:"Write the failure report as an HTML page; - for stdout."`
	jsonFlag
}

func (runCommand) Help() string {
	return `Needs no AWS account, and keeps everything in memory. It exits with 0 even if some records become dead letters.

Example:

  sluice run orders.jsonl --key customer,order --wcu 100 --dump table.jsonl`
}

// dumps gives each table's file. The deployment's own table has the empty name.
func (c runCommand) dumps() map[string]string {
	dumps := map[string]string{}
	maps.Copy(dumps, c.DumpTable)
	if c.Dump != "" {
		dumps[""] = c.Dump
	}
	return dumps
}

func (c runCommand) outputs() []string {
	return slices.AppendSeq([]string{c.Report}, maps.Values(c.dumps()))
}

func (c runCommand) Validate() error {
	if c.Typed && len(c.dumps()) == 0 {
		return errors.New("--typed needs --dump")
	}
	outputs := c.outputs()
	for i, output := range outputs {
		switch {
		case output != "" && slices.Contains(outputs[:i], output):
			return errors.New("each dump and the report need different files")
		case sameFile(c.File, output):
			return errors.New("--dump or --report would overwrite the input")
		}
	}
	return nil
}

const shardsTakeTurns = "shards take turns in any order, so transactions that share an item across shards " +
	"can end differently in each run; --shards 1 keeps the file's order"

// dependsOnShardOrder reports whether a pipeline file has transactions. Go code may have some too, but its records all go to one shard.
func dependsOnShardOrder(p *pipeline.Pipeline) bool {
	traits := p.Traits()
	return traits.Transacts && !traits.Code
}

func (c runCommand) Run(ctx context.Context) error {
	setup, err := c.setup()
	if err != nil {
		return err
	}
	if c.Shards == nil && dependsOnShardOrder(setup.Pipeline) {
		setup.Shards = 1
	}
	setup.Items, _, err = c.readItems(ctx, c.File, setup.Keys)
	if err != nil {
		return err
	}
	file, err := c.openForTrial(ctx, setup.Pipeline)
	if err != nil {
		return err
	}
	progress := terminal.NewProgress(os.Stderr, "processed")
	survey := check.NewSurvey(setup.Pipeline, setup.Keys)
	result, err := setup.Run(ctx, c.Job, survey.Watch(file.Lines), trial.Progress{Settled: progress.Add, Waiting: func(outage retry.Outage) {
		progress.Note(outage.Dependency, outage.Error()+"; the wait ends after retry.hold at the latest")
	}})
	progress.Close()
	if err != nil {
		return err
	}
	result.Warnings = survey.Warnings()
	if setup.Shards > 1 && dependsOnShardOrder(setup.Pipeline) {
		result.Warnings = append(result.Warnings, shardsTakeTurns)
	}
	warn(result.Warnings...)
	result.Warnings = append(result.Warnings, file.Warnings...) // These were printed when the file was opened.
	for table, name := range c.dumps() {
		dumpErr := writeFile(name, func(out io.Writer) error { return c.dump(ctx, out, result, table) })
		err = errors.Join(err, dumpErr)
	}
	if c.Report != "" {
		reportErr := writeFile(c.Report, result.WriteHTML)
		err = errors.Join(err, reportErr)
	}
	summary := os.Stdout
	if slices.Contains(c.outputs(), "-") {
		summary = os.Stderr
	}
	showErr := show(c.jsonFlag, summary, result, result.Print)
	return errors.Join(err, showErr)
}

func (c runCommand) dump(ctx context.Context, out io.Writer, result trial.Result, table string) error {
	items, err := result.Table(ctx, table)
	if err != nil {
		return err
	}
	encode := item.JSON
	if c.Typed {
		encode = item.TypedJSON
	}
	for _, stored := range items {
		line, err := encode(stored)
		if err == nil {
			_, err = io.WriteString(out, terminal.SafeJSON(line)+"\n")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
