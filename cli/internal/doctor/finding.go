package doctor

import (
	"fmt"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/retry"
)

// Verdict is what a check found.
type Verdict string

// The verdicts.
const (
	OK         Verdict = "ok"
	Warning    Verdict = "warning"
	Fault      Verdict = "fault"
	NotChecked Verdict = "not_checked"
)

// Finding is one result of a check. A check that looks at several things may have several findings.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Remedy  string  `json:"remedy,omitempty"`
}

// Report is all that was found.
type Report struct {
	Findings []Finding `json:"findings"`
	// noProbe says why a probe would be harmful or pointless, and is empty if it is neither.
	noProbe string
	// mapping is the stream's, or nil if it was not read.
	mapping *mapping
}

// Count is the number of findings with a verdict.
func (r Report) Count(verdict Verdict) (count int) {
	for _, f := range r.Findings {
		if f.Verdict == verdict {
			count++
		}
	}
	return count
}

func (r *Report) add(check string, findings ...Finding) {
	for _, f := range findings {
		f.Check = check
		r.Findings = append(r.Findings, f)
	}
}

func ok(format string, args ...any) Finding {
	return Finding{Verdict: OK, Detail: fmt.Sprintf(format, args...)}
}

func warning(format string, args ...any) Finding {
	return Finding{Verdict: Warning, Detail: fmt.Sprintf(format, args...)}
}

func fault(format string, args ...any) Finding {
	return Finding{Verdict: Fault, Detail: fmt.Sprintf(format, args...)}
}

func unchecked(format string, args ...any) Finding {
	return Finding{Verdict: NotChecked, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) fix(format string, args ...any) Finding {
	f.Remedy = fmt.Sprintf(format, args...)
	return f
}

// orElse returns the complaints or, if there are none, the finding that all is well.
func orElse(complaints []Finding, well Finding) []Finding {
	if len(complaints) == 0 {
		return []Finding{well}
	}
	return complaints
}

func unnamed(setting deployment.Setting) Finding {
	return unchecked("%s is not known", setting.Variable).fix("give --stack or %s", setting.Flag)
}

// notOnLocal is the finding for a part of a deployment that sluice local leaves out.
func notOnLocal(part string) Finding { return unchecked("sluice local has no %s", part) }

func isMissing(err error) bool {
	return retry.HasCode(err, "ResourceNotFoundException", "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue",
		"NoSuchBucket", "NoSuchEntity", "NotFound")
}

// unread is the finding of a check whose call failed. Only a resource that is missing is the deployment's fault.
func unread(resource, action string, err error) Finding {
	if isMissing(err) {
		return fault("%s does not exist in this account and region", resource).
			fix("if the name is wrong, correct the setting that has it; if it was deleted, restore it or create it again")
	}
	return notRead(resource, action, err)
}

func notRead(resource, action string, err error) Finding {
	found := unchecked("%s could not be read: %s", resource, retry.Message(err))
	if retry.IsDenied(err) {
		return found.fix("run doctor with credentials that allow %s", action)
	}
	return found.fix("run doctor again, with credentials that reach AWS and allow %s", action)
}
