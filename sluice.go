// Package sluice is a Lambda worker that moves Kinesis records into DynamoDB. You write a [Transform], which
// turns one document into writes, and hand it to [Start]:
//
//	func main() { sluice.Start(transform) }
//
// A document is one value from the stream, usually a JSON object. One Kinesis record can contain many.
//
// The worker unpacks the records, retries what fails, and waits for an outage to end. It keeps each item's writes in
// order within a shard, and keeps counters exact, even when Lambda sends a batch again. A document that cannot be
// written goes to a dead-letter queue. The command "sluice redrive" tries it again, at its original place in the order.
//
// Package [github.com/sluice/sluice/cli] makes the sluice command with the same transform, and
// [github.com/sluice/sluice/sluicetest] runs it in tests. A [Client] sends jobs and follows them.
package sluice

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// Transform says what to write for one document. It returns up to 100 writes, or none to skip the document. An error or a
// panic makes the document a dead letter. Wrap an error in [Retryable] if another attempt may succeed, or in [Fault] if the
// deployment is wrong.
//
// It is called for several documents at once, so it must be safe for concurrent use. It may be called more than once for the
// same document, so use Document.ID as the idempotency key of any side effect. ctx ends after 10 seconds, or after the
// pipeline file's retry.timeout.
//
// Within a shard, each item's writes are made in the stream's order, whichever call returns first. Across shards the order
// is not exact. Give all the records of one item the same Kinesis partition key, or use [Write.Version].
//
// A document's writes are not all-or-nothing, unless one of them is a [Transact]. All are checked before any is sent, but
// DynamoDB can still refuse one. The document is then a dead letter, and its redrive makes the writes that are missing.
//
// A transform must not read the table with a client of its own. It runs before the earlier records of its batch are written,
// so it would read old data. Read inside a [Transact].
type Transform func(ctx context.Context, doc Document) ([]Write, error)

// Document is one value from the stream, taken out of any aggregate, compression or array around it. Do not change its
// bytes.
type Document struct {
	// Data is the document's JSON. If the pipeline file has format: raw, it is the record's bytes, unchanged.
	Data []byte
	// Parent is set if the pipeline file has the key each. It is the JSON object that contained Data's array, with that
	// array emptied.
	Parent []byte
	// ID names the document's place in the stream, and is also its dead letter's id. It is the same when Lambda sends the
	// batch again, and in a redrive, so it can serve as an idempotency key.
	ID string
	// Job is the job under which the document is counted and reported.
	Job string
	// PartitionKey is the Kinesis partition key that the producer gave the record.
	PartitionKey string
	// Arrival is when the record reached the stream.
	Arrival time.Time
}

// Decode reads the document as [json.Unmarshal] does, except that a number in an interface value becomes a
// [json.Number]. That type keeps every digit, and is stored as a number.
func (d Document) Decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(item.TrimBOM(d.Data)))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func (t Transform) call(ctx context.Context, d record.Document) ([]change.Write, error) {
	writes, err := t(ctx, Document{
		Data:         d.Data,
		Parent:       d.Parent,
		ID:           d.Position.ID(),
		Job:          d.Job,
		PartitionKey: d.PartitionKey,
		Arrival:      d.Position.Arrival,
	})
	if err != nil {
		return nil, err
	}
	asked := make([]change.Write, len(writes))
	for i, w := range writes {
		if err := w.check(); err != nil {
			return nil, err
		}
		asked[i] = w.asked
	}
	return asked, nil
}
