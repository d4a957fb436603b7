package cli

import (
	"os"

	"github.com/sluice/sluice/cli/internal/scaffold"
	"github.com/sluice/sluice/cli/internal/terminal"
)

type initCommand struct {
	Dir string `arg:"" help:"A new or empty folder. Its name becomes the stack's."`
	Go  bool   `help:"Start from a Go transform and its test, in place of a pipeline file."`
	jsonFlag
}

func (initCommand) Help() string {
	return `The project has the SAM template, its settings, a worker and sample records.

Example:

  sluice init orders --go`
}

func (c initCommand) Run() error {
	files, err := scaffold.Project{Dir: c.Dir, Go: c.Go}.Write()
	if err != nil {
		return err
	}
	return show(c.jsonFlag, os.Stdout, map[string][]string{"files": files}, func(page *terminal.Page) {
		for _, file := range files {
			page.Line("  %s", file)
		}
		page.Line("Wrote %s to %s. README.md says how to try the project, and how to deploy it.",
			terminal.Some(len(files), "file"), terminal.Safe(c.Dir))
	})
}
