package deployed

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	. "github.com/sluice/sluice/internal/testbed"
)

const module = "github.com/sluice/sluice"

// workstation runs a user's commands in a temporary folder. Git can reach only local repositories, and Go may ask
// nobody else for Sluice's module.
type workstation struct {
	t    *testing.T
	home string
}

func (w workstation) path(name string) string { return filepath.Join(w.home, name) }

// sh runs a script that must succeed, and returns its output.
func (w workstation) sh(dir, script string) string {
	w.t.Helper()
	process := exec.CommandContext(w.t.Context(), "sh", "-ec", script)
	process.Dir = w.path(dir)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "MAKE") { // A git hook sets GIT_DIR.
			process.Env = append(process.Env, variable)
		}
	}
	process.Env = append(process.Env,
		"PATH="+w.path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"), "GOBIN="+w.path("bin"),
		"GOFLAGS=-buildvcs=auto", "GOWORK=off", "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	var out bytes.Buffer
	process.Stdout, process.Stderr = &out, &out
	if err := process.Run(); err != nil {
		w.t.Fatalf("in %s, %s: %v\n%.6000s", dir, script, err, &out)
	}
	return out.String()
}

func (w workstation) read(name string) string { return string(Must(os.ReadFile(w.path(name)))(w.t)) }

func (w workstation) pinnedVersion(project string) string {
	var pin struct{ Version string }
	Check(w.t, json.Unmarshal([]byte(w.read(project+"/third_party/sluice/pin.json")), &pin))
	return pin.Version
}

// samBuild does what sam build does, for a teammate who has only the project's repository. It returns the worker.
func (w workstation) samBuild(project string) string {
	w.t.Helper()
	w.sh(project, "git init -q; echo '*.zip' >> .gitignore; git add -A; git commit -qm change")
	w.sh("", "rm -rf scratch artifacts; git clone -q "+project+" scratch; rm -rf scratch/.git")
	Contains(w.t, w.sh("scratch", "sluice upgrade --dry-run"), "Nothing to change")
	w.sh("scratch", `make build-Worker ARTIFACTS_DIR="$PWD/../artifacts"`)
	worker := Must(elf.Open(w.path("artifacts/bootstrap")))(w.t)
	Equal(w.t, "the worker's architecture", worker.Machine, elf.EM_AARCH64)
	Check(w.t, worker.Close())
	for _, dependency := range Must(buildinfo.ReadFile(w.path("artifacts/bootstrap")))(w.t).Deps {
		if dependency.Path == module {
			Equal(w.t, "the version in the worker", dependency.Version, strings.TrimSuffix(w.pinnedVersion(project), "+dirty"))
		}
	}
	return w.read("artifacts/bootstrap")
}

// TestFromACloneToAWorker follows the README, with Sluice in a repository that no proxy knows.
func TestFromACloneToAWorker(t *testing.T) {
	t.Parallel()
	w := workstation{t, t.TempDir()}
	Check(t, os.CopyFS(w.path("server"), sluice.Source()))
	commit := w.sh("server", "git init -q; git add -A; git commit -qm first; git rev-parse --short=12 HEAD")
	w.sh("", `git clone -q "file://$PWD/server" sluice; go -C sluice install ./cmd/sluice`)

	// Neither a pull nor the loss of the clone changes what the installed command pins.
	// Go notes a tag in its module cache, so the tag is one that no release will have.
	const later = "the later commit is here"
	w.sh("server", `
		printf 'package sluice\n\nfunc init() { if len(later) == 0 { panic(later) } }\n\nvar later = "`+later+`"\n' > later.go
		printf '  Later:\n    Value: new\n' >> template.yaml
		git add -A; git commit -qm later; git tag v1.999.0`)
	w.sh("", "git -C sluice pull -q --tags; mv sluice away; sluice init orders; sluice init --go coded; mv away sluice")
	for _, project := range []string{"orders", "coded"} {
		Contains(t, w.pinnedVersion(project), "v0.0.0-", strings.TrimSpace(commit))
		worker := w.samBuild(project)
		Equal(t, project+" has the later commit", strings.Contains(worker, later), false)
		Equal(t, project+"'s worker carries Sluice's source", strings.Contains(worker, "// Package cli is the sluice command"), false)
	}
	w.sh("coded", "go test ./...; go build -o ../bin/coded ./cmd/sluice")
	Contains(t, w.sh("coded", "coded run sample.jsonl --dump -"), `"pk":"ORDER#1001"`)
	Contains(t, w.sh("coded", "coded upgrade"), "Nothing to change", strings.TrimSpace(commit))
	Contains(t, w.sh("", "coded completion bash"), "/bin/coded", " coded\n")

	// An upgrade is what brings the later commit.
	w.sh("", `go -C sluice install ./cmd/sluice; printf '  Mine:\n    Value: kept\n' >> orders/template.yaml`)
	Contains(t, w.sh("orders", "sluice upgrade"), "to v1.999.0.")
	Contains(t, w.read("orders/template.yaml"), "  Later:\n    Value: new\n", "  Mine:\n    Value: kept\n")
	Equal(t, "the upgraded worker has the later commit", strings.Contains(w.samBuild("orders"), later), true)
	Contains(t, w.read("artifacts/pipeline/pipeline.yaml"), "ORDER#")
	Contains(t, w.sh("orders", "! coded upgrade"), "this command is the older v0.0.0-")

	// Uncommitted changes are pinned too, with a warning. A file that is not source stays behind.
	w.sh("sluice", "echo '// uncommitted' >> later.go; echo secret > cli/customers.csv; go install ./cmd/sluice")
	Contains(t, w.sh("", "sluice init changed"), "uncommitted changes", "v1.999.0+dirty")
	w.sh("changed", "test ! -e third_party/sluice/cli/customers.csv")
	Contains(t, w.read("changed/third_party/sluice/later.go"), "// uncommitted")
	Contains(t, w.read("changed/go.mod"), module+" v1.999.0\n")

	// So is a source that is no checkout.
	w.sh("sluice", "rm -rf .git; go install -buildvcs=false ./cmd/sluice")
	Contains(t, w.sh("", "sluice init unpacked"), "a build with no version")
	Contains(t, w.sh("unpacked", "go list -deps ./... tool"), module+"/cmd/sluice\n", "example.com/unpacked/cmd/worker\n")
}
