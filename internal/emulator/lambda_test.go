package emulator_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/emulator"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestADisabledMappingEndsItsInvocationAndBeginsNoOther(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		ctx, stop := context.WithCancel(t.Context())
		var polling sync.WaitGroup
		defer polling.Wait()
		defer stop()
		var invocations atomic.Int64
		poller := emulator.Poller{Deployment: b.Deployment, Lambda: new(emulator.Lambda)}
		poller.Lambda.Deploy("worker", b.Settings, 1)
		poller.Parcels = func(context.Context, []byte) (response events.SQSEventResponse, _ error) {
			invocations.Add(1)
			time.Sleep(10 * time.Second)
			return response, nil
		}
		polling.Go(func() { _ = poller.Drain(ctx, nil) }) // It ends only with its context.
		client := lambda.NewFromConfig(emulator.New(poller.Lambda).Config())
		id := Must(client.ListEventSourceMappings(ctx, &lambda.ListEventSourceMappingsInput{}))(t).EventSourceMappings[1].UUID
		enable := func(enabled bool) (*lambda.UpdateEventSourceMappingOutput, error) {
			return client.UpdateEventSourceMapping(ctx, &lambda.UpdateEventSourceMappingInput{UUID: id, Enabled: &enabled})
		}
		park := func(wait time.Duration) {
			Must(b.SQS.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &b.ParkQueueURL, MessageBody: new("parcel")}))(t)
			time.Sleep(wait)
		}

		park(time.Second)
		Equal(t, "during an invocation", *Must(enable(false))(t).State, "Disabling")
		_, err := enable(true)
		Refused(t, err, "ResourceInUseException")
		// A poll that began before the mapping was disabled may still take a parcel, as on AWS. Let any such poll end.
		time.Sleep(time.Second)
		park(time.Hour)
		Equal(t, "after it", *Must(client.GetEventSourceMapping(ctx, &lambda.GetEventSourceMappingInput{UUID: id}))(t).State, "Disabled")
		Equal(t, "invocations", invocations.Load(), 1)
		Must(enable(true))(t)
		time.Sleep(time.Minute)
		Equal(t, "invocations", invocations.Load(), 2)
	})
}
