package dlq

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"
)

func (q *Queue) deleteMessages(ctx context.Context, receipts []string) error {
	return q.withReceipts(ctx, "deleting", receipts, func(ctx context.Context, ids, receipts []string) (failedEntries, error) {
		entries := make([]types.DeleteMessageBatchRequestEntry, len(ids))
		for i := range entries {
			entries[i] = types.DeleteMessageBatchRequestEntry{Id: &ids[i], ReceiptHandle: &receipts[i]}
		}
		out, err := q.SQS.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &q.URL, Entries: entries})
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
}

func (q *Queue) hideMessages(ctx context.Context, receipts []string, hiddenFor time.Duration) error {
	return q.withReceipts(ctx, "giving back", receipts, func(ctx context.Context, ids, receipts []string) (failedEntries, error) {
		entries := make([]types.ChangeMessageVisibilityBatchRequestEntry, len(ids))
		for i := range entries {
			entries[i] = types.ChangeMessageVisibilityBatchRequestEntry{
				Id: &ids[i], ReceiptHandle: &receipts[i], VisibilityTimeout: int32(hiddenFor.Seconds()),
			}
		}
		out, err := q.SQS.ChangeMessageVisibilityBatch(ctx, &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &q.URL, Entries: entries})
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
}

type receiptCall func(ctx context.Context, ids, receipts []string) (failedEntries, error)

// withReceipts makes a batch call for every ten receipts.
func (q *Queue) withReceipts(ctx context.Context, doing string, receipts []string, call receiptCall) error {
	var calls errgroup.Group
	calls.SetLimit(2 * parallelCalls)
	for group := range slices.Chunk(receipts, entriesPerCall) {
		calls.Go(func() error {
			errs := q.batchCall(ctx, len(group), func(ctx context.Context, indexes []int) (failedEntries, error) {
				var ids, chosen []string
				for _, index := range indexes {
					ids, chosen = append(ids, strconv.Itoa(index)), append(chosen, group[index])
				}
				failed, err := call(ctx, ids, chosen)
				return slices.DeleteFunc(failed, isStale), err
			})
			if first := slices.IndexFunc(errs, func(err error) bool { return err != nil }); first >= 0 {
				return fmt.Errorf("%s messages of the dead-letter queue: %w", doing, errs[first])
			}
			return nil
		})
	}
	return calls.Wait()
}

// isStale reports whether the message is no longer in this reader's hands: it is gone, or has shown again.
func isStale(entry types.BatchResultErrorEntry) bool {
	stale := []string{"ReceiptHandleIsInvalid", "MessageNotInflight", "AWS.SimpleQueueService.MessageNotInflight", "InvalidParameterValue"}
	return slices.Contains(stale, aws.ToString(entry.Code))
}
