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
	// Stream is needed only for Send.
	Stream string
	// PipelineFile is the path to a copy of the worker's pipeline file. Send needs it if that file has the key each or
	// format, because those decide how many documents a record contains, and so the job's total.
	PipelineFile string
}

// NewClient returns a client for a deployment, and makes no call to AWS. The client retries by itself, so it turns the SDK's
// retries off in its copy of config.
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
	// PartitionKey picks the shard, and records that share one stay in order. Give all the records of one item the same key.
	// Records with no key all go to a single shard.
	PartitionKey string
	// Data is usually one JSON object. Send copies it, so you can reuse the buffer. If it is malformed or over 1,020 KiB,
	// the record becomes one of the job's failures.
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

// Send puts records on the stream as a new job, as fast as the shards allow. It then stores the job's total, so that the job
// can end. It returns the number of documents sent.
//
// If Send fails, or records yields an error, some of the records may already be on the stream, and the worker writes those.
// The job then stays [Running], and Send cannot resume it.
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

// A job is Running until its total is known, and that many documents have succeeded or failed. A job that is
// CompletedWithFailures becomes Completed once a redrive has fixed them all.
const (
	Running               State = "running"
	Completed             State = "completed"
	CompletedWithFailures State = "completed_with_failures"
)

// Status is a job's state and counts. Each document counts once.
type Status struct {
	Job   string
	State State
	// Total is the job's number of documents. It is nil until the sender has finished, or has declared it.
	Total *int64
	// Processed is the number for a progress bar. It is Succeeded plus Failed, plus an estimate of the work that is done and
	// not yet counted. So it moves even while one slow document delays the exact counts. It reaches Total only when the job
	// ends.
	Processed int64
	// Succeeded includes documents that were not written: those that were skipped, and those that a newer write had
	// superseded. It also includes failures that a redrive has fixed.
	Succeeded int64
	Failed    int64
	UpdatedAt time.Time
	Skipped   Skips
}

// Skips says how many of the documents that succeeded had writes left out, and why.
type Skips struct {
	// Unmatched documents matched no route of a pipeline file that has unmatched: skip.
	Unmatched int64
	// Missed documents had a write that was skipped because its condition was false: [Write.IfExists], or the pipeline
	// file's if.
	Missed int64
	// Duplicates were skipped by the pipeline file's dedupe, because an earlier document had the same id.
	Duplicates int64
	// ByRule documents were skipped by a rule of the pipeline file, or the transform returned no writes for them.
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

// Wait returns when the job is no longer [Running]. You can call it before the job has begun. If ctx ends first, Wait
// returns the last status that it saw, with ctx's error.
func (c *Client) Wait(ctx context.Context, job string) (Status, error) {
	status, err := c.deployment.Status().Wait(ctx, job, func(jobstatus.Status) {})
	return statusOf(status), err
}

// Failure is a document that became a dead letter.
//
// There is one exception. If parked documents were lost and you ran sluice write-off --parcels, one Failure stands for all
// of the job's documents in a lost parcel. It has no dead letter, and its Error says how many documents there were.
type Failure struct {
	// ID is the document's id, which is also its dead letter's.
	ID string
	// Line is the record's number among those given to Send, from 1, or its line or row in a file that was sent. It is 0 for
	// a record from any other producer.
	Line int
	// Reason is "invalid" if the document could not be turned into writes, "rejected" if DynamoDB or a service refused it,
	// or "exhausted" if a call failed in every attempt.
	Reason string
	// Error is the first 400 bytes of the cause. Excerpt is 160 bytes of the document: around its bad value, or else from its start.
	Error, Excerpt string
	FailedAt       time.Time
}

// Failures lists the job's failures, in no particular order. It leaves out those that a redrive has fixed. An error ends the
// list.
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
