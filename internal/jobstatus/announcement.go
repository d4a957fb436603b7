package jobstatus

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// Announcement is the latest event about a job's end. It is stored on the job's header: see docs/formats.md.
type Announcement struct {
	ID    string `dynamodbav:"id"`
	State State  `dynamodbav:"state"`
	Total int64  `dynamodbav:"total"`
	// Unsent is nil once the bus has taken the event.
	Unsent *Unsent `dynamodbav:"unsent,omitempty"`
	// Revision is new with each write.
	Revision string `dynamodbav:"revision"`
}

// Unsent is an event that may not have reached the bus.
type Unsent struct {
	Detail string `dynamodbav:"detail"`
	// HeldUntil is when the invocation that is sending it must have given up.
	HeldUntil time.Time `dynamodbav:"heldUntil"`
}

// Publicity is what a job's header says about announcing it.
type Publicity struct {
	// Total is nil until one is declared, and until then the job cannot end.
	Total *int64 `dynamodbav:"total"`
	// Latest is zero if there has been none.
	Latest Announcement `dynamodbav:"announcement"`
}

// Publicity reads a job's header alone.
func (t *Table) Publicity(ctx context.Context, job string) (Publicity, error) {
	return statustable.Read[Publicity](ctx, t.Table, statustable.Key(jobPrefix+job, headerKey))
}

// ErrOvertaken means that a job's announcement is no longer the one that was read.
var ErrOvertaken = errors.New("another invocation is announcing the job")

// Announce replaces the announcement that was seen, and returns the next as it is stored.
func (t *Table) Announce(ctx context.Context, job string, seen, next Announcement) (Announcement, error) {
	next.Revision = statustable.NewRevision()
	stored, err := attributevalue.Marshal(next)
	if err != nil {
		return next, err
	}
	unchanged := "attribute_exists(pk) AND attribute_not_exists(announcement)"
	values := item.Item{":next": stored, ":own": item.String(next.Revision)}
	if seen.Revision != "" {
		unchanged, values[":seen"] = "announcement.revision = :seen", item.String(seen.Revision)
	}
	err = t.updateHeader(ctx, job, &dynamodb.UpdateItemInput{
		UpdateExpression: aws.String("SET announcement = :next"), ExpressionAttributeValues: values,
		// An attempt whose reply was lost may have stored it already.
		ConditionExpression: aws.String(unchanged + " OR announcement.revision = :own"),
	})
	if retry.ConditionFailed(err) {
		return next, ErrOvertaken
	}
	return next, err
}
