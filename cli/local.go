package cli

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/trial"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/pipeline"
)

type localCommand struct {
	embeddedFlags
	Port       uint16 `help:"The port on 127.0.0.1 (default: a free one)."`
	OutageFile string `placeholder:"FILE" help:"To practise an outage: while this file exists, every write to your tables fails."`
	jsonFlag
}

func (localCommand) Help() string {
	return `Prints the variables that point sluice and the AWS CLI at it, and runs until Ctrl-C. The worker's log
goes to stderr, with the event of each job that ends. Nothing is kept afterwards.

To deploy another pipeline, save it in the file that --pipeline names. The stream, the tables and the queues
keep their data. If the file is invalid or empty, the error is printed and the worker keeps the old one.

Example:

  sluice local --wcu 200 > local.env     # then, in another shell: . ./local.env`
}

func (c localCommand) Run(ctx context.Context) error {
	setup, err := c.setup()
	if err == nil && c.Pipeline != "" {
		c.Pipeline, err = filepath.Abs(c.Pipeline)
	}
	if err != nil {
		return err
	}
	setup.Items, _, err = c.readItems(ctx, "", setup.Keys)
	if err != nil {
		return err
	}
	setup.OutageFile = c.OutageFile
	setup.Redeploy = &trial.Redeploy{Load: c.loadPipeline, Report: c.reportDeploy}
	return setup.Serve(ctx, int(c.Port), c.Pipeline, slog.New(slog.NewJSONHandler(os.Stderr, nil)), c.announce)
}

func (c localCommand) loadPipeline() (*pipeline.Pipeline, error) {
	setup, err := c.setup()
	return setup.Pipeline, err
}

func (c localCommand) reportDeploy(running *pipeline.Pipeline, err error) {
	if err != nil {
		stderr().Line("Not deployed: %v", err)
		stderr().Line("The worker keeps the pipeline with the hash %s. Correct the file, and save it again.", running.Hash)
		return
	}
	stderr().Line("Deployed %s, with the hash %s.", c.Pipeline, running.Hash)
}

func (c localCommand) announce(variables []emulator.Variable) error {
	set := map[string]string{}
	var unset, exports []string
	for _, v := range variables {
		if v.Value == "" {
			unset = append(unset, v.Name)
		} else {
			set[v.Name], exports = v.Value, append(exports, "export "+v.Name+"="+terminal.Quote(v.Value))
		}
	}
	defer stderr().Line("Ready on %s. Ctrl-C stops it.", set["AWS_ENDPOINT_URL"])
	return show(c.jsonFlag, os.Stdout, set, func(page *terminal.Page) {
		page.Line("unset %s", strings.Join(unset, " "))
		for _, export := range exports {
			page.Line("%s", export)
		}
	})
}
