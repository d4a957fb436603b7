package doctor

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"

	"github.com/sluice/sluice/internal/deployment"
)

// judgeEvents follows a job's end from the status table to the bus.
func (e *examination) judgeEvents(ctx context.Context, w *worker) Finding {
	bus := w.variables[deployment.EventBus.Variable]
	switch {
	case w.isLocal():
		return notOnLocal("event bus to check: it writes the events to its log")
	case bus == "":
		return ok("events are off, because the worker has no %s", deployment.EventBus.Variable)
	case e.notStatusTable:
		return noStatusTable
	case e.StatusTable == "":
		return unnamed(deployment.StatusTable)
	}
	// PutEvents to a bus that does not exist succeeds, so the worker cannot tell.
	if _, err := fetch(ctx, eventbridge.NewFromConfig(e.AWS).DescribeEventBus, &eventbridge.DescribeEventBusInput{Name: &bus}); err != nil {
		return unread("event bus "+bus, "events:DescribeEventBus", err)
	}
	table, err := e.readTable(ctx, e.StatusTable)
	if err != nil {
		return unread("table "+e.StatusTable, "dynamodb:DescribeTable", err)
	}
	if changes := table.StreamSpecification; changes == nil || !aws.ToBool(changes.StreamEnabled) {
		return fault("table %s has no stream, so the worker never learns that a job has ended", e.StatusTable).
			fix("aws dynamodb update-table --table-name %s --stream-specification StreamEnabled=true,StreamViewType=KEYS_ONLY", e.StatusTable)
	}
	// A stream that is turned off and on again has a new ARN, and its old mapping reads nothing.
	stream := aws.ToString(table.LatestStreamArn)
	switch m := e.mappingFrom(stream); {
	case m == nil:
		return fault("no mapping takes the present stream of table %s to function %s, so no event is sent", e.StatusTable, w.name).
			fix("aws lambda create-event-source-mapping --function-name %s --event-source-arn %s --starting-position TRIM_HORIZON %s",
				w.arn, stream, reportFailures)
	case m.paused():
		return fault("the status table's mapping is disabled, so no event is sent, and after 24 hours a job's event is lost").
			fix("%s", m.update("--enabled"))
	case m.failing():
		return fault("the last result of the status table's mapping is %s", *m.LastProcessingResult).
			fix("read the log of function %s, and check that its role may read the table's stream", w.name)
	case !m.takesPartialResponses():
		return fault("without ReportBatchItemFailures, an event that fails once is never sent").fix("%s", m.update(reportFailures))
	case !m.filters():
		return warning("the status table's mapping has no filter, so every write to that table invokes the worker").
			fix("filter on keys whose pk begins with job#, as the template does")
	}
	return ok("bus %s exists, and the status table's stream has an enabled mapping to the worker", bus)
}
