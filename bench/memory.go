package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/internal/testbed/function"
)

// footprint is what a process took, and what it got done.
type footprint struct{ peakMiB, writes, deadLetters int }

// memory measures the built worker as a process of its own.
func memory(ctx context.Context) (table, error) {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	worker, err := function.Build(ctx, "worker", dir)
	if err != nil {
		return nil, err
	}
	transactor, err := buildTransactor(ctx, dir)
	if err != nil {
		return nil, err
	}
	t := newTable("Input | Peak resident MiB | Writes | Dead letters")
	for _, c := range memoryCases {
		if !chosenHandlers.MatchString(c.name) {
			continue
		}
		binary := worker
		if c.accounts != nil {
			binary = transactor
		}
		f, err := c.measure(ctx, binary, filepath.Join(dir, "pipeline.yaml"))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		t.add("%s | %d | %d | %d", c.name, f.peakMiB, f.writes, f.deadLetters)
	}
	return t, nil
}

// buildTransactor compiles the worker whose transform makes postings. function.Build knows only the commands under cmd.
func buildTransactor(ctx context.Context, dir string) (string, error) {
	const command = "github.com/sluice/sluice/bench/worker"
	binary := filepath.Join(dir, "transactor")
	out, err := exec.CommandContext(ctx, "go", "build", "-tags=lambda.norpc", "-o", binary, command).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", command, err, out)
	}
	return binary, nil
}

func (c memoryCase) measure(ctx context.Context, binary, pipelineFile string) (f footprint, _ error) {
	events, err := c.events()
	if err == nil {
		err = os.WriteFile(pipelineFile, []byte(c.pipeline), 0o600)
	}
	if err != nil {
		return f, err
	}
	err = withSite(ctx, conditions{ForgetPuts: true, Live: c.accounts != nil}, c.pipeline, func(s site) error {
		before, err := c.accounts.open(ctx, s)
		if err != nil {
			return err
		}
		s.PipelineFile = pipelineFile
		worker, err := function.Start(ctx, binary, function.Environment(s.cloud.Environment(s.Settings)), io.Discard)
		if err != nil {
			return err
		}
		defer worker.Kill()
		// A shorter timeout would make for smaller windows, so what takes minutes is cut off instead.
		ended := make(chan error, 1)
		go func() { ended <- invokeAll(ctx, worker.Handle, events) }()
		select {
		case err = <-ended:
		case <-time.After(*watch):
		}
		if err != nil {
			return err
		}
		f, err = s.footprint(ctx, peakMiB(worker.Process))
		f.writes -= before.Writes
		return err
	})
	return f, err
}

func (s site) footprint(ctx context.Context, peakMiB int) (footprint, error) {
	m, meterErr := s.meter(ctx)
	letters, err := s.deadLetters(ctx)
	return footprint{peakMiB, m.Table.Writes, letters}, errors.Join(meterErr, err)
}
