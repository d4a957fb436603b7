package deployed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

// TestNewProjectsBuild has the checkout stand in for the published module.
func TestNewProjectsBuild(t *testing.T) {
	t.Parallel()
	sluice, checkout := newCommand(t, nil), Must(filepath.Abs("../.."))(t)
	for flags, check := range map[string]string{"": "vet", "--go": "test"} {
		dir := filepath.Join(t.TempDir(), "orders")
		sluice.run(0, "", "init "+dir+" "+flags)
		goVersion := regexp.MustCompile(`(?m)^go .*$`).Find(Must(os.ReadFile("../../go.mod"))(t))
		Contains(t, string(Must(os.ReadFile(filepath.Join(dir, "go.mod")))(t)), string(goVersion))
		for _, arguments := range [][]string{
			{"mod", "edit", "-droprequire=github.com/sluice/sluice"},
			{"work", "init", ".", checkout},
			{check, "./..."},
		} {
			process := exec.CommandContext(t.Context(), "go", arguments...)
			process.Dir, process.Env = dir, append(os.Environ(), "GOFLAGS=")
			if out, err := process.CombinedOutput(); err != nil {
				t.Fatalf("init %s, then go %s: %v\n%s", flags, arguments, err, out)
			}
		}
	}
}
