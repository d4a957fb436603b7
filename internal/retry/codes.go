package retry

import (
	"strings"
	"time"
)

type verdict struct {
	class    Class
	throttle bool
	remedy   string
	delay    time.Duration
}

func fault(remedy string) verdict { return verdict{class: Deployment, remedy: remedy} }

var (
	transient   = verdict{class: Transient}
	throttle    = verdict{class: Transient, throttle: true}
	denied      = fault("grant this call to the role or user that makes it")
	credentials = fault("renew the AWS credentials, and check the region and the clock")
	missing     = fault("check that the table, stream or secret exists in this account and region, and that the setting names it")
	noQueue     = fault("check that the queue exists and that DLQ_URL names it")
	noBucket    = fault("check that the bucket exists in this region and that PAYLOAD_BUCKET names it")
	unusableKey = fault("enable the KMS key and let this role use it")
)

// codes lists every AWS error code that is not permanent, with the codes of transaction reasons
// and of entries that fail inside a 200. SQS sends its legacy names, so both spellings are here.
var codes = map[string]verdict{
	"ProvisionedThroughputExceededException": throttle,
	"ProvisionedThroughputExceeded":          throttle,
	"ThrottlingException":                    throttle,
	"ThrottlingError":                        throttle,
	"Throttling":                             throttle,
	"RequestLimitExceeded":                   throttle,
	"LimitExceededException":                 throttle,
	"RequestThrottled":                       throttle,
	"SlowDown":                               throttle,
	"KmsThrottled":                           throttle,
	"KMSThrottlingException":                 throttle,
	"KMS.ThrottlingException":                throttle,

	"InternalServerError":              transient,
	"InternalServiceError":             transient,
	"InternalError":                    transient,
	"InternalFailure":                  transient,
	"InternalFailureException":         transient,
	"ServiceUnavailable":               transient,
	"RequestTimeout":                   transient,
	"RequestTimeoutException":          transient,
	"TransactionConflictException":     transient,
	"TransactionConflict":              transient,
	"TransactionInProgressException":   transient,
	"ReplicatedWriteConflictException": transient,

	"AccessDeniedException": denied,
	"AccessDenied":          denied,

	"UnrecognizedClientException":         credentials,
	"IncompleteSignatureException":        credentials,
	"MissingAuthenticationTokenException": credentials,
	"InvalidSignatureException":           credentials,
	"SignatureDoesNotMatch":               credentials,
	"ExpiredTokenException":               credentials,
	"ExpiredToken":                        credentials,
	"InvalidClientTokenId":                credentials,
	"InvalidAccessKeyId":                  credentials,
	"InvalidSecurity":                     credentials,

	"ResourceNotFoundException":               missing,
	"QueueDoesNotExist":                       noQueue,
	"AWS.SimpleQueueService.NonExistentQueue": noQueue,
	"InvalidAddress":                          noQueue,
	"NoSuchBucket":                            noBucket,
	"PermanentRedirect":                       noBucket,

	"KmsAccessDenied":              unusableKey,
	"KmsDisabled":                  unusableKey,
	"KmsInvalidState":              unusableKey,
	"KmsInvalidKeyUsage":           unusableKey,
	"KmsNotFound":                  unusableKey,
	"KmsOptInRequired":             unusableKey,
	"KMS.AccessDeniedException":    unusableKey,
	"KMS.DisabledException":        unusableKey,
	"KMS.InvalidStateException":    unusableKey,
	"KMS.InvalidKeyUsageException": unusableKey,
	"KMS.NotFoundException":        unusableKey,
	"KMS.OptInRequired":            unusableKey,
	"KMSAccessDeniedException":     unusableKey,
	"KMSDisabledException":         unusableKey,
	"KMSInvalidStateException":     unusableKey,
	"KMSNotFoundException":         unusableKey,
	"KMSOptInRequired":             unusableKey,
	"KMS.KMSInvalidStateException": unusableKey,
	"DecryptionFailure":            unusableKey,

	"InvalidRequestException": fault("restore the secret if it is scheduled for deletion, and check its KMS key"),
}

// lookUp also reads the message, which is all that tells DynamoDB's key faults from a bad item.
func lookUp(code, message string) (verdict, bool) {
	aboutKey := strings.HasPrefix(message, "KMS key disabled error") || strings.HasPrefix(message, "KMS validation error")
	if aboutKey && (code == "ValidationException" || code == "ValidationError") {
		return unusableKey, true
	}
	listed, ok := codes[code]
	return listed, ok
}
