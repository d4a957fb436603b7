package jobstatus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"iter"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/excerpt"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// failurePartitions spreads a job's failures, so that a flood of them makes no hot partition.
const failurePartitions = 16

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

// Failure is what a report needs to know of a dead letter, and what its redrive must know beside the letter itself.
type Failure struct {
	ID         string     `json:"id"`
	Job        string     `json:"-"`
	Reason     string     `json:"reason"`
	Error      string     `json:"error"`
	Attempts   int        `json:"attempts"`
	FailedAt   time.Time  `json:"failedAt"`
	Key        string     `json:"key,omitempty"` // the item's partition key, if it has one
	Line       int        `json:"line,omitempty"`
	Excerpt    string     `json:"excerpt"` // the document around its bad value, or else its start
	Resolution Resolution `json:"resolution"`

	// Lost is zero, unless the failure stands for so many documents that were lost with their parcel.
	Lost  int   `json:"-"`
	Added Added `json:"-"`
	// Owner is zero unless the document has a dedupe id.
	Owner Owner `json:"-"`
	// Skip is set by a redrive that has succeeded without making all of the document's writes.
	Skip change.Skip `json:"-"`
	// RedrivenBy is the version of the pipeline that made a redriven failure's writes. It is empty if an earlier release closed it,
	// or if another version had made some of its adds.
	RedrivenBy string `json:"-"`
	// RedrivenAt is set with RedrivenBy, in a failure that has been read.
	RedrivenAt time.Time `json:"-"`
	// Edited says that the redrive applied other bytes than the letter had, or could not rule that out.
	Edited bool `json:"-"`
	// EditedItems has the change.Target.Hash of each item that the edited document writes to. It is nil if the items are unknown,
	// and empty if the document writes to none.
	EditedItems []uint64 `json:"-"`

	shardKey string
}

// Added is the counters that already have the adds of a document that still counts as failed.
type Added struct {
	Counters []string `dynamodbav:"counters"`
	// Of is a digest of the document as it was then.
	Of string `dynamodbav:"of"`
	// Missed says that one of its other writes missed its item. Those are not made again once some adds are.
	Missed bool `dynamodbav:"missed,omitempty"`
}

// DigestOf is a short name for a document's bytes.
func DigestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// Fits reports whether the document is still the one whose adds were made, if any were.
func (a Added) Fits(data []byte) bool { return len(a.Counters) == 0 || a.Of == DigestOf(data) }

// Owner names a document within the claim on its dedupe id.
type Owner struct {
	Claim string `dynamodbav:"claim"`
	Name  string `dynamodbav:"name"`
}

// FailureOf describes a document that has just failed. It clips long texts, so that a failure usually
// fits in one write unit.
func FailureOf(d record.Document, key item.Key, result change.Result) Failure {
	const errorBytes = 400
	return Failure{
		ID: d.Position.ID(), Reason: result.Outcome.String(), Error: statustable.Clip(retry.Message(result.Err), errorBytes),
		Attempts: result.Attempts, FailedAt: time.Now().UTC().Truncate(time.Millisecond),
		Key: statustable.Clip(key.Partition, keyBytes), Line: d.Line, Excerpt: excerpt.Of(d, result.Err), Resolution: Open,
	}
}

// failureItem is a failure as it is stored.
type failureItem struct {
	ID          string     `dynamodbav:"sk"`
	Format      int        `dynamodbav:"format"`
	Resolution  Resolution `dynamodbav:"resolution"`
	ShardKey    string     `dynamodbav:"shardKey"`
	Reason      string     `dynamodbav:"reason"`
	Error       string     `dynamodbav:"error"`
	Attempts    int        `dynamodbav:"attempts"`
	FailedAt    string     `dynamodbav:"failedAt"`
	Key         string     `dynamodbav:"key"`
	Line        int        `dynamodbav:"line"`
	Excerpt     string     `dynamodbav:"excerpt"`
	Lost        int        `dynamodbav:"lost,omitempty"`
	Added       *Added     `dynamodbav:"added,omitempty"`
	AddedCount  int        `dynamodbav:"addedCount,omitempty"`
	Owner       *Owner     `dynamodbav:"owner,omitempty"`
	RedrivenBy  string     `dynamodbav:"redrivenBy,omitempty"`
	RedrivenAt  string     `dynamodbav:"redrivenAt,omitempty"`
	Edited      bool       `dynamodbav:"edited,omitempty"`
	EditedItems []uint64   `dynamodbav:"editedItems,omitempty"`
}

func failurePartition(job string, partition uint32) string {
	return fmt.Sprintf("failures#%d#%s", partition, job)
}

func failureKey(job, id string) item.Item {
	return statustable.Key(failurePartition(job, crc32.ChecksumIEEE([]byte(id))%failurePartitions), id)
}

// PutFailure is the action that stores a failure. Its job's count must go in the same transaction.
func (t *Table) PutFailure(f Failure, shardKey string) types.TransactWriteItem {
	stored := failureItem{
		ID: f.ID, Format: format, Resolution: cmp.Or(f.Resolution, Open), ShardKey: shardKey,
		Reason: f.Reason, Error: f.Error, Attempts: f.Attempts, FailedAt: f.FailedAt.UTC().Format(statustable.TimeLayout),
		Key: f.Key, Line: f.Line, Excerpt: f.Excerpt, Lost: f.Lost, AddedCount: len(f.Added.Counters),
	}
	if stored.AddedCount > 0 {
		stored.Added = &f.Added
	}
	if f.Owner != (Owner{}) {
		stored.Owner = &f.Owner
	}
	put, _ := statustable.PutOf(t.Table, failureKey(f.Job, f.ID), stored, Lifetime) // Text and numbers can always be marshalled.
	return types.TransactWriteItem{Put: put}
}

func (s failureItem) of(job string) Failure {
	return Failure{
		ID: s.ID, Job: job, Reason: s.Reason, Error: s.Error, Attempts: s.Attempts, FailedAt: statustable.Instant(s.FailedAt),
		Key: s.Key, Line: s.Line, Excerpt: s.Excerpt, Lost: s.Lost, Resolution: s.Resolution, RedrivenBy: s.RedrivenBy, Edited: s.Edited,
		Added: *cmp.Or(s.Added, new(Added)), Owner: *cmp.Or(s.Owner, new(Owner)), shardKey: s.ShardKey,
		RedrivenAt: statustable.Instant(s.RedrivenAt), EditedItems: s.EditedItems,
	}
}

// Failure reads one failure. Its resolution is Unknown if there is none.
func (t *Table) Failure(ctx context.Context, job, id string) (Failure, error) {
	stored, err := statustable.Read[failureItem](ctx, t.Table, failureKey(job, id))
	return stored.of(job), err
}

// Failures reads all of a job's failures, in no order.
func (t *Table) Failures(ctx context.Context, job string) iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		for partition := range uint32(failurePartitions) {
			for stored, err := range statustable.DecodeEach[failureItem](t.Query(ctx, failurePartition(job, partition))) {
				if err == nil && stored.Resolution == Unknown {
					continue // SetAdded has met a failure that had expired.
				}
				if !yield(stored.of(job), err) || err != nil {
					return
				}
			}
		}
	}
}
