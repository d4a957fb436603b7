package trial

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestAFileThatIsHalfSavedIsNotDeployed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "pipeline.yaml")
		save := func(text string) { Check(t, os.WriteFile(file, []byte(text), 0o600)) }
		var deployed []string
		setup := Setup{Redeploy: &Redeploy{
			Load: func() (*pipeline.Pipeline, error) { return pipeline.Load(file) },
			Report: func(running *pipeline.Pipeline, err error) {
				Check(t, err)
				deployed = append(deployed, running.Hash)
			},
		}}
		const first, second = "omit: [card]", "write: merge\nomit: [card]"
		save(first)
		settings := deployment.Settings{PipelineFile: file}
		deployer := setup.newDeployer(deployment.New(emulator.Untuned("http://127.0.0.1"), settings, Pipeline(t, first)), nil)

		save("write: merge\n")
		time.AfterFunc(stillFor/2, func() { save(second) })
		wanted := Pipeline(t, second).Hash
		Equal(t, "the pipeline of the next invocation", deployer.latest(t.Context()).Pipeline.Hash, wanted)
		deployer.latest(t.Context())
		Equal(t, "the deploys", deployed, []string{wanted})
	})
}
