package dlq

import (
	"context"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/sluice/sluice/internal/retry"
)

// failedEntries are those of a batch call that failed inside a 200.
type failedEntries = []types.BatchResultErrorEntry

// batchCall makes one of SQS's batch calls for count entries, whose ids are their indexes, and retries
// those that fail inside a 200. It returns each entry's error.
func (q *Queue) batchCall(ctx context.Context, count int, call func(context.Context, []int) (failedEntries, error)) []error {
	errs := make([]error, count)
	waiting := make([]int, count)
	for i := range waiting {
		waiting[i] = i
	}
	if count == 0 {
		return nil
	}
	err := q.Retry.Do(ctx, func(ctx context.Context) (again error) {
		failed, err := call(ctx, waiting)
		if err != nil {
			return err
		}
		waiting = slices.DeleteFunc(waiting, func(index int) bool {
			id := strconv.Itoa(index)
			at := slices.IndexFunc(failed, func(entry types.BatchResultErrorEntry) bool { return aws.ToString(entry.Id) == id })
			errs[index] = nil
			if at >= 0 {
				errs[index] = entryError(failed[at])
			}
			if retry.Classify(errs[index]) != retry.Transient {
				return true
			}
			again = errs[index]
			return false
		})
		return again
	})
	for _, index := range waiting {
		errs[index] = err
	}
	return errs
}

func entryError(entry types.BatchResultErrorEntry) error {
	err := &smithy.GenericAPIError{Code: aws.ToString(entry.Code), Message: aws.ToString(entry.Message)}
	if !entry.SenderFault && retry.Classify(err) == retry.Permanent {
		return retry.Again(err, 0)
	}
	return err
}
