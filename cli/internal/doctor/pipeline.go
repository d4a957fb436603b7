package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/pipeline"
)

// edition is a pipeline as one side has it.
type edition struct {
	*pipeline.Pipeline
	text []byte
}

// checkPipeline compares the tables with the deployed pipeline or, if that cannot be read, with the local one.
func (e *examination) checkPipeline(ctx context.Context, w *worker) {
	deployed, found := e.deployedPipeline(ctx, w)
	e.add("deployed pipeline", found)
	local, err := load(e.PipelineFile, nil)
	e.add("local pipeline", e.compare(local, err, deployed))
	if deployed == nil && e.PipelineFile == "" {
		local = nil
	}
	p := cmp.Or(deployed, local)
	if p == nil {
		e.add("table key", unchecked("there is no pipeline to compare it with"))
		e.add("table TTL", unchecked("there is no pipeline to compare it with"))
		return
	}
	for _, named := range append([]string{""}, p.Traits().Tables...) {
		table := cmp.Or(named, e.Table)
		e.add("table key", e.judgeKey(ctx, p.Pipeline, named))
		if attributes := p.ExpiryAttributes(named); len(attributes) > 0 {
			e.add("table TTL", e.judgeExpiry(ctx, table, attributes...))
		}
	}
}

func (e *examination) deployedPipeline(ctx context.Context, w *worker) (*edition, Finding) {
	if w == nil {
		return nil, unchecked("the mapping was not found")
	}
	if err := (deployment.Settings{Variables: w.variables[deployment.Variables.Variable]}).ExportVariables(); err != nil {
		return nil, fault("the worker cannot start: %v", err).mend("correct that variable")
	}
	file := strings.TrimPrefix(w.variables[deployment.PipelineFile.Variable], "/var/task/")
	if file == "" {
		none, _ := load("", nil) // Loading no file cannot fail.
		return none, ok("the worker has no pipeline file")
	}
	if !filepath.IsLocal(file) {
		return nil, unchecked("%s lies outside the function's zip", file)
	}
	dir, err := os.MkdirTemp("", "sluice-doctor-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = e.unpackCode(ctx, w, dir)
	}
	if err != nil {
		return nil, unchecked("the function's code was not read: %v", err)
	}
	deployed, err := load(filepath.Join(dir, file), w.variables)
	if err != nil {
		problem := strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), "")
		return nil, fault("this version of Sluice cannot load it: %s", problem).
			mend("correct the file or its variables, then build and deploy again")
	}
	return deployed, ok("%s, with the hash %s", file, deployed.Hash)
}

var variableReference = regexp.MustCompile(`\$\{env:([^}]+)\}`)

// load compiles a pipeline, after it has exported those of a function's variables that the file names.
func load(file string, variables map[string]string) (*edition, error) {
	text, _ := os.ReadFile(file) //nolint:gosec // The user names it, and Load reports the error.
	for _, reference := range variableReference.FindAllSubmatch(text, -1) {
		if value, has := variables[string(reference[1])]; has {
			_ = os.Setenv(string(reference[1]), value) // Setenv accepts any name and value that Lambda has accepted.
		}
	}
	p, err := pipeline.Load(file)
	if err != nil {
		return nil, err
	}
	return &edition{p, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))}, nil
}

func (e *examination) compare(local *edition, err error, deployed *edition) Finding {
	const give = "give --pipeline your copy of the worker's"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return unchecked("there is no %s here", e.PipelineFile).mend(give)
	case err != nil:
		return fault("%v", err).mend("correct the file")
	case deployed == nil:
		return unchecked("the deployed pipeline was not read")
	case e.PipelineFile == "" && len(deployed.text) > 0:
		return unchecked("none is named").mend(give)
	case local.Hash != deployed.Hash:
		return fault("%s makes other items than the deployed pipeline, so send, check and redrive disagree with the worker", e.PipelineFile).
			mend("deploy it, or %s", give)
	case !bytes.Equal(local.text, deployed.text):
		return warning("%s makes the same items as the deployed pipeline, but its text differs", e.PipelineFile).mend("deploy it, or %s", give)
	}
	return ok("the same as the deployed one; Go code is not compared")
}

func (e *examination) judgeKey(ctx context.Context, p *pipeline.Pipeline, named string) Finding {
	table := cmp.Or(named, e.Table)
	schema, err := e.schemaOf(ctx, table)
	if err != nil {
		return unread("table "+table, "dynamodb:DescribeTable", err)
	}
	const sample = "sluice check FILE tries a sample"
	switch fit := p.Fit(named, schema); {
	case fit.Impossible != nil:
		return fault("table %s has the key %s, and %v", table, describeKey(schema), fit.Impossible).mend("correct the pipeline; %s", sample)
	case len(fit.Unused) > 0 && len(fit.FromDocuments) > 0:
		return warning("table %s has the key %s, but the pipeline sets %s and leaves %s to the documents",
			table, describeKey(schema), strings.Join(fit.Unused, " and "), strings.Join(fit.FromDocuments, " and ")).
			mend("set the table's own key; %s", sample)
	case len(fit.FromDocuments) > 0:
		return ok("table %s has the key %s; %s must come from the documents",
			table, describeKey(schema), strings.Join(fit.FromDocuments, " and "))
	}
	return ok("the pipeline fits the key %s of table %s", describeKey(schema), table)
}
