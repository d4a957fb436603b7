package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/testbed/function"
)

// memory measures the built worker and the built command as processes of their own.
func memory(ctx context.Context, out *table) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	worker, err := function.Build(ctx, "worker", dir)
	if err != nil {
		return err
	}
	command, err := function.Build(ctx, "sluice", dir)
	if err != nil {
		return err
	}
	out.row("process\tinput\tpeak resident MiB\tseconds")
	for _, w := range []workload{
		{name: "small", shards: 1, records: 3 * 8200, batch: 8200, keys: distinct},
		{name: "large", shards: 1, records: 3 * 15, batch: 15, padding: 299_000, keys: distinct},
	} {
		shards, _, err := w.events()
		if err == nil {
			err = measureWorker(ctx, out, worker, fmt.Sprintf("3 events of %.1f MB, %d records each", float64(len(shards[0][0]))/1e6, w.batch), shards[0])
		}
		if err != nil {
			return err
		}
	}
	if err := measureInflation(ctx, out, worker); err != nil {
		return err
	}
	return measureRedrive(ctx, out, command)
}

func measureInflation(ctx context.Context, out *table, worker string) error {
	const records, documents = 20, 50
	var batch []record.Record
	for r := range records {
		var lines []string
		for n := r * documents; n < (r+1)*documents; n++ {
			lines = append(lines, string(document(distinct()(n), n, "bench", 299_000)))
		}
		position := record.Position{Shard: "shardId-000000000000", Sequence: strconv.Itoa(r + 1), Arrival: time.Now()}
		batch = append(batch, record.Record{Position: position, Data: []byte(testbed.Gzip(strings.Join(lines, "\n")))})
	}
	event, err := record.EncodeEvent(batch)
	if err != nil {
		return err
	}
	return measureWorker(ctx, out, worker, "1 event that inflates to 300 MB", [][]byte{event})
}

func measureWorker(ctx context.Context, out *table, binary, input string, events [][]byte) error {
	return withSite(ctx, conditions{}, func(s site) error {
		worker, err := function.Start(ctx, binary, function.Environment(s.cloud.Environment(s.Settings)), io.Discard)
		if err != nil {
			return err
		}
		defer worker.Kill()
		started := time.Now()
		err = invokeAll(ctx, worker.Handle, events)
		out.row("worker\t%s\t%s\t%.1f", input, peakOf(worker.Process), time.Since(started).Seconds())
		return err
	})
}

// measureRedrive fills the queue through a pipeline that refuses everything, and redrives without it.
func measureRedrive(ctx context.Context, out *table, binary string) error {
	const letters = 10_000
	return withSite(ctx, conditions{Pipeline: "version: absent"}, func(s site) error {
		shards, _, err := workload{shards: 1, records: letters, padding: 10_000, batch: 400, keys: distinct}.events()
		if err != nil {
			return err
		}
		handler, err := startSluice(s, new(atomic.Int64))
		if err == nil {
			err = invokeAll(ctx, handler, shards[0])
		}
		if err != nil {
			return err
		}
		redrive := exec.CommandContext(ctx, binary, "redrive", "--force")
		redrive.Env = function.Environment(s.cloud.Environment(s.Settings))
		if err := redrive.Start(); err != nil {
			return err
		}
		started, peak, ended := time.Now(), unknown, make(chan error)
		go func() { ended <- redrive.Wait() }()
		for {
			select {
			case err := <-ended:
				out.row("redrive\t%d dead letters of 10 KB\t%s\t%.1f", letters, peak, time.Since(started).Seconds())
				return err
			case <-time.After(20 * time.Millisecond):
				if now := peakOf(redrive.Process); now != unknown {
					peak = now
				}
			}
		}
	})
}

const unknown = "needs Linux"

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakOf reads a running process's peak. The figure that wait gives includes its parent's.
func peakOf(process *os.Process) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return unknown
	}
	kibibytes, _ := strconv.Atoi(string(match[1]))
	return strconv.Itoa(kibibytes >> 10)
}
