// Package patterns tests the examples of docs/patterns.md that are pipeline files. They share a package, so that only one
// binary has to be linked. An example in Go has its tests beside it.
package patterns

import (
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/cli"
	. "github.com/sluice/sluice/examples/internal/exampletest"
	"github.com/sluice/sluice/sluicetest"
)

func TestMain(m *testing.M) { Main(m, func() { cli.Main(nil) }) }

func TestThePageShowsWhatTheExamplesAreAndDo(t *testing.T) {
	t.Parallel()
	for _, example := range Page(t) {
		t.Run(example.Folder, func(t *testing.T) {
			t.Parallel()
			example.CheckSnippet(t)
			if example.Source == "pipeline.yaml" {
				example.CheckCommand(t, "./cmd/sluice")
			}
		})
	}
}

func workerOf(folder, key string) sluicetest.Worker {
	return sluicetest.Worker{PipelineFile: filepath.Join("..", "..", folder, "pipeline.yaml"), Key: key}
}
