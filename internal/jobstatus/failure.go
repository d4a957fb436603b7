package jobstatus

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Resolution is where a failure stands.
type Resolution string

const (
	// Unknown means that the table has no such failure.
	Unknown Resolution = ""
	// Open failures count as failed, and wait for a redrive.
	Open Resolution = "open"
	// Redriven failures count as succeeded.
	Redriven Resolution = "redriven"
	// Dropped failures still count as failed, and are never applied.
	Dropped Resolution = "dropped"
)

// Failure is what a report needs to know of a dead letter.
type Failure struct {
	ID         string     `json:"id"`
	Job        string     `json:"-"`
	Reason     string     `json:"reason"`
	Error      string     `json:"error"`
	Attempts   int        `json:"attempts"`
	FailedAt   time.Time  `json:"failedAt"`
	Key        string     `json:"key,omitempty"` // the item's partition key, if it has one
	Line       int        `json:"line,omitempty"`
	Excerpt    string     `json:"excerpt"` // the start of the document
	Resolution Resolution `json:"resolution"`

	shardKey string
}

// FailureOf describes a document that has just failed. It clips long texts, so that a failure usually
// fits in one write unit.
func FailureOf(d record.Document, key item.Key, result change.Result) Failure {
	const errorBytes, keyBytes, excerptBytes = 400, 200, 160
	return Failure{
		ID: d.Position.ID(), Reason: result.Outcome.String(), Error: clip(retry.Message(result.Err), errorBytes), Attempts: result.Attempts,
		FailedAt: time.Now().UTC().Truncate(time.Millisecond), Key: clip(key.Partition, keyBytes), Line: d.Line,
		Excerpt: clip(d.Data, excerptBytes), Resolution: Open,
	}
}

func clip[Text string | []byte](text Text, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(string(text[:limit]), "\uFFFD") + "…"
	}
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

func (f Failure) item(shardKey string) item.Item {
	stored := failureKey(f.Job, f.ID)
	stored["format"], stored["expiresAt"] = number(format), expiry(Lifetime)
	stored["resolution"], stored["shardKey"] = item.String(string(Open)), item.String(shardKey)
	stored["reason"], stored["error"], stored["attempts"] = item.String(f.Reason), item.String(f.Error), number(f.Attempts)
	stored["failedAt"], stored["key"], stored["line"] = timestamp(f.FailedAt), item.String(f.Key), number(f.Line)
	stored["excerpt"] = item.String(f.Excerpt)
	return stored
}

func failureFrom(job string, stored item.Item) Failure {
	return Failure{
		ID: item.Text(stored["sk"]), Job: job, Reason: item.Text(stored["reason"]), Error: item.Text(stored["error"]),
		Attempts: int(integer(stored["attempts"])), FailedAt: instant(stored["failedAt"]), Key: item.Text(stored["key"]),
		Line: int(integer(stored["line"])), Excerpt: item.Text(stored["excerpt"]),
		Resolution: Resolution(item.Text(stored["resolution"])), shardKey: item.Text(stored["shardKey"]),
	}
}

// Failure reads one failure. Its resolution is Unknown if there is none.
func (t *Table) Failure(ctx context.Context, job, id string) (Failure, error) {
	stored, err := t.get(ctx, failureKey(job, id))
	return failureFrom(job, stored), err
}

// Failures reads all of a job's failures, in no order.
func (t *Table) Failures(ctx context.Context, job string) iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		for partition := range uint32(failurePartitions) {
			for stored, err := range t.query(ctx, failurePartition(job, partition)) {
				if !yield(failureFrom(job, stored), err) || err != nil {
					return
				}
			}
		}
	}
}

// Resolve closes open failures that were read from the table. Each changes its job's counts in the
// transaction that closes it, so one that is closed already changes nothing.
func (t *Table) Resolve(ctx context.Context, failures []Failure, to Resolution) error {
	for chunk := range slices.Chunk(failures, MaxActions/2) {
		for chunk = slices.Clone(chunk); len(chunk) > 0; {
			err := t.transact(ctx, t.resolving(chunk, to))
			if !retry.ConditionFailed(err) {
				if err != nil {
					return t.failed("writing", err)
				}
				break
			}
			for _, closed := range slices.Backward(retry.FailedActions(err)) {
				chunk = slices.Delete(chunk, closed, closed+1)
			}
		}
	}
	return nil
}

func (t *Table) resolving(failures []Failure, to Resolution) (actions []types.TransactWriteItem) {
	type counter struct{ job, shardKey string }
	moved := map[counter]int64{}
	for _, f := range failures {
		actions = append(actions, types.TransactWriteItem{Update: &types.Update{
			TableName: &t.Name, Key: failureKey(f.Job, f.ID),
			UpdateExpression: aws.String("SET resolution = :to"), ConditionExpression: aws.String("resolution = :open"),
			ExpressionAttributeValues: item.Item{":to": item.String(string(to)), ":open": item.String(string(Open))},
		}})
		if to == Redriven {
			moved[counter{f.Job, f.shardKey}]++
		}
	}
	for c, count := range moved {
		actions = append(actions, t.count(c.job, c.shardKey, Counts{Succeeded: count, Failed: -count}))
	}
	return actions
}
