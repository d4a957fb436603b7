package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/stream"
)

const (
	// runningPatience is for a mapping that has long been reading. Its batching window comes on top.
	runningPatience = 2 * time.Minute
	// startUpTime covers the "several minutes" that Lambda may need to start reading for a new or changed mapping.
	startUpTime = 10 * time.Minute
	// A probe that is not counted at once says why it is waiting, first after firstNote and then every noteEvery.
	firstNote, noteEvery = 3 * time.Second, 30 * time.Second
)

// Probe sends a record through each shard, as one job, and adds how long the worker took to count them all. With a timeout
// of zero, it waits as long as the mapping may need. tell gets a sentence now and then while it waits.
func (r *Report) Probe(ctx context.Context, d *deployment.Deployment, timeout time.Duration, tell func(string)) {
	switch {
	case r.noProbe != "":
		r.add("probe", unchecked("none was sent, because %s", r.noProbe).fix("fix that first"))
	case d.Stream == "":
		r.add("probe", unnamed(deployment.Stream))
	case d.StatusTable == "":
		r.add("probe", unnamed(deployment.StatusTable))
	default:
		p := &probe{Deployment: d, mapping: r.mapping, tell: tell, nextNote: time.Now().Add(firstNote)}
		p.patience = cmp.Or(timeout, p.neededPatience())
		p.deadline = time.Now().Add(p.patience)
		r.add("probe", p.run(ctx))
	}
}

type probe struct {
	*deployment.Deployment
	// mapping is nil if it was not read.
	mapping            *mapping
	tell               func(string)
	patience           time.Duration
	deadline, nextNote time.Time
}

func (p *probe) window() time.Duration {
	if p.mapping == nil {
		return 0
	}
	return time.Duration(aws.ToInt32(p.mapping.MaximumBatchingWindowInSeconds)) * time.Second
}

// startUpLeft is how much longer Lambda may need to start reading. A mapping that was not read may be new.
func (p *probe) startUpLeft() time.Duration {
	switch m := p.mapping; {
	case m == nil || aws.ToString(m.State) != mappings.Enabled:
		return startUpTime
	case m.LastModified == nil:
		return 0
	default:
		return min(max(startUpTime-time.Since(*m.LastModified), 0), startUpTime)
	}
}

func (p *probe) neededPatience() time.Duration {
	return max(p.startUpLeft(), runningPatience).Round(time.Second) + p.window()
}

// reason says why a record may not have been counted yet.
func (p *probe) reason() string {
	const mayNeed = "Lambda may need several minutes to start reading"
	reason := "The probe's records come after all that is already on the stream, so the worker may be behind, or failing"
	switch m := p.mapping; {
	case m == nil:
		reason = "The mapping was not read. If it is new, " + mayNeed
	case aws.ToString(m.State) != mappings.Enabled:
		reason = fmt.Sprintf("The mapping was %s, and %s", aws.ToString(m.State), mayNeed)
	case p.startUpLeft() > 0:
		reason = fmt.Sprintf("The mapping was created or changed %s ago, and %s", max(time.Since(*m.LastModified), 0).Round(time.Second), mayNeed)
	}
	if p.window() > firstNote {
		reason += fmt.Sprintf(". Lambda also waits up to %s to fill a batch", p.window())
	}
	return reason
}

// run sends again while a mapping that starts at LATEST may be starting up, because it never reads what came before.
func (p *probe) run(ctx context.Context) Finding {
	for {
		until := p.deadline
		mayBeMissed := p.mapping != nil && p.mapping.StartingPosition == lambdatypes.EventSourcePositionLatest && p.startUpLeft() > 0
		if round := runningPatience + p.window(); mayBeMissed && time.Until(until) > round {
			until = time.Now().Add(round)
		}
		found, timedOut := p.sendAndWait(ctx, until)
		if !timedOut || until.Equal(p.deadline) || ctx.Err() != nil {
			return found
		}
		p.tell("Sending the probe again: the mapping starts at LATEST, so it may have missed the last one.")
	}
}

func (p *probe) sendAndWait(ctx context.Context, until time.Time) (_ Finding, timedOut bool) {
	client, job := kinesis.NewFromConfig(p.AWS), "probe-"+rand.Text()[:10]
	hashKeys, err := producer.ShardStarts(ctx, client, p.Stream)
	if err != nil {
		return unread("stream "+p.Stream, "kinesis:ListShards", err), false
	}
	status := p.Status()
	if err := status.Declare(ctx, job, int64(len(hashKeys))); err != nil {
		return notSent("table "+p.StatusTable, "dynamodb:UpdateItem", err), false
	}
	start := time.Now()
	if err := putOnEach(ctx, client, p.Stream, hashKeys, record.Probe(job)); err != nil {
		return notSent("stream "+p.Stream, "kinesis:PutRecords", err), false
	}
	waiting, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	shards := terminal.Some(len(hashKeys), "shard")
	counted, err := status.Wait(waiting, job, func(seen jobstatus.Status) {
		if seen.State == jobstatus.Running && !time.Now().Before(p.nextNote) {
			p.nextNote = time.Now().Add(noteEvery)
			p.tell(fmt.Sprintf("Waiting up to %s more for the probe, which has come through %d of %s. %s.",
				time.Until(p.deadline).Round(time.Second), seen.Processed, shards, p.reason()))
		}
	})
	switch {
	case err == nil && counted.Failed > 0:
		return fault("the worker got the probe's records, but failed %d of them", counted.Failed).fix("sluice report %s", job), false
	case err == nil:
		return ok("a record went through each of %s, and the worker counted them all within %s",
			shards, time.Since(start).Round(10*time.Millisecond)), false
	case waiting.Err() == nil:
		return unread("table "+p.StatusTable, "dynamodb:Query", err), false
	}
	return fault("after %s, the probe has come through %d of %s. %s", p.patience, counted.Processed, shards, p.reason()).
		fix("look at sluice top and the worker's log. To wait longer: sluice status %s --wait", job), true
}

func notSent(resource, action string, err error) Finding {
	return unchecked("the probe could not write to %s: %s", resource, retry.Message(err)).
		fix("run doctor with credentials that allow %s", action)
}

func putOnEach(ctx context.Context, client *kinesis.Client, streamName string, hashKeys []string, data []byte) error {
	const shardsAtOnce = 16
	name, arn := stream.Address(streamName)
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(shardsAtOnce)
	for _, hashKey := range hashKeys {
		entry := types.PutRecordsRequestEntry{Data: data, PartitionKey: aws.String("sluice-probe"), ExplicitHashKey: &hashKey}
		puts.Go(func() error {
			return retry.ForAWS().Do(ctx, func(ctx context.Context) error {
				request := &kinesis.PutRecordsInput{StreamName: name, StreamARN: arn, Records: []types.PutRecordsRequestEntry{entry}}
				out, err := client.PutRecords(ctx, request)
				if err == nil && aws.ToInt32(out.FailedRecordCount) > 0 {
					return &smithy.GenericAPIError{Code: aws.ToString(out.Records[0].ErrorCode), Message: aws.ToString(out.Records[0].ErrorMessage)}
				}
				return err
			})
		})
	}
	return puts.Wait()
}
