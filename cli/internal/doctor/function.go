package doctor

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// templateTimeout is the worker's, in seconds. The thresholds for retries and write capacity assume it.
	templateTimeout = 60
	// shortTimeout leaves too little time for the retries of one call, which take up to 30 s.
	shortTimeout = 30
	// leastMemory is the least that the template allows, in MB.
	leastMemory = 256
)

func (e *examination) checkFunction(ctx context.Context) {
	e.addOfWorker("function", judgeFunction)
	e.addOneOfWorker("concurrency", func(w *worker) Finding { return e.judgeConcurrency(ctx, w) })
	e.addOneOfWorker("worker code", func(w *worker) Finding { return e.judgeCode(ctx, w) })
}

func judgeFunction(w *worker) (complaints []Finding) {
	complain := func(f Finding) { complaints = append(complaints, f) }
	configure := "aws lambda update-function-configuration --function-name " + w.name
	switch {
	case w.State == types.StateFailed:
		complain(fault("function %s has the state Failed: %s", w.name, aws.ToString(w.StateReason)).fix("remove that cause, and deploy again"))
	case w.State != "" && w.State != types.StateActive:
		complain(warning("function %s is %s, so Lambda cannot invoke it now: %s", w.name, w.State, aws.ToString(w.StateReason)).
			fix("run doctor again in a few minutes"))
	case w.LastUpdateStatus == types.LastUpdateStatusFailed:
		complain(warning("the last update of function %s failed: %s", w.name, aws.ToString(w.LastUpdateStatusReason)).
			fix("remove that cause, and deploy again"))
	}
	const longer = "%s --timeout %d ; the parking queue's visibility timeout must be at least as long"
	switch seconds := w.timeoutSeconds(); {
	case seconds <= int(retry.ForAWS().Timeout.Seconds()):
		complain(fault("the timeout is %d s, which one slow call can use up, so the same batch can fail again and again", seconds).
			fix(longer, configure, templateTimeout))
	case seconds < shortTimeout:
		complain(warning("the timeout is %d s, which leaves the worker little time to retry a write", seconds).
			fix(longer, configure, templateTimeout))
	}
	if memory := aws.ToInt32(w.MemorySize); memory < leastMemory && !w.isLocal() {
		complain(warning("the function has %d MB of memory, which a large batch can exceed", memory).
			fix("%s --memory-size %d , or more", configure, leastMemory))
	}
	if w.PackageType != types.PackageTypeImage && !w.isLocal() && !strings.HasPrefix(string(w.Runtime), "provided") {
		complain(fault("the runtime is %s, which does not start the worker's bootstrap", w.Runtime).
			fix("%s --runtime provided.al2023", configure))
	}
	return orElse(complaints, ok("function %s has a timeout of %d s, and Lambda reports no problem", w.name, w.timeoutSeconds()))
}

func (e *examination) judgeConcurrency(ctx context.Context, w *worker) Finding {
	// Reserved concurrency belongs to the whole function, so ask without an alias.
	out, err := e.readFunction(ctx, w.unqualified())
	if err != nil {
		return notRead("function "+w.name, "lambda:GetFunction", err)
	}
	if out.Concurrency == nil || out.Concurrency.ReservedConcurrentExecutions == nil {
		return ok("the function has no reserved concurrency to limit it")
	}
	reserved := int(*out.Concurrency.ReservedConcurrentExecutions)
	if reserved == 0 {
		e.noProbe = "the worker's reserved concurrency is 0"
		return fault("reserved concurrency is 0, so Lambda never invokes the worker, and records wait on the stream until they expire").
			fix("someone may have stopped the worker on purpose. If not: aws lambda delete-function-concurrency --function-name %s", w.name)
	}
	summary, err := e.readStream(ctx)
	if err != nil {
		return unchecked("reserved concurrency is %d, and the stream's number of shards was not read", reserved)
	}
	shards := int(aws.ToInt32(summary.OpenShardCount))
	needed := shards + e.invocationsBesideShards(w)
	if reserved < needed {
		return warning("reserved concurrency is %d, but %s and the worker's other mappings can use %d, so shards wait for each other",
			reserved, terminal.Some(shards, "shard"), needed).
			fix("aws lambda put-function-concurrency --function-name %s --reserved-concurrent-executions %d", w.name, needed)
	}
	return ok("reserved concurrency is %d, and the mappings need %d", reserved, needed)
}

// invocationsBesideShards is how many invocations the mappings of the parking queue and the status table need at once.
func (e *examination) invocationsBesideShards(w *worker) (count int) {
	for _, m := range e.allMappings {
		switch {
		case !w.isTargetOf(m) || mappings.Mapping(m).ReadsStream(e.Stream):
		case m.ScalingConfig != nil && m.ScalingConfig.MaximumConcurrency != nil:
			count += int(*m.ScalingConfig.MaximumConcurrency)
		default:
			count++
		}
	}
	return count
}
