package sluice

import (
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// Retryable wraps an error that another attempt may not have, such as a timeout. Sluice then calls the transform again with
// backoff, and the document becomes a dead letter only after its last attempt. Retryable(nil) is nil.
//
// If the transform fails in this way for every document, that is an outage. The shard then waits, and uses no attempts, for
// up to the pipeline file's retry.hold, which is 10 minutes by default.
func Retryable(err error) error { return RetryAfter(err, 0) }

// RetryAfter is [Retryable] for a dependency that has said how long to wait, as with a Retry-After header. The transform
// is not called again for the document before that time has passed. RetryAfter(nil, wait) is nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return retry.Again(err, max(wait, 0))
}

// Fault wraps an error that means the deployment is wrong, such as a missing permission or secret. The worker logs it, the
// records stay on the stream, and Lambda sends the batch again. No document becomes a dead letter. Fault(nil) is nil.
//
// The shard waits until you fix the cause. So never use Fault for an error that one bad document can cause, or that document
// will block its shard.
func Fault(err error) error {
	if err == nil {
		return nil
	}
	return retry.Fault(err, "the transform says that the deployment is at fault: fix what its error names")
}
