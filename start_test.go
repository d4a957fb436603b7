package sluice_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// invoker gives a function that invokes a new handler for the bed's deployment, and returns its response.
func invoker(t *testing.T, b *Bed, transform sluice.Transform, config aws.Config) func([]record.Record) string {
	t.Helper()
	for _, setting := range deployment.All {
		t.Setenv(setting.Variable, *setting.Field(&b.Settings))
	}
	handler := Must(sluice.NewHandler(transform, sluice.WithAWSConfig(config), sluice.WithLogger(b.Log.Logger())))(t)
	return func(records []record.Record) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		return string(Must(handler.Invoke(ctx, Must(record.EncodeEvent(records))(t)))(t))
	}
}

const nothingHandedBack = `{"batchItemFailures":[]}`

func putData(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	return []sluice.Write{sluice.Put(sluice.Key{"pk": string(doc.Data), "sk": "s"})}, nil
}

func TestHandlerKeepsTheConfigsMiddlewareButNotItsRetries(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var operations, attempts atomic.Int64
		count := func(calls *atomic.Int64, id string) middleware.FinalizeMiddleware {
			return middleware.FinalizeMiddlewareFunc(id, func(
				ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
			) (middleware.FinalizeOutput, middleware.Metadata, error) {
				calls.Add(1)
				return next.HandleFinalize(ctx, in)
			})
		}
		config := b.AWS.Copy()
		config.Retryer, config.RetryMaxAttempts = func() aws.Retryer { return retry.NewStandard() }, 5
		config.APIOptions = append(config.APIOptions,
			func(s *middleware.Stack) error {
				return s.Finalize.Add(count(&operations, "outside"), middleware.Before)
			},
			func(s *middleware.Stack) error { return s.Finalize.Add(count(&attempts, "inside"), middleware.After) })
		b.FailFirst(2, b.Writes, front.Fault{Code: front.ServerError})
		Equal(t, "the response", invoker(t, b, putData, config)(b.Records("{}")), nothingHandedBack)
		b.WantItems(`{"pk":"{}","sk":"s"}`)
		Equal(t, "the middleware ran", operations.Load() > 2, true)
		Equal(t, "one attempt for each operation", attempts.Load(), operations.Load())

		_, err := sluice.NewHandler(putData, sluice.WithAWSConfig(aws.Config{}))
		Refused(t, err, "WithAWSConfig has no region")
	})
}

func TestFaultHandsTheBatchBackAndFailsNoDocument(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		denied := errors.New("the role may not read the price list")
		invoke := invoker(t, b, func(ctx context.Context, doc sluice.Document) ([]sluice.Write, error) {
			writes, _ := putData(ctx, doc)
			return writes, sluice.Fault(denied)
		}, b.AWS)
		records := b.Records(Many(2, `{"n":%d}`)...)
		Contains(t, invoke(records), records[0].Position.Sequence)
		b.WantItems()
		b.WantLetters()
		Contains(t, b.Log.String(), `"level":"ERROR"`, "the deployment is at fault", denied.Error())

		denied = nil
		Equal(t, "once it is mended", invoke(records), nothingHandedBack)
		Equal(t, "the items", len(b.Items()), 2)
	})
}

func TestRetryAfterIsWaitedFor(t *testing.T) {
	Equal(t, "for nil", sluice.RetryAfter(nil, time.Second), nil)
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var calls []time.Time
		invoke := invoker(t, b, func(ctx context.Context, doc sluice.Document) ([]sluice.Write, error) {
			if strings.Contains(string(doc.Data), "slow") {
				calls = append(calls, time.Now())
				if len(calls) == 1 {
					return nil, sluice.RetryAfter(errors.New("429"), 7*time.Second)
				}
			}
			return putData(ctx, doc)
		}, b.AWS)
		Equal(t, "the response", invoke(b.Records(`{"slow":1}`, "{}")), nothingHandedBack)
		Equal(t, "the calls", len(calls), 2)
		Equal(t, "it waited", calls[1].Sub(calls[0]) >= 7*time.Second, true)
	})
}
