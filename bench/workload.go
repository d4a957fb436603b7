package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// workload is the records of some shards, each with a worker of its own.
type workload struct {
	shards, records int // records is for each shard
	// keys starts the keys of one run: n counts records over all shards.
	keys func() func(n int) item.Key
	// counts says that an item is to hold the sum of its records' cents, and not its last record.
	counts bool
	// accounts is nil unless the records' writes depend on what is stored.
	accounts *accounts
	// repeatEvery is the number of invocations of which one is delivered twice.
	repeatEvery int
	conditions  conditions

	// Zero means batches of 1,000, and one job.
	batch, jobs, padding int
}

func distinct() func(int) item.Key {
	return func(n int) item.Key { return item.Key{Partition: "item-" + strconv.Itoa(n), Sort: "state"} }
}

func zipf() func(int) item.Key {
	draw := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.2, 1, 999)
	return func(int) item.Key { return distinct()(int(draw.Uint64())) }
}

const hotKey = "hot"

func mostlyHot() func(int) item.Key {
	return func(n int) item.Key {
		if n%5 == 0 {
			return distinct()(n)
		}
		return item.Key{Partition: hotKey, Sort: strconv.Itoa(n)}
	}
}

func (w workload) total() int { return w.shards * w.records }

// cents differs in every record, so that it shows which of them an item holds.
func cents(n int) int { return n + 1 }

// document is about 300 bytes, and padding more.
func document(key item.Key, n int, job string, padding int) []byte {
	return fmt.Appendf(nil, `{"pk":%q,"sk":%q,"jobId":%q,"cents":%d,"amount":%d.25,"active":true,"tags":["a","b"],"note":%q}`,
		key.Partition, key.Sort, job, cents(n), n, strings.Repeat("x", 190+padding))
}

func (w workload) document(key item.Key, n int, job string) []byte {
	if w.accounts != nil && w.accounts.transfers {
		return w.accounts.transferDocument(key, n, job)
	}
	return document(key, n, job, w.padding)
}

func sequence(n int) string { return fmt.Sprintf("496%053d", n) }

func position(shard, n int, arrival time.Time) record.Position {
	return record.Position{
		Stream: "arn:aws:kinesis:us-east-1:000000000000:stream/bench", Shard: fmt.Sprintf("shardId-%012d", shard),
		Sequence: sequence(n), Arrival: arrival,
	}
}

// events returns each shard's events.
func (w workload) events() (shards [][][]byte, _ error) {
	keyOf, arrival, invocations := w.keys(), time.Now(), 0
	for shard := range w.shards {
		var records []record.Record
		for n := shard * w.records; n < (shard+1)*w.records; n++ {
			key, job := keyOf(n), "job-"+strconv.Itoa(n%max(w.jobs, 1))
			records = append(records, record.Record{
				Position:     position(shard, n, arrival),
				PartitionKey: key.Partition,
				Data:         w.document(key, n, job),
			})
		}
		var events [][]byte
		for batch := range slices.Chunk(records, cmp.Or(w.batch, 1000)) {
			event, err := record.EncodeEvent(batch)
			if err != nil {
				return nil, err
			}
			invocations++
			if w.repeatEvery > 0 && invocations%w.repeatEvery == 1 {
				events = append(events, event)
			}
			events = append(events, event)
		}
		shards = append(shards, events)
	}
	return shards, nil
}

// want is the cents of each item after the records. refused has the sequence numbers of the transfers that were not made.
func (w workload) want(refused map[string]bool) map[item.Key]int {
	if w.accounts != nil {
		return w.balances(refused)
	}
	keyOf, want := w.keys(), map[item.Key]int{}
	for n := range w.total() {
		if key := keyOf(n); w.counts {
			want[key] += cents(n)
		} else {
			want[key] = cents(n)
		}
	}
	return want
}

// wrong counts the items that a final table lacks, holds with other cents than the records give, or has overdrawn.
func (w workload) wrong(stored []item.Item, refused map[string]bool) int {
	want := w.want(refused)
	wrong := len(want)
	for _, attributes := range stored {
		key := item.Key{Partition: item.Text(attributes["pk"]), Sort: item.Text(attributes["sk"])}
		if want[key] >= 0 && item.Equal(attributes["cents"], item.Number(strconv.Itoa(want[key]))) {
			wrong--
		}
	}
	return wrong
}
