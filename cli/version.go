package cli

import (
	"os"
	"runtime/debug"

	"github.com/sluice/sluice/cli/internal/terminal"
)

// version is set for a release.
var version string

func currentVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		return build.Main.Version
	}
	return version
}

type versionCommand struct{ jsonFlag }

func (versionCommand) Help() string { return "Example:\n\n  sluice version --json" }

func (c versionCommand) Run() error {
	current := currentVersion()
	return show(c.jsonFlag, os.Stdout, map[string]string{"version": current}, func(page *terminal.Page) { page.Line("sluice %s", current) })
}
