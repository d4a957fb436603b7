package sluice

import (
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// Retryable marks an error that may pass, such as a timeout. The transform is then called again with
// backoff, and the document becomes a dead letter only after its attempts. While every call fails in this
// way, the worker waits for the outage to end and spends none. Retryable(nil) is nil.
func Retryable(err error) error { return RetryAfter(err, 0) }

// RetryAfter is [Retryable] for a dependency that has said how long to wait, as with a Retry-After header. The transform
// is not called again for the document before that time has passed. RetryAfter(nil, wait) is nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return retry.Again(err, max(wait, 0))
}

// Fault marks an error that is the deployment's and not the document's, such as a missing permission or secret. The worker
// logs it and hands the batch back to Kinesis, and no document becomes a dead letter for it. The shard waits until the
// cause is mended, so never use it for an error that one document can cause. Fault(nil) is nil.
func Fault(err error) error {
	if err == nil {
		return nil
	}
	return retry.Fault(err, "the transform says that the deployment is at fault: mend what its error names")
}
