package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

// TestCompletionInRealShells has each shell load the script and complete a line, for a program whose path needs quoting.
func TestCompletionInRealShells(t *testing.T) {
	dir := filepath.Join(t.TempDir(), `it's a $folder`)
	Check(t, os.Mkdir(dir, 0o700))
	// The test's binary acts as the command when it has that name.
	Check(t, os.WriteFile(filepath.Join(dir, "sluice"), Must(os.ReadFile(Must(os.Executable())(t)))(t), 0o700))
	// Without a terminal, bash and zsh cannot be sent a Tab. So the test runs what the script has registered, as they would.
	const runRegistered = `complete() { registered=$4; }; eval "$("$PROGRAM" completion $SHELL_NAME | tail -1)"
		COMP_LINE=$LINE COMP_POINT=${#LINE}; export COMP_LINE COMP_POINT; eval "$registered"`
	for shell, script := range map[string]string{
		"bash": runRegistered,
		"zsh":  runRegistered,
		"fish": `$PROGRAM completion fish | source; complete --do-complete $LINE`,
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(".ci/run installs this shell")
			}
			for line, want := range map[string][]string{
				"sluice upg":                    {"upgrade"},
				"sluice dlq ":                   {"drop", "export"},
				"sluice upgrade --dry":          {"--dry-run"},
				"sluice upgrade --on-conflict ": {"keep", "overwrite"},
				"sluice plan-":                  nil,
			} {
				process := exec.CommandContext(t.Context(), shell, "-c", script)
				process.Dir = t.TempDir()
				process.Env = []string{
					"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "PROGRAM=" + filepath.Join(dir, "sluice"), "SHELL_NAME=" + shell, "LINE=" + line,
				}
				Equal(t, "completions of "+line, slices.Sorted(strings.FieldsSeq(string(Must(process.Output())(t)))), want)
			}
		})
	}
}
