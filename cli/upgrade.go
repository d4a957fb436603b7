package cli

import (
	"context"
	"os"
	"strings"

	"github.com/sluice/sluice/cli/internal/merge"
	"github.com/sluice/sluice/cli/internal/scaffold"
	"github.com/sluice/sluice/cli/internal/terminal"
)

type upgradeCommand struct {
	Dir        string `arg:"" default:"." help:"The project's folder (default: this one)."`
	DryRun     bool   `help:"Say what would change, and write nothing."`
	OnConflict string `enum:",keep,overwrite" default:"" placeholder:"keep|overwrite" help:"In conflicts, keep your text or take Sluice's."`
	Force      bool   `help:"Go on although this command is older than the project's Sluice, or third_party/sluice has edits, which are lost."`
	jsonFlag
}

func (upgradeCommand) Help() string {
	return `It brings the template, the Makefile, go.mod and the project's copy of Sluice to the version of this command. It keeps what you
have added or edited. If you and Sluice have changed the same entry, it shows both versions, writes nothing, and exits with 1.
It does not call AWS: deploy the project afterwards.

Example:

  sluice upgrade --dry-run
  sluice upgrade`
}

func (c upgradeCommand) Run(ctx context.Context) error {
	release, err := scaffold.Running()
	if err != nil {
		return err
	}
	winner := map[string]*merge.Winner{"keep": new(merge.User), "overwrite": new(merge.Sluice)}[c.OnConflict]
	outcome, err := scaffold.Upgrade{Dir: c.Dir, To: release, Winner: winner, Force: c.Force, DryRun: c.DryRun}.Run(ctx)
	if err != nil {
		return err
	}
	warn(outcome.Warnings...)
	stopped := len(outcome.Conflicts) > 0 && winner == nil
	err = show(c.jsonFlag, os.Stdout, outcome, func(page *terminal.Page) {
		for _, conflict := range outcome.Conflicts {
			printConflict(page, conflict)
		}
		if stopped {
			page.Line("Nothing was changed, because of %s. Edit each place to what you want it to be, and then run",
				terminal.Some(len(outcome.Conflicts), "conflict"))
			page.Line("sluice upgrade --on-conflict keep. To take Sluice's version of them all, give --on-conflict overwrite.")
		} else {
			c.printChanges(page, outcome)
		}
	})
	if err == nil && stopped {
		return exitError
	}
	return err
}

func printConflict(page *terminal.Page, conflict scaffold.Conflict) {
	place := conflict.File
	if conflict.Path != "" {
		place += ", at " + conflict.Path
	}
	page.Line("Conflict in %s", place)
	for _, side := range [][2]string{{"Sluice had", conflict.Original}, {"You have", conflict.Yours}, {"Sluice now has", conflict.New}} {
		if side[1] == "" {
			page.Line("  %s nothing there.", side[0])
			continue
		}
		page.Line("  %s:", side[0])
		for line := range strings.Lines(side[1]) {
			page.Line("    %s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
		}
	}
	page.Line("")
}

func (c upgradeCommand) printChanges(page *terminal.Page, outcome scaffold.Outcome) {
	if len(outcome.Changes) == 0 {
		page.Line("Nothing to change: the project already has this command's version of Sluice, %s.", outcome.To)
		page.Line("For a newer version, install the newer sluice command, and run that one here.")
		return
	}
	if len(outcome.Conflicts) > 0 {
		whose := map[string]string{"keep": "Your", "overwrite": "Sluice's"}[c.OnConflict]
		page.Line("%s version is used in %s.", whose, terminal.Some(len(outcome.Conflicts), "conflict"))
	}
	for _, name := range outcome.Changes {
		page.Line("  %s", name)
	}
	from := "an unpinned version of Sluice"
	if outcome.From != nil {
		from = outcome.From.String()
	}
	if c.DryRun {
		page.Line("An upgrade from %s to %s would change these. Nothing was written.", from, outcome.To)
		return
	}
	page.Line("Upgraded from %s to %s.", from, outcome.To)
	page.Line("Review and commit these changes. Your stack changes only when you deploy: sam build && sam deploy")
}
