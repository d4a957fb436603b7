package doctor

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/sluice/sluice/internal/deployment"
)

const (
	// longestPause is what the template allows for Lambda's wait between two attempts at a batch.
	longestPause = time.Minute
	// fewestRetries lets a batch be handed back through the default hold of an outage.
	fewestRetries = 20
)

func (e *examination) checkStream(ctx context.Context) {
	const order, retention = "stream order", "stream retention"
	if e.Stream == "" {
		e.add(order, unnamed(deployment.Stream))
		e.add(retention, unnamed(deployment.Stream))
		return
	}
	summary, err := e.readStream(ctx)
	if err != nil {
		e.add(order, unread("stream "+e.Stream, "kinesis:DescribeStreamSummary", err))
		e.add(retention, unchecked("the stream was not read"))
		return
	}
	e.add(order, judgeOrder(summary.RecordDistributionStrategy))
	e.add(retention, e.judgeRetention(aws.ToInt32(summary.RetentionPeriodHours)))
}

func judgeOrder(strategy types.RecordDistributionStrategy) Finding {
	if strategy == types.RecordDistributionStrategyAuto {
		return warning("the stream's record distribution is AUTO, so the records of one item can arrive in any order").
			fix("name a version in the pipeline, or distribute by USER_PARTITION_KEY")
	}
	return ok("records with the same partition key go to the same shard")
}

func (e *examination) judgeRetention(hours int32) Finding {
	if e.mapping == nil {
		return unchecked("the stream keeps records for %d hours, and the mapping's retries are not known", hours)
	}
	fittingAt := func(timeoutSeconds int) int {
		attempt := time.Duration(timeoutSeconds)*time.Second + longestPause
		return min(int(time.Duration(hours)*time.Hour*9/10/attempt), 10_000)
	}
	// The remedy must still be right after a timeout that is too short has been raised.
	timeout := e.worker.timeoutSeconds()
	remedy := e.mapping.update("--maximum-retry-attempts " + strconv.Itoa(fittingAt(max(timeout, templateTimeout))))
	switch retries := int(*cmp.Or(e.mapping.MaximumRetryAttempts, aws.Int32(-1))); {
	case retries < 0:
		return fault("the mapping retries without end, so a batch that keeps failing expires after %d hours, and never reaches the bucket",
			hours).fix("check that the mapping has its on-failure destination, and then: %s", remedy)
	case retries > fittingAt(timeout):
		return warning("%d hours is short for %d retries: a batch that keeps failing may expire before it reaches the bucket", hours, retries).
			fix("keep the stream's records for longer, or: %s", remedy)
	case retries < fewestRetries:
		return warning("after only %d retries, an outage sends batches to the bucket, where they wait for a redrive", retries).fix("%s", remedy)
	default:
		return ok("the stream keeps records for %d hours, which outlasts the mapping's %d retries", hours, retries)
	}
}
