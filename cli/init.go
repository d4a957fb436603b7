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
	return `The project has the SAM template, its settings, a worker and sample records. It also gets a copy of the source that this
command was built from, so anyone can build it without access to Sluice's repository. Only sluice upgrade changes that copy.

Example:

  sluice init orders --go`
}

func (c initCommand) Run() error {
	release, err := scaffold.Running()
	if err != nil {
		return err
	}
	files, err := scaffold.Project{Dir: c.Dir, Go: c.Go, Release: release}.Write()
	if err != nil {
		return err
	}
	result := struct {
		Files []string     `json:"files"`
		Pin   scaffold.Pin `json:"pin"`
	}{files, release.Pin()}
	warn(result.Pin.Warnings()...)
	return show(c.jsonFlag, os.Stdout, result, func(page *terminal.Page) {
		for _, file := range files {
			page.Line("  %s", file)
		}
		page.Line("Wrote %s to %s. README.md says how to try the project, and how to deploy it.",
			terminal.Some(len(files), "file"), terminal.Safe(c.Dir))
		page.Line("The project builds with the copy of Sluice in %s, which is %s. Commit that folder too.", scaffold.SourceDir, result.Pin)
	})
}
