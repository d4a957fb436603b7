package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/record"
)

// memoryCase is the events of one worker.
type memoryCase struct {
	name, pipeline string
	events         func() ([][]byte, error)
	// accounts is nil unless the worker is the one that makes postings.
	accounts *accounts
}

var memoryCases = []memoryCase{
	{name: "Three events of 6 MB, in records of 300 bytes", events: batches(3, 8200, 0)},
	{name: "Three events of 6 MB, in records of 300 KB", events: batches(3, 15, 299_000)},
	{name: "1,000 distinct counters", pipeline: counting.pipeline, events: batches(1, 1000, 0)},
	{name: "10,000 distinct counters", pipeline: counting.pipeline, events: batches(1, 10_000, -190)},
	{name: "20 records that inflate to 300 MB of items", events: eventOf(20, largeItems)},
	{name: "The same, with no guard", pipeline: unguarded.pipeline, events: eventOf(20, largeItems)},
	{
		name:   "999 tiny records that each inflate past the limit",
		events: copies(999, func() string { return zstandard(strings.Repeat(" ", 2*record.MaxInflatedBytes)) }),
	},
	{
		name:     "`each`, quoting a 120 KB parent field 10,000 times",
		pipeline: `{each: rows, set: {pk: "{id}", sk: row, copy: "of {note}"}}`,
		events:   copies(1, largeParent),
	},
	{name: "`each`, with a 120 KB parent in 10,000 dead letters", pipeline: "each: rows", events: copies(1, largeParent)},
	{name: "Records of 100,000 tiny documents", events: copies(4, func() string {
		return zstandard(joined(record.MaxDocuments, "\n", func(n int) string { return fmt.Sprintf(`{"pk":"%d","sk":"s"}`, n) }))
	})},
	{name: "Documents of 16 MB, made of empty objects", events: copies(20, func() string {
		return zstandard(`{"pk":"p","sk":"s","values":[` + strings.Repeat("{},", record.MaxInflatedBytes/3-20) + `{}]}`)
	})},
	{name: "100 writes for each item of 400 KB, sent as 2.4 MB of escapes", pipeline: hundredWrites, events: eventOf(10, escapes)},
	{name: "The same escapes, with no guard", pipeline: hundredWrites + "\nguard: false", events: eventOf(10, escapes)},
	{name: "100 writes for each item of 190,000 values", pipeline: hundredWrites, events: eventOf(10, func(n int) string {
		return zstandard(fmt.Sprintf(`{"pk":"%d","sk":"s","values":[%snull]}`, n, strings.Repeat("null,", 190_000)))
	})},
	postingsTo("Transactions on 1,000 distinct items of 400 KB", 1000, 1000),
	postingsTo("8,000 transactions on one item of 400 KB", 1, 8000),
}

// postingsTo is one event, whose records take turns with some accounts of nearly the largest size.
func postingsTo(name string, count, records int) memoryCase {
	return memoryCase{
		name:     name,
		accounts: &accounts{count: count, noteBytes: 400_000},
		events:   eventOf(records, func(n int) string { return string(document(distinct()(n%count), n, "bench", 0)) }),
	}
}

var hundredWrites = "routes: [{writes: [" + joined(100, ",", func(n int) string { return fmt.Sprintf(`{set: {pk: "{pk}-%d"}}`, n) }) + "]}]"

func largeItems(r int) string {
	const documents = 50
	return zstandard(joined(documents, "\n", func(n int) string { return string(document(distinct()(documents*r+n), n, "bench", 299_000)) }))
}

func largeParent() string {
	rows := joined(10_000, ",", func(n int) string { return fmt.Sprintf(`{"id":"%d"}`, n) })
	return fmt.Sprintf(`{"note":%q,"rows":[%s]}`, strings.Repeat("x", 120_000), rows)
}

func escapes(n int) string {
	return zstandard(fmt.Sprintf(`{"pk":"%d","sk":"s","text":"%s"}`, n, strings.Repeat(`\u0001`, 400_000)))
}

func batches(count, records, padding int) func() ([][]byte, error) {
	return func() ([][]byte, error) {
		shards, err := workload{shards: 1, records: count * records, batch: records, padding: padding, keys: distinct}.events()
		if err != nil {
			return nil, err
		}
		return shards[0], nil
	}
}

func eventOf(count int, payload func(n int) string) func() ([][]byte, error) {
	return func() ([][]byte, error) {
		records := make([]record.Record, count)
		for n := range records {
			records[n] = record.Record{Position: position(0, n, time.Now()), Data: []byte(payload(n))}
		}
		event, err := record.EncodeEvent(records)
		return [][]byte{event}, err
	}
}

func copies(count int, payload func() string) func() ([][]byte, error) {
	once := sync.OnceValue(payload)
	return eventOf(count, func(int) string { return once() })
}

func joined(count int, separator string, piece func(n int) string) string {
	pieces := make([]string, count)
	for n := range pieces {
		pieces[n] = piece(n)
	}
	return strings.Join(pieces, separator)
}

func zstandard(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }
