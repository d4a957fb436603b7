package retry

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Class says what to do about an error.
type Class int

const (
	// Permanent errors belong to the record. Whatever is not listed is permanent.
	Permanent Class = iota
	// Transient errors are retried.
	Transient
	// Deployment errors would hit every record alike: stop and keep the records on the stream.
	Deployment
)

// Classify returns the class of an error.
func Classify(err error) Class { return judge(err).class }

// IsThrottle reports whether err is any form of "slow down".
func IsThrottle(err error) bool { return judge(err).throttle }

// Remedy says what to change about a deployment's fault. It is empty for other errors.
func Remedy(err error) string { return judge(err).remedy }

// RequestedDelay is how long the dependency asked to be left alone, or zero.
func RequestedDelay(err error) time.Duration { return judge(err).delay }

// Again marks err as transient, to be retried no sooner than after.
func Again(err error, after time.Duration) error {
	return &marked{err, verdict{class: Transient, delay: after}}
}

// Throttled marks err as a throttle, to be retried no sooner than after.
func Throttled(err error, after time.Duration) error {
	return &marked{err, verdict{class: Transient, throttle: true, delay: after}}
}

// Fault marks err as the deployment's fault.
func Fault(err error, remedy string) error { return &marked{err, fault(remedy)} }

// Final marks err as permanent, whatever it wraps.
func Final(err error) error { return &marked{err, verdict{}} }

// Marked reports whether err was given its class by Again, Throttled, Fault or Final.
func Marked(err error) bool {
	_, ok := errors.AsType[*marked](err)
	return ok
}

// ConditionFailed reports whether a write, or any action of a transaction, failed its condition.
func ConditionFailed(err error) bool {
	if err == nil || Marked(err) {
		return false
	}
	_, failed := errors.AsType[*types.ConditionalCheckFailedException](err)
	return failed || len(FailedActions(err)) > 0
}

// FailedActions lists the actions of a transaction that failed their condition.
func FailedActions(err error) (indexes []int) {
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		for i, reason := range cancelled.CancellationReasons {
			if aws.ToString(reason.Code) == "ConditionalCheckFailed" {
				indexes = append(indexes, i)
			}
		}
	}
	return indexes
}

// HasCode reports whether AWS answered with one of some error codes.
func HasCode(err error, codes ...string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode())
}

// IsMissing reports whether err says that a table, a stream or a secret does not exist.
func IsMissing(err error) bool { return HasCode(err, "ResourceNotFoundException") }

// IsDenied reports whether err says that the caller's policy does not allow the call.
func IsDenied(err error) bool { return judge(err) == denied }

// Message is an error's text without the request ids that would make equal failures look different.
func Message(err error) string {
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err.Error()
	}
	cause := call.Err.Error()
	if api, ok := errors.AsType[smithy.APIError](call); ok {
		cause = api.ErrorCode() + ": " + api.ErrorMessage()
	} else if errors.Is(call, context.DeadlineExceeded) {
		cause = "no answer in time"
	} else if send, ok := errors.AsType[*smithyhttp.RequestSendError](call); ok {
		cause = send.Err.Error()
	}
	return strings.Replace(err.Error(), call.Error(), call.ServiceID+" "+call.OperationName+": "+cause, 1)
}

type marked struct {
	error
	verdict verdict
}

func (m *marked) Unwrap() error { return m.error }

func judge(err error) verdict {
	if err == nil {
		return verdict{}
	}
	if m, ok := errors.AsType[*marked](err); ok {
		return m.verdict
	}
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		return judgeTransaction(cancelled.CancellationReasons)
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		if listed, ok := lookUp(api.ErrorCode(), api.ErrorMessage()); ok {
			return listed
		}
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		switch status := response.HTTPStatusCode(); {
		case status == http.StatusTooManyRequests:
			return throttle
		case status == http.StatusRequestTimeout, status >= 500 && status != http.StatusNotImplemented:
			return transient
		case status == http.StatusUnauthorized, status == http.StatusForbidden:
			return denied
		case status == http.StatusOK:
			return transient // The call was accepted, but its reply was damaged: cut short, or a wrong checksum.
		}
	}
	return judgeNetwork(err)
}

// judgeTransaction retries only if every action that failed may succeed later.
func judgeTransaction(reasons []types.CancellationReason) verdict {
	var result verdict
	for _, reason := range reasons {
		code := aws.ToString(reason.Code)
		if code == "" || code == "None" {
			continue
		}
		listed, _ := lookUp(code, aws.ToString(reason.Message))
		if listed.class != Transient {
			return listed
		}
		if !result.throttle {
			result = listed
		}
	}
	return result
}

func judgeNetwork(err error) verdict {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault("check the endpoint's address and its TLS certificate")
	}
	_, network := errors.AsType[net.Error](err)
	if network || errors.Is(err, io.ErrUnexpectedEOF) {
		return transient
	}
	return verdict{}
}
