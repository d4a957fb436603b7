package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluice/sluice/cli/internal/check"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
)

const (
	lookEvery = 250 * time.Millisecond
	// stillFor is how long a changed file must stay the same before it is deployed, so that half of a save is not deployed.
	stillFor = 200 * time.Millisecond
)

// An empty file is a valid pipeline, which stores every record as it is. But a file is also empty for as long as the
// command in "generate > pipeline.yaml" runs, and stays so if that command fails.
var errEmptyFile = errors.New("the pipeline file is empty; to store each record as it is, save {} in it")

// Redeploy lets a running deployment take a changed pipeline file, as a deploy does on AWS.
type Redeploy struct {
	// Load reads the file as it is now.
	Load func() (*pipeline.Pipeline, error)
	// Report is told of each change, with the pipeline that now runs. After an error, that is still the old one.
	Report func(running *pipeline.Pipeline, err error)
}

// fileState tells one save of a file from the next. Only the pipeline file is watched, so it includes the file's time:
// after a change to the pipeline's JSON Schema, the user can then deploy with touch.
type fileState struct {
	text     string
	modified int64
}

// stateOf is the zero state for a file that cannot be read, which Load then explains. It is also zero for a pipe, as in
// --pipeline <(...): a pipe can be read only once, so it never changes.
func stateOf(file string) fileState {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return fileState{}
	}
	text, err := os.ReadFile(file) //nolint:gosec // The user names the file.
	if err != nil {
		return fileState{}
	}
	return fileState{string(text), info.ModTime().UnixNano()}
}

// deployer knows which pipeline is deployed. It is safe for concurrent use.
type deployer struct {
	redeploy *Redeploy
	tables   check.Keys
	log      *slog.Logger

	mu      sync.Mutex // guards the rest
	seen    fileState
	current *deployment.Deployment
}

func (s Setup) newDeployer(d *deployment.Deployment, log *slog.Logger) *deployer {
	return &deployer{redeploy: s.Redeploy, tables: s.Keys, log: log, seen: stateOf(d.PipelineFile), current: d}
}

// watch deploys each change until ctx ends, so that the user hears of a mistake even while no record comes.
func (d *deployer) watch(ctx context.Context) {
	for retry.Sleep(ctx, lookEvery) == nil {
		d.latest(ctx)
	}
}

// latest first deploys the file if it has changed. So a record that is sent after a save never meets the old pipeline.
func (d *deployer) latest(ctx context.Context) *deployment.Deployment {
	d.mu.Lock()
	defer d.mu.Unlock()
	for file := d.current.PipelineFile; d.redeploy != nil; {
		state := stateOf(file)
		if state == d.seen {
			break
		}
		next, err := d.build(state)
		if retry.Sleep(ctx, stillFor) != nil {
			break
		}
		if stateOf(file) != state {
			continue
		}
		d.seen = state
		if err == nil {
			d.current = next
		}
		d.redeploy.Report(d.current.Pipeline, err)
	}
	return d.current
}

// build returns the deployment with the file's pipeline, unless a worker could not run that.
func (d *deployer) build(file fileState) (*deployment.Deployment, error) {
	p, err := d.redeploy.Load()
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(file.text) == "" {
		return nil, errEmptyFile
	}
	for _, table := range p.Traits().Tables {
		if _, exists := d.tables[table]; !exists {
			return nil, fmt.Errorf("the pipeline writes to table %s, and sluice local creates tables only when it starts; "+
				"start it again, which discards its data, or next time give --table-key %[1]s=KEY", table)
		}
	}
	next := *d.current
	next.Pipeline = p
	_, err = next.Consumer(d.log)
	return &next, err
}

// instance is one warm instance of the function. As on Lambda, a deploy replaces it, and an invocation that has begun
// ends under the old pipeline.
type instance struct {
	deployer *deployer

	mu      sync.Mutex // guards the rest
	started *deployment.Deployment
	worker  *consumer.Consumer
}

func (d *deployer) newInstance() *instance { return &instance{deployer: d} }

func (i *instance) latestWorker(ctx context.Context) (*consumer.Consumer, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if latest := i.deployer.latest(ctx); latest != i.started {
		worker, err := latest.Consumer(i.deployer.log)
		if err != nil {
			return nil, err
		}
		i.started, i.worker = latest, worker
	}
	return i.worker, nil
}

func (i *instance) handle(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
	worker, err := i.latestWorker(ctx)
	if err != nil {
		return events.KinesisEventResponse{}, err
	}
	return worker.Handle(ctx, event)
}

func (i *instance) handleParcels(ctx context.Context, event []byte) (events.SQSEventResponse, error) {
	worker, err := i.latestWorker(ctx)
	if err != nil {
		return events.SQSEventResponse{}, err
	}
	return worker.HandleParcels(ctx, event)
}
