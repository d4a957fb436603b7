package testbed

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/consumer"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
)

// Records puts each payload at the next position of the first shard.
func (b *Bed) Records(payloads ...string) []record.Record {
	records := make([]record.Record, len(payloads))
	for i, payload := range payloads {
		b.sequence++
		position := record.Position{
			Stream: "arn:aws:kinesis:us-east-1:000000000000:stream/" + b.Stream, Shard: "shardId-000000000000",
			Sequence: fmt.Sprintf("496%053d", b.sequence), Arrival: time.Now().UTC().Truncate(time.Millisecond),
		}
		records[i] = record.Record{Position: position, PartitionKey: "key", Data: []byte(payload)}
	}
	return records
}

// Process is one invocation, under the template's timeout.
func (b *Bed) Process(records []record.Record) consumer.Summary {
	return b.ProcessWithin(time.Minute, records)
}

// ProcessWithin is one invocation.
func (b *Bed) ProcessWithin(timeout time.Duration, records []record.Record) consumer.Summary {
	ctx, cancel := context.WithTimeout(b.T.Context(), timeout)
	defer cancel()
	return b.Worker.Process(ctx, records)
}

// Deliver processes payloads as one batch, which must settle whole.
func (b *Bed) Deliver(payloads ...string) consumer.Summary {
	b.T.Helper()
	summary := b.Process(b.Records(payloads...))
	if summary.HandedBack > 0 {
		b.T.Fatalf("%d records were handed back: %v", summary.HandedBack, summary.Cause)
	}
	return summary
}

// DeliverUntilSettled delivers what is handed back to a cold worker, again and again. It returns the summaries.
func (b *Bed) DeliverUntilSettled(payloads ...string) (summaries []consumer.Summary) {
	b.T.Helper()
	for records := b.Records(payloads...); len(records) > 0; b.Restart() {
		summary := b.Process(records)
		summaries = append(summaries, summary)
		records = records[len(records)-summary.HandedBack:]
		if len(summaries) > 100 {
			b.T.Fatalf("%d records are never settled: %v", len(records), summary.Cause)
		}
	}
	return summaries
}

// Tasks prepares records that have one document each, for a test that makes the rounds itself.
func (b *Bed) Tasks(applier *apply.Applier, records []record.Record) (tasks []apply.Task) {
	for _, r := range records {
		d := record.Document{Position: r.Position, Data: r.Data}
		tasks = append(tasks, Must(applier.Prepare(b.T.Context(), d, applier.Transform.Plan(d), apply.History{}))(b.T))
	}
	return tasks
}

// NewHandler starts a worker for one shard.
func (b *Bed) NewHandler() (emulator.Handler, error) {
	worker, err := b.Consumer(b.Log.Logger())
	if err != nil {
		return nil, err
	}
	return worker.Handle, nil
}

// Drain reads the whole stream from its start, with a handler for each shard.
func (b *Bed) Drain(newHandler func() (emulator.Handler, error)) {
	b.T.Helper()
	done := make(chan struct{})
	close(done)
	poller := emulator.Poller{
		Deployment: b.Deployment, NewHandler: newHandler, StartAt: b.StartAt, Attempts: 50,
		GiveUp: func(context.Context, []record.Record) error { return errors.New("a batch makes no progress") },
	}
	Check(b.T, poller.Run(b.T.Context(), done))
}

// Send puts documents on the stream as one job.
func (b *Bed) Send(sender producer.Sender, documents ...string) (producer.Result, error) {
	return b.SendLines(sender, Lines(documents...))
}

// SendLines puts a file's lines on the stream as one job.
func (b *Bed) SendLines(sender producer.Sender, lines record.Lines) (producer.Result, error) {
	sender.Client, sender.Stream, sender.Status = kinesis.NewFromConfig(b.AWS), b.Stream, b.Status()
	sender.Transform, sender.Schema = b.Pipeline, Must(b.Schema(b.T.Context()))(b.T)
	return sender.Send(b.T.Context(), lines)
}

