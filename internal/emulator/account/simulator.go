package account

import (
	"net/http"
	"net/url"
	"strconv"
)

// Question is one action on one resource, as the policy simulator is asked about it.
type Question struct {
	Action, Resource string
	// Context has the condition keys that the caller gave. The simulator adds none.
	Context map[string]string
}

// Decision is the simulator's answer. The zero Decision denies.
type Decision struct {
	Allowed bool
	// Missing are the condition keys that a policy uses, and that the question did not have.
	Missing []string
	// DeniedByOrganization blames a service control policy.
	DeniedByOrganization bool
}

type evaluation struct {
	EvalActionName, EvalDecision string
	MissingContextValues         []string `xml:"MissingContextValues>member"`
	AllowedByOrganizations       bool     `xml:"OrganizationsDecisionDetail>AllowedByOrganizations"`
}

// simulate gives short pages, as IAM may.
func (a *Account) simulate(w http.ResponseWriter, r *http.Request) {
	const pageSize = 5
	actions, resources := members(r.Form, "ActionNames", ""), members(r.Form, "ResourceArns", "")
	switch {
	case r.Form.Get("PolicySourceArn") != a.Role:
		Refuse(w, r, http.StatusNotFound, "NoSuchEntity")
		return
	case len(resources) != 1:
		Refuse(w, r, http.StatusBadRequest, "InvalidInput")
		return
	}
	context, values := map[string]string{}, members(r.Form, "ContextEntries", ".ContextKeyValues.member.1")
	for i, key := range members(r.Form, "ContextEntries", ".ContextKeyName") {
		context[key] = values[i]
	}
	start, _ := strconv.Atoi(r.Form.Get("Marker"))
	end := min(start+pageSize, len(actions))
	var page struct {
		Results     []evaluation `xml:"EvaluationResults>member"`
		IsTruncated bool
		Marker      int
	}
	page.IsTruncated, page.Marker = end < len(actions), end
	for _, action := range actions[start:end] {
		decision := a.Decide(Question{action, resources[0], context})
		result := evaluation{action, "implicitDeny", decision.Missing, !decision.DeniedByOrganization}
		if decision.Allowed {
			result.EvalDecision = "allowed"
		}
		page.Results = append(page.Results, result)
	}
	replyXML(w, "SimulatePrincipalPolicy", page)
}

// members reads a list from a request, or with a suffix one field of each of its members.
func members(form url.Values, list, suffix string) (values []string) {
	for i := 1; ; i++ {
		key := list + ".member." + strconv.Itoa(i) + suffix
		if !form.Has(key) {
			return values
		}
		values = append(values, form.Get(key))
	}
}
