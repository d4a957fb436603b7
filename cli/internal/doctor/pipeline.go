package doctor

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/service"
)

// edition is a pipeline as one side has it.
type edition struct {
	*pipeline.Pipeline
	text []byte
	// deployed is false for the user's copy.
	deployed bool
	// secrets and headerVariables are those that the service's headers name.
	secrets, headerVariables []string
}

func (p *edition) name() string {
	if p.deployed {
		return "the deployed pipeline"
	}
	return "your copy of the pipeline"
}

// checkPipeline sets e.pipeline.
func (e *examination) checkPipeline() {
	deployed, found := deployedPipeline(e.worker)
	e.add("deployed pipeline", found)
	local, err := load(e.PipelineFile)
	e.add("local pipeline", e.compare(local, err, deployed))
	e.pipeline = deployed
	if deployed == nil && e.PipelineFile != "" {
		e.pipeline = local
	}
}

func deployedPipeline(w *worker) (*edition, Finding) {
	if w == nil {
		return nil, noWorker
	}
	if err := exportPipelineVariables(w); err != nil {
		return nil, fault("the worker cannot start: %v", err).fix("correct that variable")
	}
	file := strings.TrimPrefix(w.variables[deployment.PipelineFile.Variable], "/var/task/")
	switch {
	case file == "":
		none, _ := load("") // Loading no file cannot fail.
		none.deployed = true
		return none, ok("the worker has no pipeline file")
	case w.isLocal():
		return nil, notOnLocal("zip to read it from")
	case !filepath.IsLocal(file):
		return nil, unchecked("%s lies outside the function's zip", file)
	case w.code == nil:
		return nil, unchecked("the function's zip was not read")
	}
	dir, err := os.MkdirTemp("", "sluice-doctor-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = os.CopyFS(dir, w.code)
	}
	if err != nil {
		return nil, unchecked("the function's zip could not be unpacked: %v", err)
	}
	deployed, err := loadAsWorker(filepath.Join(dir, file), w)
	if err != nil {
		problem := strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), "")
		return nil, fault("a worker of this version of Sluice cannot start with it: %s", problem).
			fix("correct the file or its variables, then build and deploy again")
	}
	return deployed, ok("%s loads, and has the hash %s", file, deployed.Hash)
}

func exportPipelineVariables(w *worker) error {
	return deployment.Settings{Variables: w.variables[deployment.Variables.Variable]}.ExportVariables()
}

// loadAsWorker gives the variables that the file names the function's values, so that one which only the user's shell has
// cannot hide a fault. They keep those values, so that the user's copy is compiled with the same.
func loadAsWorker(file string, w *worker) (*edition, error) {
	// Lambda sets these itself, and does not list them.
	isLambdas := func(variable string) bool { return strings.HasPrefix(variable, "AWS_") }
	for _, variable := range slices.DeleteFunc(references("env", string(readText(file))), isLambdas) {
		_ = os.Setenv(variable, w.variables[variable]) // A name that Setenv refuses stays unset, and Load reports that.
	}
	if err := exportPipelineVariables(w); err != nil {
		return nil, err
	}
	p, err := load(file)
	if err != nil {
		return nil, err
	}
	for _, variable := range p.headerVariables {
		if !isLambdas(variable) && strings.TrimSpace(os.Getenv(variable)) == "" {
			return nil, errors.New("a header of the service needs the variable " + variable + ", which the function does not have")
		}
	}
	p.deployed = true
	return p, nil
}

func load(file string) (*edition, error) {
	p, err := pipeline.Load(file)
	if err != nil {
		return nil, err
	}
	loaded := &edition{Pipeline: p, text: readText(file)}
	var parts struct {
		Service struct{ Headers map[string]string }
	}
	if err := yaml.Unmarshal(loaded.text, &parts); err != nil {
		return nil, err
	}
	headers := strings.Join(slices.Collect(maps.Values(parts.Service.Headers)), "\n")
	loaded.secrets, loaded.headerVariables = references("secret", headers), references("env", headers)
	return loaded, nil
}

// readText is a file as UTF-8 with plain line ends. It ignores errors, because pipeline.Load reports them.
func readText(file string) []byte {
	raw, _ := os.ReadFile(file) //nolint:gosec // The user names it.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

// references lists the names in text's ${kind:NAME}, each once.
func references(kind, text string) (names []string) {
	for _, reference := range service.HeaderReference.FindAllStringSubmatch(text, -1) {
		if reference[1] == kind {
			names = append(names, reference[2])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (e *examination) compare(local *edition, err error, deployed *edition) Finding {
	const give = "give --pipeline the file that the worker was built with"
	const giveOrDeploy = give + "; or, if your file is the one that you want, try it with sluice check and deploy it"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return unchecked("there is no %s here", e.PipelineFile).fix(give)
	case err != nil:
		return fault("%v", err).fix("correct the file")
	case deployed == nil:
		return unchecked("there is no deployed pipeline to compare it with")
	case e.PipelineFile == "" && len(deployed.text) > 0:
		return unchecked("this command was given no pipeline file").fix(give)
	case local.Hash != deployed.Hash:
		return fault("%s makes other items than the deployed pipeline, so send, check and redrive disagree with the worker", e.PipelineFile).
			fix(giveOrDeploy)
	case !bytes.Equal(local.text, deployed.text):
		return warning("%s makes the same items as the deployed pipeline, but its text differs", e.PipelineFile).fix(giveOrDeploy)
	}
	return ok("the same as the deployed one; Go code is not compared")
}
