package retry_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

func code(name string) error { return fmt.Errorf("wrapped: %w", &smithy.GenericAPIError{Code: name}) }

func status(n int) error {
	return &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: &http.Response{StatusCode: n}}, Err: errors.New("unlisted")}
}

func cancelled(codes ...string) error {
	err := new(types.TransactionCanceledException)
	for _, c := range codes {
		err.CancellationReasons = append(err.CancellationReasons, types.CancellationReason{Code: &c})
	}
	return err
}

func TestClassify(t *testing.T) {
	for class, errs := range map[retry.Class][]error{
		retry.Transient: {
			code("ProvisionedThroughputExceededException"), code("ThrottlingException"), code("RequestLimitExceeded"),
			code("KMSThrottlingException"), code("KMS.ThrottlingException"), code("TransactionConflictException"),
			code("ReplicatedWriteConflictException"), code("TransactionInProgressException"),
			status(408), status(500), status(503), status(429), status(200),
			&net.OpError{Err: errors.New("refused")}, io.ErrUnexpectedEOF, context.DeadlineExceeded,
			cancelled("None", "ThrottlingError"), cancelled("TransactionConflict", "None"),
		},
		retry.Deployment: {
			code("AccessDeniedException"), code("ResourceNotFoundException"), code("UnrecognizedClientException"),
			code("AWS.SimpleQueueService.NonExistentQueue"), code("NoSuchBucket"), code("KMSDisabledException"), status(403),
			status(401), &tls.CertificateVerificationError{Err: errors.New("expired")},
			code("KMS.KMSInvalidStateException"), code("DecryptionFailure"), code("InvalidRequestException"),
			&smithy.GenericAPIError{Code: "ValidationException", Message: "KMS key disabled error: it is"},
			&smithy.GenericAPIError{Code: "ValidationException", Message: "KMS validation error: it is"},
			&types.TransactionCanceledException{CancellationReasons: []types.CancellationReason{
				{Code: new("ValidationError"), Message: new("KMS key disabled error")},
			}},
		},
		retry.Permanent: {
			code("ValidationException"), code("ConditionalCheckFailedException"), code("ItemCollectionSizeLimitExceededException"),
			code("NeverHeardOf"), status(400), status(501), errors.New("anything"),
			cancelled("ThrottlingError", "ConditionalCheckFailed"), cancelled("ValidationError"),
		},
	} {
		for i, err := range errs {
			Equal(t, fmt.Sprint("the class of error ", i, ", ", err), retry.Classify(err), class)
			Equal(t, fmt.Sprint("a remedy for ", err), retry.Remedy(err) != "", class == retry.Deployment)
		}
	}
}

func TestMessageLeavesOutWhatDiffersFromCallToCall(t *testing.T) {
	for want, cause := range map[string]error{
		"Denied: no":        fmt.Errorf("request id 7: %w", &smithy.GenericAPIError{Code: "Denied", Message: "no"}),
		"no answer in time": fmt.Errorf("request id 7: %w", context.DeadlineExceeded),
		"refused":           &smithyhttp.RequestSendError{Err: errors.New("refused")},
		"anything":          errors.New("anything"),
	} {
		err := fmt.Errorf("writing: %w", &smithy.OperationError{ServiceID: "DynamoDB", OperationName: "PutItem", Err: cause})
		Equal(t, "the message", retry.Message(err), "writing: DynamoDB PutItem: "+want)
	}
}

func TestTransactionIsAThrottleIfAnyOfItsActionsIs(t *testing.T) {
	Equal(t, "a throttle first, a throttle last, and none", []bool{
		retry.IsThrottle(cancelled("ThrottlingError", "TransactionConflict")),
		retry.IsThrottle(cancelled("TransactionConflict", "ThrottlingError")),
		retry.IsThrottle(cancelled("TransactionConflict", "")),
	}, []bool{true, true, false})
}

func TestDelaysGrowToTheCapAndSpreadOverTheirRange(t *testing.T) {
	for jitter, shares := range map[retry.Jitter][2]float64{retry.Full: {0, 1}, retry.Proportional: {1, 1.3}} {
		policy := retry.Policy{Base: 100 * time.Millisecond, Multiplier: 3, Cap: time.Second, Jitter: jitter}
		for failures, delay := range map[int]float64{1: 0.1, 2: 0.3, 3: 0.9, 4: 1, 5000: 1} {
			samples := make([]float64, 2000)
			for i := range samples {
				samples[i] = policy.Delay(failures).Seconds() / delay
			}
			low, high := slices.Min(samples)-shares[0], shares[1]-slices.Max(samples)
			if min(low, high) < -1e-6 || max(low, high) > 0.05 {
				t.Errorf("%s jitter after %d failures spans %.2f to %.2f of the delay", jitter, failures, slices.Min(samples), slices.Max(samples))
			}
		}
	}
}

func TestDefaultsFitTheFunctionsTimeout(t *testing.T) {
	for _, p := range []retry.Policy{retry.ForAWS(), retry.ForService()} {
		worst := p.Timeout
		for failures := 1; failures < p.Attempts; failures++ {
			worst += p.Delay(failures) + p.Timeout
		}
		if worst > 33*time.Second {
			t.Errorf("%+v takes up to %s", p, worst)
		}
	}
}

func TestRun(t *testing.T) {
	hang := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	always := func(err error) func(context.Context) error { return func(context.Context) error { return err } }
	for name, test := range map[string]struct {
		try      func(context.Context) error
		deadline time.Duration
		calls    int
		want     string
	}{
		"transient":                 {always(status(500)), time.Hour, 8, "retries exhausted"},
		"permanent":                 {always(code("ValidationException")), time.Hour, 1, "ValidationException"},
		"a fault":                   {always(code("AccessDenied")), time.Hour, 1, "AccessDenied"},
		"a panic":                   {func(context.Context) error { panic("boom") }, time.Hour, 1, "panic: boom"},
		"every attempt times out":   {hang, time.Hour, 8, "retries exhausted"},
		"the caller's time ends":    {hang, 4 * time.Second, 2, "out of time"},
		"a delay past the deadline": {always(retry.Again(io.EOF, time.Minute)), 30 * time.Second, 1, "out of time"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
				defer cancel()
				calls, err := retry.ForAWS().Run(ctx, retry.Call{Try: test.try})
				Equal(t, "calls", calls, test.calls)
				Refused(t, err, test.want)
			})
		})
	}
}
