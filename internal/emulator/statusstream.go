package emulator

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/sluice/sluice/internal/announce"
	"github.com/sluice/sluice/internal/emulator/dynamo"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/retry"
)

// StatusStream acts as the status table's stream of keys, and as its mapping, which passes only jobs' items.
type StatusStream struct {
	arn string

	mu       sync.Mutex // guards the rest
	sequence int
	waiting  []events.DynamoDBEventRecord
}

// StatusStream starts a stream with the table's next write.
func (c *Cloud) StatusStream(table string) *StatusStream {
	s := &StatusStream{arn: dynamo.ARN(table) + "/stream/local"}
	c.OnWrite(table, s.append)
	return s
}

func (s *StatusStream) append(write front.Action) {
	if !strings.HasPrefix(write.Partition, "job#") {
		return
	}
	name := events.DynamoDBOperationTypeModify // The front cannot tell an insert.
	if write.Name == "DeleteItem" {
		name = events.DynamoDBOperationTypeRemove
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sequence++
	s.waiting = append(s.waiting, events.DynamoDBEventRecord{
		EventSource: announce.StreamSource, EventSourceArn: s.arn, EventName: string(name),
		Change: events.DynamoDBStreamRecord{
			ApproximateCreationDateTime: events.SecondsEpochTime{Time: time.Now()},
			SequenceNumber:              fmt.Sprintf("%021d", s.sequence),
			StreamViewType:              "KEYS_ONLY",
			Keys: map[string]events.DynamoDBAttributeValue{
				"pk": events.NewStringAttribute(write.Partition),
				"sk": events.NewStringAttribute(write.Sort),
			},
		},
	})
}

// Run delivers the stream until ctx ends. The same stream must not also be drained.
func (s *StatusStream) Run(ctx context.Context, function lambda.Handler) {
	for s.Drain(ctx, function) == nil && retry.Sleep(ctx, pollEvery) == nil {
		continue
	}
}

// Drain delivers the stream until all of it is checkpointed. It fails only if ctx ends first.
func (s *StatusStream) Drain(ctx context.Context, function lambda.Handler) error {
	const records, afterFailure = 100, time.Second
	for {
		s.mu.Lock()
		batch := s.waiting[:min(len(s.waiting), records)]
		s.mu.Unlock()
		if len(batch) == 0 {
			return nil
		}
		checkpointed := invokeWithChanges(ctx, function, batch)
		s.mu.Lock()
		s.waiting = s.waiting[checkpointed:]
		s.mu.Unlock()
		if checkpointed < len(batch) {
			if err := retry.Sleep(ctx, afterFailure); err != nil {
				return err
			}
		}
	}
}

// invokeWithChanges returns how many of the batch's records Lambda would checkpoint.
func invokeWithChanges(ctx context.Context, function lambda.Handler, batch []events.DynamoDBEventRecord) int {
	event, err := json.Marshal(events.DynamoDBEvent{Records: batch})
	if err != nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := function.Invoke(ctx, event)
	var response events.DynamoDBEventResponse
	if err != nil || ctx.Err() != nil || json.Unmarshal(reply, &response) != nil {
		return 0
	}
	checkpointed := len(batch)
	for _, failure := range response.BatchItemFailures {
		at := slices.IndexFunc(batch, func(r events.DynamoDBEventRecord) bool { return r.Change.SequenceNumber == failure.ItemIdentifier })
		checkpointed = min(checkpointed, max(at, 0))
	}
	return checkpointed
}
