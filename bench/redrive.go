package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testbed/function"
)

// redrive fills the queue through a pipeline that refuses everything, and runs the built command without it.
func redrive(ctx context.Context) (table, error) {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary, err := function.Build(ctx, "sluice", dir)
	if err != nil {
		return nil, err
	}
	shards, err := workload{shards: 1, records: 10_000, padding: 10_000, batch: 400, keys: distinct}.events()
	if err != nil {
		return nil, err
	}
	t := newTable("Dead letters | Peak resident MiB | Seconds | Writes | Dead letters left")
	err = withSite(ctx, conditions{ForgetPuts: true}, "version: absent", func(s site) error {
		handler, err := startSluice(s)
		if err == nil {
			err = invokeAll(ctx, handler, shards[0])
		}
		if err != nil {
			return err
		}
		command, started := exec.CommandContext(ctx, binary, "redrive", "--force"), time.Now()
		command.Env = function.Environment(s.cloud.Environment(s.Settings))
		peak, err := runForPeak(command)
		if err != nil {
			return err
		}
		f, err := s.footprint(ctx, peak)
		t.add("10,000 of 10 KB | %d | %.0f | %d | %d", f.peakMiB, time.Since(started).Seconds(), f.writes, f.deadLetters)
		return err
	})
	return t, err
}

func runForPeak(command *exec.Cmd) (peak int, _ error) {
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	if err := command.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				return 0, fmt.Errorf("%w\n%s", err, &output)
			}
			return peak, nil
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, peakMiB(command.Process))
		}
	}
}
