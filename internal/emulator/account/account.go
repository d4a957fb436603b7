// Package account answers, for tests, what sluice doctor asks of IAM, CloudWatch and SNS.
package account

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"

	alarmtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/smithy-go/encoding/cbor"

	"github.com/sluice/sluice/internal/emulator/jsonrpc"
)

// Account has one role, and some alarms and topics. It must not change while it serves.
type Account struct {
	// Others answers the requests for every other service.
	Others http.Handler
	// Role is the role's ARN, and Decide says what its policies allow.
	Role   string
	Decide func(Question) Decision

	Alarms     []alarmtypes.MetricAlarm
	Composites []alarmtypes.CompositeAlarm
	// Topics has the attributes of each topic, by its ARN.
	Topics map[string]map[string]string
}

func (a *Account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch Action(r) {
	case "iam:SimulatePrincipalPolicy":
		a.simulate(w, r)
	case "cloudwatch:DescribeAlarms":
		a.describeAlarms(w, r)
	case "sns:GetTopicAttributes":
		a.getTopicAttributes(w, r)
	default:
		a.Others.ServeHTTP(w, r)
	}
}

var signedFor = regexp.MustCompile(`/([a-z0-9-]+)/aws4_request`)

func serviceOf(r *http.Request) string {
	if match := signedFor.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
		return match[1]
	}
	return ""
}

// Action is IAM's name for a request to IAM, CloudWatch or SNS, or to a service that names the operation in a header.
// For any other request it has no operation after the colon.
func Action(r *http.Request) string {
	switch service := serviceOf(r); service {
	case "iam", "sns":
		return service + ":" + r.FormValue("Action")
	case "monitoring":
		return "cloudwatch:" + path.Base(r.URL.Path)
	default:
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		return service + ":" + operation
	}
}

// Refuse answers a request to any service with an error, in that service's protocol.
func Refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	const message = "refused by the test"
	switch serviceOf(r) {
	case "iam", "sns":
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)
	case "s3":
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	case "monitoring":
		replyCBOR(w, status, cbor.Map{"__type": cbor.String(code), "message": cbor.String(message)})
	default:
		jsonrpc.Reply(w, status, jsonrpc.Errorf(code, message))
	}
}

// replyXML answers in the protocol of IAM and SNS.
func replyXML[Result any](w http.ResponseWriter, operation string, result Result) {
	_, _ = fmt.Fprintf(w, "<%sResponse>", operation)
	_ = xml.NewEncoder(w).EncodeElement(result, xml.StartElement{Name: xml.Name{Local: operation + "Result"}}) // The caller may have gone.
	_, _ = fmt.Fprintf(w, "</%sResponse>", operation)
}

func (a *Account) getTopicAttributes(w http.ResponseWriter, r *http.Request) {
	attributes, exists := a.Topics[r.Form.Get("TopicArn")]
	if !exists {
		Refuse(w, r, http.StatusNotFound, "NotFound")
		return
	}
	type entry struct {
		Key   string `xml:"key"`
		Value string `xml:"value"`
	}
	var result struct {
		Entries []entry `xml:"Attributes>entry"`
	}
	for key, value := range attributes {
		result.Entries = append(result.Entries, entry{key, value})
	}
	replyXML(w, "GetTopicAttributes", result)
}
