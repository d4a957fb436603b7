package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return `The Tab key then completes commands, flags, their choices and file names. A project's own build of the command
completes under the name of its file. Put one of these lines into your shell's startup file.

Example:

  eval "$(sluice completion bash)"    # ~/.bashrc
  eval "$(sluice completion zsh)"     # ~/.zshrc, after compinit
  sluice completion fish | source     # ~/.config/fish/config.fish`
}

// go run and go tool start a program from a temporary folder, or from Go's build cache.
var builtByGoRun = regexp.MustCompile(`[/\\](go-build\d+[/\\]b\d+[/\\]exe|[0-9a-f]{64}-d)[/\\]`)

// Run prints a script that has the shell ask this program, which answers in kongplete.Complete. The library's own scripts
// are not used: they guess the shell, do not quote the program's path, and offer no file names.
func (c completionCommand) Run() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if builtByGoRun.MatchString(program) {
		return errors.New("completion needs a program that stays in one place: build it with go build or go install, and run that")
	}
	_, err = fmt.Print(completionScript(c.Shell, filepath.Base(os.Args[0]), program))
	return err
}

func completionScript(shell, name, program string) string {
	if shell == "fish" {
		quote := func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'" }
		ask := `(COMP_LINE=(commandline -cp | string collect) ` + quote(program) + `)`
		return fmt.Sprintf("complete -c %s -a %s\n", quote(name), quote(ask))
	}
	// The shell reads the argument of -C as a command line, so the path is quoted twice.
	script := fmt.Sprintf("complete -o default -C %s %s\n", terminal.Quote(terminal.Quote(program)), terminal.Quote(name))
	if shell == "zsh" {
		return "autoload -U +X bashcompinit && bashcompinit\n" + script
	}
	return script
}
