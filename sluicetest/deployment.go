package sluicetest

import (
	"context"
	"crypto/md5" //nolint:gosec // Kinesis picks a shard by MD5.
	"encoding/binary"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/record"
)

const job = "test"

// Deployment is a worker with its tables and its dead-letter queue, which last from one step of a test to the next.
// Its methods must not be called at the same time.
type Deployment struct {
	worker    Worker
	resources *deployment.Deployment
	log       *slog.Logger
	// delivered is the number of records so far, and arrival the time of the latest.
	delivered int
	arrival   time.Time
}

// Deliver has the worker process the records, as part of the job "test". Each string is the data of one Kinesis record. The
// records come after those of earlier calls, and the result covers all the calls so far.
//
// Dead letters are part of the result, and are not an error. Deliver returns an error if the worker cannot start, or if it
// would never get past a batch, as when the transform keeps returning [github.com/sluice/sluice.Fault].
func (d *Deployment) Deliver(ctx context.Context, records ...string) (Result, error) {
	byShard, err := d.putOnShards(records)
	if err != nil {
		return Result{}, err
	}
	shards, running := errgroup.WithContext(ctx)
	for number, records := range byShard {
		shards.Go(func() error {
			return newShard(d.resources, d.log, d.worker.FaultSeed, number).deliver(running, records)
		})
	}
	if err := shards.Wait(); err != nil {
		return Result{}, err
	}
	return d.result(ctx)
}

// putOnShards wraps each payload as sluice send does, to give it the job and a line.
func (d *Deployment) putOnShards(payloads []string) ([][]record.Record, error) {
	// Only arrival orders the records of two shards, so each call needs a later one, however soon it comes.
	d.arrival = time.UnixMilli(max(time.Now().UnixMilli(), d.arrival.UnixMilli()+1)).UTC()
	byShard := make([][]record.Record, max(d.worker.Shards, 1))
	for i, payload := range payloads {
		line := d.delivered + i + 1
		key := d.worker.partitionKeyOf(payload, line)
		if key == "" {
			return nil, fmt.Errorf("PartitionKey gives record %d an empty key, which Kinesis refuses", line)
		}
		shard, inner := shardOf(key, len(byShard)), record.Inner{PartitionKey: key, Data: []byte(payload), Line: line}
		byShard[shard] = append(byShard[shard], record.Record{
			Position: record.Position{
				Stream:   "arn:aws:kinesis:us-east-1:000000000000:stream/test",
				Shard:    fmt.Sprintf("shardId-%012d", shard),
				Sequence: fmt.Sprintf("496%053d", line),
				Arrival:  d.arrival,
			},
			PartitionKey: key,
			Data:         record.Aggregate{Label: record.Label{Job: job}, Records: []record.Inner{inner}}.Encode(),
		})
	}
	d.delivered += len(payloads)
	return byShard, nil
}

func (w Worker) partitionKeyOf(payload string, line int) string {
	switch {
	case w.PartitionKey != nil:
		return w.PartitionKey(payload)
	case w.Shards > 1:
		return strconv.Itoa(line)
	default:
		return job
	}
}

// shardOf picks the shard that Kinesis would, in a stream whose shards have equal ranges.
func shardOf(partitionKey string, shards int) int {
	const hashes = 1 << 16
	sum := md5.Sum([]byte(partitionKey)) //nolint:gosec // See the import.
	return int(binary.BigEndian.Uint16(sum[:])) * shards / hashes
}
