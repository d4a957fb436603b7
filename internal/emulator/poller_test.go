package emulator_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func payloadsOf(batch []record.Record) string {
	var text strings.Builder
	for _, r := range batch {
		text.Write(r.Data)
	}
	return text.String()
}

func closedChannel() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}

func TestAFunctionErrorRepeatsTheWholeBatch(t *testing.T) {
	type response = events.KinesisEventResponse
	const whole, twice = "abcXefgh", "abcXefgh abcXefgh"
	for name, test := range map[string]struct {
		fail                 func(ctx context.Context, sequence string) (response, error)
		invocations, givenUp string
	}{
		"an error": {func(context.Context, string) (response, error) { return response{}, errors.New("crashed") }, twice, whole},
		"a timeout": {func(ctx context.Context, _ string) (response, error) {
			<-ctx.Done()
			return response{}, nil
		}, twice, whole},
		"records handed back": {func(_ context.Context, sequence string) (response, error) {
			return response{BatchItemFailures: []events.KinesisBatchItemFailure{{ItemIdentifier: sequence}}}, nil
		}, "abcXefgh Xefgh Xefgh", "Xefgh"},
	} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			stream := kinesis.NewFromConfig(b.AWS)
			for _, payload := range []byte(whole) {
				put := &kinesis.PutRecordInput{StreamName: &b.Stream, PartitionKey: aws.String("k"), Data: []byte{payload}}
				Must(stream.PutRecord(t.Context(), put))(t)
			}
			var invocations, givenUp []string
			handler := func(ctx context.Context, event []byte) (response, error) {
				batch := Must(record.ParseEvent(event))(t)
				invocations = append(invocations, payloadsOf(batch))
				if at := slices.IndexFunc(batch, func(r record.Record) bool { return string(r.Data) == "X" }); at >= 0 {
					return test.fail(ctx, batch[at].Position.Sequence)
				}
				return response{}, nil
			}
			poller := emulator.Poller{
				Deployment: b.Deployment, Attempts: 2, NewHandler: func() (emulator.Handler, error) { return handler, nil },
				GiveUp: func(_ context.Context, batch []record.Record) error {
					givenUp = append(givenUp, payloadsOf(batch))
					return nil
				},
			}
			Check(t, poller.Run(t.Context(), closedChannel()))
			Equal(t, "the invocations after "+name, strings.Join(invocations, " "), test.invocations)
			Equal(t, "what was given up after "+name, givenUp, []string{test.givenUp})
		})
	}
}

func TestPollerIsNotMisledByALateDepth(t *testing.T) {
	Virtual(t, Options{Parking: true}, func(t *testing.T, b *Bed) {
		Must(b.SQS.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &b.ParkQueueURL, MessageBody: aws.String("parcel")}))(t)
		deliveries := 0
		failsOnce := func(context.Context, []byte) (_ events.SQSEventResponse, err error) {
			deliveries++
			if deliveries == 1 {
				err = errors.New("crashed")
			}
			return events.SQSEventResponse{}, err
		}
		Check(t, emulator.Poller{Deployment: b.Deployment, Parcels: failsOnce}.Drain(t.Context(), closedChannel()))
		Equal(t, "deliveries", deliveries, 2)
	})
}
