package jobstatus

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// A commit counts documents in the stream's order, so one slow document keeps all later ones from being counted. Meanwhile
// the worker stores how far the shard has got, as "reached": a number that the shard's counts for the job will reach.
// Readers take the greater of the two. So no commit has to take the number back, and a write of it that comes late, twice or
// never does no harm.

func countsKey(job, shardKey string) item.Item {
	return statustable.Key(jobPrefix+job, shardPrefix+shardKey)
}

func countedIn(stored item.Item) int64 {
	return statustable.Integer(stored["succeeded"]) + statustable.Integer(stored["failed"])
}

// ShardProgress is how many of a job's documents one shard has counted, without any that have spilled, and how many it has reached.
type ShardProgress struct{ Counted, Reached int64 }

// ShardProgress makes one attempt.
func (t *Table) ShardProgress(ctx context.Context, job, shardKey string) (ShardProgress, error) {
	stored, err := t.Once().Get(ctx, countsKey(job, shardKey))
	return ShardProgress{Counted: countedIn(stored), Reached: statustable.Integer(stored["reached"])}, err
}

// NoteReached raises the number of a job's documents that one shard has reached. It makes one attempt.
func (t *Table) NoteReached(ctx context.Context, job, shardKey string, documents int64) error {
	if found := t.crowds.of(job); found.spills && !found.lapsed() {
		return nil // The job's partition has no room even for its counts.
	}
	// The write takes no part in the table's pace: a commit must not wait behind it.
	err := t.Retry.Once().Do(ctx, func(ctx context.Context) error {
		_, err := t.Client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
			TableName: &t.Name, Key: countsKey(job, shardKey),
			UpdateExpression:         aws.String("SET #reached = :reached, updatedAt = :now, expiresAt = :expiry, #format = :format"),
			ConditionExpression:      aws.String("attribute_not_exists(#reached) OR #reached < :reached"),
			ExpressionAttributeNames: map[string]string{"#reached": "reached", "#format": "format"},
			ExpressionAttributeValues: item.Item{
				":reached": statustable.Number(documents), ":now": statustable.Timestamp(time.Now()),
				":expiry": statustable.Expiry(Lifetime), ":format": statustable.Number(format),
			},
		})
		return err
	})
	if retry.ConditionFailed(err) { // Another delivery has got further.
		return nil
	}
	return t.Failed("writing", err)
}
