package main

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/pipeline"
)

// site is a new deployment on an AWS of its own.
type site struct {
	*deployment.Deployment
	cloud *emulator.Cloud
}

func withSite(ctx context.Context, c conditions, pipelineText string, use func(site) error) error {
	p, err := pipeline.Parse([]byte(pipelineText), "")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, _ := json.Marshal(c) // It holds only plain values.
	server := exec.CommandContext(ctx, self, "-serve", string(encoded))
	out, err := server.StdoutPipe()
	server.Stderr = os.Stderr
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	endpoint, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return err
	}
	s := site{cloud: &emulator.Cloud{Endpoint: strings.TrimSpace(endpoint)}}
	stack := emulator.Stack{Name: stackName, Schema: emulator.StringKeys, Shards: max(c.Shards, 1), Pipeline: p}
	s.Deployment, err = s.cloud.Provision(ctx, stack)
	if err != nil {
		return err
	}
	return use(s)
}

func (s site) meter(ctx context.Context) (meter, error) {
	return fetch[meter](ctx, s.cloud.Endpoint+meterPath)
}

func (s site) writes(ctx context.Context) ([]write, error) {
	return fetch[[]write](ctx, s.cloud.Endpoint+writesPath)
}

func (s site) deadLetters(ctx context.Context) (int, error) {
	visible, hidden, err := s.Queue().Depth(ctx)
	return visible + hidden, err
}

func fetch[T any](ctx context.Context, url string) (answer T, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
