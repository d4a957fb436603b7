package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed/function"
)

var replayedRecords = flag.Int("replayed", 1_000_000, "the records that verify and replay go through")

// The wrong pipeline keeps each order's card, and adds a wrong amount to one of 100 totals.
const (
	orders = `routes:
  - writes:
      - {set: {pk: "ORDER#{order}", sk: ORDER}, omit: [%s]}
      - {write: update, set: {pk: "SHOP#{shop}", sk: TOTAL}, add: {cents: "{%s}"}}`
	order = `{"order":%d,"shop":%d,"cents":1250,"tax":250,"card":"4111111111111111","note":"%0200d"}`
)

// replay runs the built command on a stream of one shard that the wrong pipeline has processed.
func replay(ctx context.Context) (table, error) {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary, err := function.Build(ctx, "sluice", dir)
	wrong, wrongFile, rightFile := fmt.Sprintf(orders, "none", "tax"), filepath.Join(dir, "wrong.yaml"), filepath.Join(dir, "right.yaml")
	right := fmt.Sprintf(orders, "card", "cents")
	err = errors.Join(err, os.WriteFile(wrongFile, []byte(wrong), 0o600), os.WriteFile(rightFile, []byte(right), 0o600))
	t := newTable("Command | Records | Items | Records a second | Peak resident MiB")
	for _, items := range []int{*replayedRecords / 10, *replayedRecords} {
		if err != nil {
			break
		}
		err = withSite(ctx, conditions{Live: true, UnlimitedStream: true}, wrong, func(s site) error {
			if err := s.processOrders(ctx, items); err != nil {
				return err
			}
			s.PipelineFile = rightFile
			// verify fails unless the replay has mended every item.
			for _, arguments := range [][]string{{"replay", "--was", wrongFile}, {"verify"}} {
				command, started := exec.CommandContext(ctx, binary, append(arguments, "--read-limit=off")...), time.Now()
				command.Env = function.Environment(s.cloud.Environment(s.Settings))
				peak, err := runForPeak(command)
				if err != nil {
					return err
				}
				t.add("%s | %d | %d | %.0f | %d", arguments[0], *replayedRecords, items, float64(*replayedRecords)/time.Since(started).Seconds(), peak)
			}
			return nil
		})
	}
	return t, err
}

func (s site) processOrders(ctx context.Context, items int) error {
	const perCall = 500
	client := kinesis.NewFromConfig(s.AWS)
	for first := 0; first < *replayedRecords; first += perCall {
		put := &kinesis.PutRecordsInput{StreamName: &s.Stream}
		for n := first; n < min(first+perCall, *replayedRecords); n++ {
			data := fmt.Appendf(nil, order, n%items, n%100, n)
			put.Records = append(put.Records, types.PutRecordsRequestEntry{PartitionKey: new("key"), Data: data})
		}
		if _, err := client.PutRecords(ctx, put); err != nil {
			return err
		}
	}
	sent := make(chan struct{})
	close(sent)
	return emulator.Poller{
		Deployment: s.Deployment, Attempts: 100, NewHandler: func() (emulator.Handler, error) { return startSluice(s) },
		GiveUp: func(context.Context, []record.Record) error { return errors.New("a batch makes no progress") },
	}.Run(ctx, sent)
}
