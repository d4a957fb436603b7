// Package sluice is a Lambda worker that moves Kinesis records into DynamoDB. You write a [Transform], which
// turns one document into writes, and hand it to [Start]:
//
//	func main() { sluice.Start(transform) }
//
// The worker unpacks records, keeps each item's writes in order when records come again, retries, waits out
// outages, keeps counters exact, sends what fails to a dead-letter queue, and counts each job's documents.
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

// Transform says what to write for one document: up to 100 writes, or none to skip it. An error or a panic
// makes the document a dead letter; see [Retryable] for errors that may pass, and [Fault] for those of the deployment.
//
// It is called for several documents at once, and may be called again for the same one. Each item's writes
// are applied in the stream's order, whichever call returns first. ctx ends after 10 seconds, or the
// pipeline file's retry.timeout.
//
// All of a document's writes are checked before any is sent, but they are one transaction only if one of them is
// a [Transact]. Otherwise, if some fail, the document is one dead letter, and its redrive applies the writes that were not made.
//
// A transform must not read the table itself: it would miss the earlier records of its batch. Read through a [Transact].
type Transform func(ctx context.Context, doc Document) ([]Write, error)

// Document is one value from the stream, taken out of any aggregate, compression or array around it.
// Its bytes must not be changed.
type Document struct {
	// Data is JSON, or with format: raw in the pipeline file a record's own bytes.
	Data []byte
	// Parent is the object around Data, if the pipeline file has each. Its array is empty.
	Parent []byte
	// ID names the document's place in the stream, and is its dead letter's id. It is the same in every
	// redelivery and redrive, so it can serve as an idempotency key.
	ID string
	// Job is the job that counts the document.
	Job string
	// PartitionKey is the one that its producer gave it.
	PartitionKey string
	// Arrival is when Kinesis took it.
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
