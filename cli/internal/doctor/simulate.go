package doctor

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// ruling is what IAM's policy simulator says about some actions on one resource.
type ruling struct {
	// denied are the actions that the role's own policies or its permissions boundary do not allow.
	denied []string
	// undecided are those that the simulator denied, although a real call may be allowed. why gives the reason for that.
	undecided []string
	why       string
}

// simulate asks about one resource, because for several IAM may give only the strictest answer.
func (e *examination) simulate(ctx context.Context, w *worker, resource string, actions []string) (r ruling, _ error) {
	request := &iam.SimulatePrincipalPolicyInput{
		PolicySourceArn: w.Role, ActionNames: actions, ResourceArns: []string{resource}, ContextEntries: w.requestContext(),
	}
	results := map[string]types.EvaluationResult{}
	for client, more := iam.NewFromConfig(e.AWS), true; more; {
		page, err := fetch(ctx, client.SimulatePrincipalPolicy, request)
		if err != nil {
			return r, err
		}
		for _, result := range page.EvaluationResults {
			results[aws.ToString(result.EvalActionName)] = result
		}
		request.Marker, more = page.Marker, page.IsTruncated
	}
	for _, action := range actions {
		result, answered := results[action]
		missing := result.MissingContextValues
		for _, specific := range result.ResourceSpecificResults {
			if len(missing) == 0 {
				missing = specific.MissingContextValues
			}
		}
		switch organization := result.OrganizationsDecisionDetail; {
		case result.EvalDecision == types.PolicyEvaluationDecisionTypeAllowed:
		case !answered:
			r.undecided, r.why = append(r.undecided, action), "IAM's simulator gave no answer"
		case len(missing) > 0:
			r.undecided, r.why = append(r.undecided, action), "a policy has a condition on "+strings.Join(missing, " and ")
		case organization != nil && !organization.AllowedByOrganizations:
			// The simulator does not say when a service control policy lacked a condition's value.
			r.undecided, r.why = append(r.undecided, action), "a service control policy may deny it"
		default:
			r.denied = append(r.denied, action)
		}
	}
	return r, nil
}

// requestContext is what AWS would know about a real call. The simulator fills in none of it, and the template's policies use it.
func (w *worker) requestContext() []types.ContextEntry {
	entry := func(key, value string, kind types.ContextKeyTypeEnum) types.ContextEntry {
		return types.ContextEntry{ContextKeyName: &key, ContextKeyValues: []string{value}, ContextKeyType: kind}
	}
	return []types.ContextEntry{
		entry("aws:RequestedRegion", w.arn.Region, types.ContextKeyTypeEnumString),
		entry("aws:ResourceAccount", w.arn.AccountID, types.ContextKeyTypeEnumString),
		entry("s3:ResourceAccount", w.arn.AccountID, types.ContextKeyTypeEnumString),
		entry("lambda:SourceFunctionArn", w.unqualified(), types.ContextKeyTypeEnumString),
		entry("aws:SecureTransport", "true", types.ContextKeyTypeEnumBoolean),
	}
}
