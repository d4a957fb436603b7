package announce

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
)

// StreamSource is the eventSource of a record from a table's stream.
const StreamSource = "aws:dynamodb"

const (
	jobsAtOnce = 16
	// timeToReply is kept back from the invocation's time, so that the handler can still checkpoint what it has done.
	timeToReply = 500 * time.Millisecond
)

// touch is the first write to one job in a batch.
type touch struct {
	job, sequence string
	err           error
}

// Handle is the Lambda handler. It fails only for an event that is not from the status table.
func (a *Announcer) Handle(ctx context.Context, event []byte) (response events.DynamoDBEventResponse, _ error) {
	touches, err := a.touchesIn(event)
	if err != nil {
		return response, err
	}
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-timeToReply))
		defer cancel()
	}
	var jobs errgroup.Group
	jobs.SetLimit(jobsAtOnce)
	for _, t := range touches {
		jobs.Go(func() error {
			t.err = a.catchUp(ctx, t.job)
			return t.err
		})
	}
	if jobs.Wait() != nil {
		first := touches[slices.IndexFunc(touches, func(t *touch) bool { return t.err != nil })]
		a.Log.ErrorContext(ctx, "a job's event could not be sent, and Lambda will retry it",
			"job", first.job, "error", retry.Message(first.err), "remedy", retry.Remedy(first.err))
		response.BatchItemFailures = []events.DynamoDBBatchItemFailure{{ItemIdentifier: first.sequence}}
	}
	return response, nil
}

func (a *Announcer) touchesIn(event []byte) (touches []*touch, _ error) {
	var batch events.DynamoDBEvent
	if err := json.Unmarshal(event, &batch); err != nil {
		return nil, fmt.Errorf("the event is not from a DynamoDB stream: %w", err)
	}
	seen := map[string]bool{}
	for _, r := range batch.Records {
		if !strings.Contains(r.EventSourceArn, a.Status.Name+"/stream/") {
			return nil, fmt.Errorf("the event is from %s, which is not the stream of status table %s; "+
				"a table's changes must come through Kinesis", r.EventSourceArn, a.Status.Name)
		}
		job, ok := jobstatus.JobOf(text(r.Change.Keys["pk"]), text(r.Change.Keys["sk"]))
		// An item that expires ends nothing, and its job may be older than the bus.
		if ok && !seen[job] && r.EventName != string(events.DynamoDBOperationTypeRemove) {
			seen[job], touches = true, append(touches, &touch{job: job, sequence: r.Change.SequenceNumber})
		}
	}
	return touches, nil
}

func text(value events.DynamoDBAttributeValue) string {
	if value.DataType() != events.DataTypeString {
		return ""
	}
	return value.String()
}
