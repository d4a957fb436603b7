package sluice

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
)

var (
	// ErrJobExists means that a job id has been used in the last 30 days.
	ErrJobExists = jobstatus.ErrJobExists
	// ErrNoJob means that a job has not begun, or has not changed for 30 days.
	ErrNoJob = jobstatus.ErrNoJob
)

// Client sends jobs to a deployment and follows them. It is safe for concurrent use.
type Client struct {
	deployment *deployment.Deployment
	kinesis    *kinesis.Client
}

// Deployment names what a [Client] talks to. The stack's outputs give the names.
type Deployment struct {
	// StatusTable is always needed.
	StatusTable string
	// Stream is needed to send.
	Stream string
	// PipelineFile is a copy of the worker's. It is needed to send if it has each or format, which decide
	// how many documents a record contains.
	PipelineFile string
}

// NewClient makes no call to AWS. The client retries by itself, so it turns the SDK's retries off in its copy of config.
func NewClient(config aws.Config, d Deployment) (*Client, error) {
	if d.StatusTable == "" {
		return nil, errors.New("the deployment names no status table")
	}
	p, err := pipeline.Load(d.PipelineFile)
	if err != nil {
		return nil, err
	}
	config = deployment.Tune(config)
	settings := deployment.Settings{StatusTable: d.StatusTable, Stream: d.Stream}
	return &Client{deployment: deployment.New(config, settings, p), kinesis: kinesis.NewFromConfig(config)}, nil
}

// Record is one record of a job.
type Record struct {
	// PartitionKey picks the shard, and records that share one stay in order. Give all the records for an item
	// the same one. Those with none go to a single shard.
	PartitionKey string
	// Data is usually one JSON object, and is copied. If it is malformed or over 1,020 KiB, it becomes one of
	// the job's failures.
	Data []byte
}

func (r Record) line(number int) record.Line {
	line := record.Line{Number: number, Data: bytes.Clone(r.Data)}
	if len(r.Data) > record.MaxLineBytes {
		line = record.TooLong(number, r.Data, len(r.Data), record.MaxLineBytes)
	}
	line.PartitionKey = cmp.Or(r.PartitionKey, producer.SharedKey)
	return line
}

// Send puts records on the stream as a new job, as fast as the shards allow, and then declares the job's
// total. It returns the number of documents sent.
//
// After an error, also one from records, some of them may be on the stream, and the job stays [Running].
func (c *Client) Send(ctx context.Context, job string, records iter.Seq2[Record, error]) (int64, error) {
	d := c.deployment
	if d.Stream == "" {
		return 0, errors.New("the deployment names no stream")
	}
	unordered, err := producer.IgnoresKeys(ctx, c.kinesis, d.Stream)
	if err != nil {
		return 0, err
	}
	sender := producer.Sender{Client: c.kinesis, Stream: d.Stream, Status: d.Status(), Transform: d.Pipeline, Job: job, Unordered: unordered}
	result, err := sender.Send(ctx, func(yield func(record.Line, error) bool) {
		number := 0
		for r, err := range records {
			number++
			if !yield(r.line(number), err) {
				return
			}
		}
	})
	return result.Sent, err
}

// State is how far a job has come.
type State string

// A job is running until its total is declared and reached. A redrive can complete one that had failures.
const (
	Running               State = "running"
	Completed             State = "completed"
	CompletedWithFailures State = "completed_with_failures"
)

// Status is a job's state and counts. Each document counts once.
type Status struct {
	Job   string
	State State
	// Total is nil until it is declared.
	Total *int64
	// Processed is the number for a progress bar. While the job runs, it adds an estimate of the work under way to Succeeded and
	// Failed, so it moves when a slow document holds those up. It reaches Total only when the job ends.
	Processed int64
	// Succeeded includes the documents that were skipped or superseded, and those redriven.
	Succeeded int64
	Failed    int64
	UpdatedAt time.Time
	Skipped   Skips
}

// Skips says how many of the succeeded documents were not written whole, and why.
type Skips struct {
	// Unmatched documents matched no route, under unmatched: skip.
	Unmatched int64
	// Missed documents had a write that was skipped because its item did not pass its if, or [Write.IfExists].
	Missed int64
	// Duplicates are those that dedupe took for repeats.
	Duplicates int64
	// ByRule are those that a rule of the pipeline, or the transform, chose not to write.
	ByRule int64
}

func statusOf(s jobstatus.Status) Status {
	return Status{
		Job: s.Job, State: State(s.State), Total: s.Total, UpdatedAt: s.UpdatedAt,
		Processed: s.Processed, Succeeded: s.Succeeded, Failed: s.Failed, Skipped: Skips(s.Skipped),
	}
}

// Status reads a job, or fails with [ErrNoJob].
func (c *Client) Status(ctx context.Context, job string) (Status, error) {
	status, err := c.deployment.Status().Status(ctx, job)
	return statusOf(status), err
}

// Wait follows a job, which need not have begun, until it is no longer [Running]. If ctx ends first, it
// returns the last status that it saw with ctx's error.
func (c *Client) Wait(ctx context.Context, job string) (Status, error) {
	status, err := c.deployment.Status().Wait(ctx, job, func(jobstatus.Status) {})
	return statusOf(status), err
}

// Failure is a document that became a dead letter. After sluice write-off --parcels, one Failure stands for all the job's
// documents in a lost parcel. It has no dead letter, and its Error says how many they were.
type Failure struct {
	// ID is the document's and the dead letter's.
	ID string
	// Line is the number, from 1, of the record that was sent, or of its line or row in a file. It is 0 for other producers' records.
	Line int
	// Reason is invalid for a document unfit for any write, rejected if a dependency refused it, or exhausted if one kept failing.
	Reason string
	// Error is the first 400 bytes of the cause. Excerpt is 160 bytes of the document: around its bad value, or else from its start.
	Error, Excerpt string
	FailedAt       time.Time
}

// Failures lists, in no order, the documents that count as a job's failures. An error ends the list.
func (c *Client) Failures(ctx context.Context, job string) iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		if _, err := c.Status(ctx, job); err != nil {
			yield(Failure{}, err)
			return
		}
		for f, err := range c.deployment.Status().Failures(ctx, job) {
			if f.Resolution == jobstatus.Redriven {
				continue
			}
			failure := Failure{ID: f.ID, Line: f.Line, Reason: f.Reason, Error: f.Error, Excerpt: f.Excerpt, FailedAt: f.FailedAt}
			if !yield(failure, err) {
				return
			}
		}
	}
}