// Lines is the lines of a file that has texts.
func Lines(texts ...string) record.Lines {
	var lines []record.Line
	for i, text := range strings.Split(strings.Join(texts, "\n"), "\n") {
		if text != "" {
			lines = append(lines, record.Line{Number: i + 1, Data: []byte(text)})
		}
	}
	return record.LinesOf(lines)
}

// Redrive makes a pass with a worker of its own.
func (b *Bed) Redrive(pass redrive.Redrive) (redrive.Result, error) {
	var err error
	pass.Worker, err = b.Consumer(slog.New(slog.DiscardHandler))
	if err != nil {
		return redrive.Result{}, err
	}
	return pass.Run(b.T.Context())
}

// Fail gives a fault to every call that matches, and counts those calls.
func (b *Bed) Fail(matches func(front.Call) bool, fault front.Fault) *atomic.Int64 {
	return b.FailFirst(1<<62, matches, fault)
}

// FailFirst gives a fault to the first calls that match, and counts all that do.
func (b *Bed) FailFirst(times int64, matches func(front.Call) bool, fault front.Fault) *atomic.Int64 {
	calls := new(atomic.Int64)
	b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
		if matches(call) && calls.Add(1) <= times {
			return fault
		}
		return front.Fault{}
	}})
	return calls
}

// Repeat has a call to DynamoDB arrive again, as a delayed request does. Nobody waits for its answer.
func (b *Bed) Repeat(call front.Call) {
	request := httptest.NewRequestWithContext(b.T.Context(), http.MethodPost, "/", bytes.NewReader(call.Body))
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+call.Operation)
	b.ServeHTTP(httptest.NewRecorder(), request)
}

// Writes matches the calls that write to the target table.
func (b *Bed) Writes(call front.Call) bool { return writesTo(call, b.Table) }

// WritesInTransaction matches the writes to the target table that store or check a tombstone.
func (b *Bed) WritesInTransaction(call front.Call) bool {
	return b.Writes(call) && call.Operation == "TransactWriteItems"
}

// Commits matches the transactions that move a mark or write counts. It leaves out the one that notes a new pipeline.
func (b *Bed) Commits(call front.Call) bool {
	transacts := call.Operation == "TransactWriteItems" && writesTo(call, b.StatusTable)
	return transacts && !strings.HasPrefix(call.Actions[len(call.Actions)-1].Partition, "pipelines#")
}

func writesTo(call front.Call, table string) bool {
	if len(call.Actions) == 0 {
		return false
	}
	last := call.Actions[len(call.Actions)-1]
	return last.Table == table && last.Units > 0
}

// WritesWith matches the writes to the target table whose request has text. Include the JSON quotes around a word
// like "bad", or it may match the hex digits of a stamp.
func (b *Bed) WritesWith(text string) func(front.Call) bool {
	return func(call front.Call) bool { return b.Writes(call) && bytes.Contains(call.Body, []byte(text)) }
}

// Operation matches the calls of one name.
func Operation(name string) func(front.Call) bool {
	return func(call front.Call) bool { return call.Operation == name }
}

// Many formats a document for each number below count.
func Many(count int, format string) []string {
	documents := make([]string, count)
	for i := range documents {
		documents[i] = fmt.Sprintf(format, i)
	}
	return documents
}

// Gzip compresses text.
func Gzip(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text)) // A buffer takes everything.
	_ = writer.Close()
	return packed.String()
}

// Aggregate packs payloads as the KPL does.
func Aggregate(label record.Label, payloads ...string) string {
	aggregate := record.Aggregate{Label: label}
	for _, payload := range payloads {
		aggregate.Records = append(aggregate.Records, record.Inner{PartitionKey: "inner", Data: []byte(payload)})
	}
	return string(aggregate.Encode())
}
