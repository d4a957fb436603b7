package cli

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/emulator"
)

type localCommand struct {
	embeddedFlags
	Port uint16 `help:"The port on 127.0.0.1 (default: a free one)."`
	jsonFlag
}

func (localCommand) Help() string {
	return `Prints the variables that point sluice and the AWS CLI at it, and runs until Ctrl-C. The worker's log
goes to stderr, with the event of each job that ends. Nothing is kept afterwards.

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
	return setup.Serve(ctx, int(c.Port), c.Pipeline, slog.New(slog.NewJSONHandler(os.Stderr, nil)), c.announce)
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
