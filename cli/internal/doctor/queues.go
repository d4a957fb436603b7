package doctor

import (
	"context"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/internal/deployment"
)

const (
	queueRetention  = 14 * 24 * 60 * 60
	maxMessageBytes = 1 << 20
)

type queue struct {
	url        string
	attributes map[string]string
}

func (q queue) number(attribute string) int {
	n, _ := strconv.Atoi(q.attributes[attribute]) // SQS always gives the numbers that are asked for here.
	return n
}

// update is the command that changes an attribute.
func (q queue) update(attribute string, value int) string {
	return "aws sqs set-queue-attributes --queue-url " + q.url + " --attributes " + attribute + "=" + strconv.Itoa(value)
}

// judgeQueue checks the settings that the dead-letter and parking queues both need.
func (e *examination) judgeQueue(ctx context.Context, url string) (queue, Finding) {
	switch q, err := e.readQueue(ctx, url); {
	case err != nil:
		return q, unread("queue "+url, "sqs:GetQueueAttributes", err)
	case q.attributes["FifoQueue"] == "true":
		return q, fault("it is a FIFO queue, which refuses the worker's messages").fix("give the worker a standard queue")
	case q.attributes["RedrivePolicy"] != "":
		return q, fault("the queue has a redrive policy, which moves a message out of Sluice's sight once it has been read a few times").
			fix("remove the queue's RedrivePolicy, and move back the messages that it has taken")
	default:
		return q, ok("a standard queue")
	}
}

func (e *examination) judgeDeadLetters(ctx context.Context) Finding {
	if e.QueueURL == "" {
		return unnamed(deployment.Queue)
	}
	q, found := e.judgeQueue(ctx, e.QueueURL)
	switch seconds, bytes := q.number("MessageRetentionPeriod"), q.number("MaximumMessageSize"); {
	case found.Verdict != OK:
		return found
	case seconds < queueRetention:
		return warning("dead letters expire after %d hours, and could be kept for 14 days", seconds/3600).
			fix("%s", q.update("MessageRetentionPeriod", queueRetention))
	case bytes < maxMessageBytes:
		return warning("the queue takes messages of only %d bytes, so each larger dead letter costs an extra call", bytes).
			fix("%s", q.update("MaximumMessageSize", maxMessageBytes))
	}
	return ok("a standard queue that keeps dead letters for 14 days")
}

func (e *examination) judgeParking(ctx context.Context, w *worker) Finding {
	url := w.variables[deployment.ParkQueue.Variable]
	switch url {
	case "":
		return ok("parking is off, because the worker has no %s; a hot key then delays its whole shard", deployment.ParkQueue.Variable)
	case e.QueueURL:
		return fault("the parking queue is the dead-letter queue, so parcels and dead letters get mixed").
			fix("give %s a queue of its own", deployment.ParkQueue.Variable)
	}
	q, found := e.judgeQueue(ctx, url)
	if found.Verdict != OK {
		return found
	}
	switch m := e.mappingFrom(q.attributes["QueueArn"]); {
	case m == nil:
		return fault("no mapping takes parcels from %s to function %s, so parked documents are never written", url, w.name).
			fix("aws lambda create-event-source-mapping --function-name %s --event-source-arn %s --batch-size 1 %s %s",
				w.arn, q.attributes["QueueArn"], reportFailures, fewWorkers)
	case q.number("MessageRetentionPeriod") < queueRetention:
		return fault("the queue drops a parcel after %d hours, and the worker counts on 14 days", q.number("MessageRetentionPeriod")/3600).
			fix("%s", q.update("MessageRetentionPeriod", queueRetention))
	case q.number("VisibilityTimeout") < w.timeoutSeconds():
		return warning("the queue shows a parcel again after %d s, while the worker may still be writing it", q.number("VisibilityTimeout")).
			fix("%s", q.update("VisibilityTimeout", w.timeoutSeconds()))
	default:
		return judgeParkMapping(m)
	}
}

const fewWorkers = "--scaling-config MaximumConcurrency=4"

func judgeParkMapping(m *mapping) Finding {
	switch {
	case m.paused():
		return fault("paused: the queue's mapping is disabled, so parked documents are not written").fix("%s", m.howToResume())
	case !m.takesPartialResponses():
		return fault("ReportBatchItemFailures is off, so Lambda deletes the parcels that the worker could not finish").
			fix("%s", m.update(reportFailures))
	case m.filters():
		return fault("the queue's mapping has a filter, and Lambda deletes each parcel that does not match").
			fix("%s", m.update("--filter-criteria {}"))
	case aws.ToInt32(m.BatchSize) > 1:
		return warning("an invocation gets up to %d parcels, and may have time for only one", *m.BatchSize).fix("%s", m.update("--batch-size 1"))
	case m.ScalingConfig == nil || m.ScalingConfig.MaximumConcurrency == nil:
		return warning("the queue's mapping has no maximum concurrency, so many invocations may write to one hot key at once").
			fix("%s", m.update(fewWorkers))
	}
	return ok("up to %d invocations at once write the parked documents", *m.ScalingConfig.MaximumConcurrency)
}
