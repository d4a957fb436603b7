package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/cli/internal/mappings"
)

type mapping types.EventSourceMappingConfiguration

func (m *mapping) source() string   { return aws.ToString(m.EventSourceArn) }
func (m *mapping) function() string { return aws.ToString(m.FunctionArn) }

// stream is the ARN of the stream, also where the mapping reads it through a consumer.
func (m *mapping) stream() string { return mappings.Mapping(*m).StreamARN() }

func (m *mapping) readsKinesis() bool { return strings.Contains(m.source(), ":kinesis:") }

func (m *mapping) functionName() string {
	_, name, _ := strings.Cut(m.function(), ":function:")
	return name
}

func (m *mapping) describe() string {
	return "function " + m.functionName() + " (mapping " + aws.ToString(m.UUID) + ")"
}

// update is the command that changes the mapping.
func (m *mapping) update(options string) string {
	return "aws lambda update-event-source-mapping --uuid " + aws.ToString(m.UUID) + " " + options
}

func (m *mapping) paused() bool { return mappings.Mapping(*m).Paused() }

// howToResume also gives the command for one mapping alone, because sluice resume enables both.
func (m *mapping) howToResume() string {
	return "find out why it was paused. When that is over, run sluice resume, or for this mapping alone: " + m.update("--enabled")
}

func (m *mapping) failing() bool {
	return strings.HasPrefix(aws.ToString(m.LastProcessingResult), "PROBLEM")
}

func (m *mapping) filters() bool { return m.FilterCriteria != nil && len(m.FilterCriteria.Filters) > 0 }

func (m *mapping) takesPartialResponses() bool {
	return slices.Contains(m.FunctionResponseTypes, types.FunctionResponseTypeReportBatchItemFailures)
}

const reportFailures = "--function-response-types ReportBatchItemFailures"

var noMapping = unchecked("the stream's mapping was not found")

// checkMapping checks the mapping from the stream to the worker.
func (e *examination) checkMapping(ctx context.Context) {
	for _, check := range []struct {
		name  string
		judge func(*mapping) Finding
	}{
		{"mapping state", judgeState},
		{"partial responses", judgeResponses},
		{"parallelization", judgeParallelization},
		{"bisection", judgeBisection},
		{"on-failure destination", func(m *mapping) Finding { return e.judgeDestination(ctx, m) }},
		{"delivery", judgeDelivery},
	} {
		if e.mapping == nil {
			e.add(check.name, noMapping)
		} else {
			e.add(check.name, check.judge(e.mapping))
		}
	}
	if e.mapping != nil && e.mapping.paused() {
		e.noProbe = "the stream's mapping is paused"
	}
}

func judgeState(m *mapping) Finding {
	switch state := aws.ToString(m.State); {
	case m.paused():
		return fault("paused: the mapping is disabled, so records wait on the stream until they expire").fix("%s", m.howToResume())
	case state == "Deleting":
		return fault("the mapping is being deleted, so the worker will get no more records").
			fix("if a deploy is under way, let it end, and run doctor again")
	case m.failing():
		return fault("Lambda cannot get records through the worker. It says: %s", *m.LastProcessingResult).
			fix("fix the other faults in this report; if there are none, read the log of function %s", m.functionName())
	case state != mappings.Enabled:
		return warning("the mapping is %s, and Lambda may need several minutes to start reading", state).
			fix("wait, or run sluice doctor --probe, which waits for it")
	}
	return ok("the mapping to function %s is enabled, and Lambda reports no problem", m.functionName())
}

func judgeResponses(m *mapping) Finding {
	if !m.takesPartialResponses() {
		return fault("ReportBatchItemFailures is off, so Lambda skips the records that the worker could not finish, and they are lost").
			fix("%s", m.update(reportFailures))
	}
	return ok("ReportBatchItemFailures is on")
}

func judgeParallelization(m *mapping) Finding {
	if factor := aws.ToInt32(m.ParallelizationFactor); factor > 1 {
		return fault("ParallelizationFactor is %d, so a batch can overtake an earlier one. "+
			"The worker then takes the earlier records for finished, and skips them", factor).
			fix("%s", m.update("--parallelization-factor 1"))
	}
	return ok("a shard has one invocation at a time")
}

func judgeBisection(m *mapping) Finding {
	if aws.ToBool(m.BisectBatchOnFunctionError) {
		return warning("BisectBatchOnFunctionError is on. If the worker keeps crashing, one record uses up all the retries, "+
			"and the rest of its batch expires before it can reach the bucket").
			fix("%s", m.update("--no-bisect-batch-on-function-error"))
	}
	return ok("BisectBatchOnFunctionError is off")
}

func (e *examination) judgeDestination(ctx context.Context, m *mapping) Finding {
	destination := ""
	if m.DestinationConfig != nil && m.DestinationConfig.OnFailure != nil {
		destination = aws.ToString(m.DestinationConfig.OnFailure.Destination)
	}
	const remedy = "make the worker's bucket %s the mapping's OnFailure destination, and allow the role s3:PutObject and s3:ListBucket there"
	switch {
	case destination == "":
		return fault("the mapping has none, so a batch that Lambda stops retrying is lost").fix(remedy, e.Bucket)
	case !strings.Contains(destination, ":s3:::"):
		return fault("when Lambda stops retrying a batch, %s gets only its sequence numbers, and not its records", destination).
			fix(remedy, e.Bucket)
	case !strings.HasSuffix(destination, ":s3:::"+e.Bucket):
		return warning("abandoned batches go to %s, where sluice redrive does not look", destination).fix(remedy, e.Bucket)
	}
	switch err := e.reachBucket(ctx); {
	case isMissing(err):
		return fault("bucket %s does not exist, so a batch that Lambda stops retrying is lost", e.Bucket).fix(`see the check "bucket"`)
	case err != nil:
		return unchecked("the mapping names bucket %s, which could not be read", e.Bucket)
	}
	return ok("abandoned batches go to bucket %s", e.Bucket)
}

// judgeDelivery looks for settings under which Lambda keeps records from the worker.
func judgeDelivery(m *mapping) Finding {
	switch age := aws.ToInt32(m.MaximumRecordAgeInSeconds); {
	case age > 0:
		return warning("Lambda discards records older than %d s, also those that the worker has not seen", age).
			fix("%s", m.update("--maximum-record-age-in-seconds -1"))
	case m.filters():
		return warning("the mapping has a filter. A filter on data drops all aggregated and compressed records, and no job counts them").
			fix("first deploy the same rule as the pipeline's skip_when, and then remove the filter")
	case m.stream() != m.source():
		return warning("with enhanced fan-out, Lambda unpacks KPL aggregates itself, and can lose the records inside").
			fix("send with --no-aggregate, and turn aggregation off in other producers")
	case m.StartingPosition == types.EventSourcePositionLatest:
		return warning("the mapping starts at LATEST, so it can miss records that arrive while it is being created or updated").
			fix("after each change to the mapping, run sluice verify. Do not just change StartingPosition: a new mapping loses this one's place")
	}
	return ok("the mapping has no filter and no maximum record age")
}
