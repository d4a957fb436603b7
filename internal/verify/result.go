package verify

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/record"
)

// Problem is what is wrong with an item.
type Problem string

// The problems.
const (
	Missing      Problem = "missing"
	Differs      Problem = "differs"
	ShouldBeGone Problem = "shouldBeGone"
)

// Finding is an item that is wrong.
type Finding struct {
	history.Name
	Problem Problem `json:"problem"`
	// Record is the last document that should have written or deleted it.
	Record     history.Source       `json:"record"`
	Attributes []history.Difference `json:"attributes"`
}

// Reason counts the items that were not checked for one cause.
type Reason struct {
	Why     string       `json:"why"`
	Items   int          `json:"items"`
	Example history.Name `json:"example"`
}

// Result says how the items compare. It must be closed.
type Result struct {
	record.Period
	// Sample is the share of the items that was compared.
	Sample float64 `json:"sample"`
	// Documents are those of the range. Refused is how many of them the pipeline finds invalid, so that they name no item.
	Documents int `json:"documents"`
	Refused   int `json:"refused"`
	// Unsettled is the documents of the range that the worker had not come to. They are not among Documents.
	Unsettled int `json:"unsettled"`

	Right        int `json:"right"`
	Missing      int `json:"missing"`
	Differ       int `json:"differ"`
	ShouldBeGone int `json:"shouldBeGone"`
	// NotChecked items are not known to be wrong, nor to be right.
	NotChecked int      `json:"notChecked"`
	Reasons    []Reason `json:"notCheckedBecause"`
	Warnings   []string `json:"warnings"`

	Findings history.List[Finding] `json:"-"`
}

func newResult(v Verify) *Result {
	return &Result{Period: v.Period, Sample: cmp.Or(v.Sample, 1), Reasons: []Reason{}, Warnings: []string{}}
}

// Wrong is the number of findings.
func (r *Result) Wrong() int { return r.Missing + r.Differ + r.ShouldBeGone }

// Close frees the findings.
func (r *Result) Close() { r.Findings.Close() }

func (p *pass) conclude(it history.Item, v verdict) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch r := p.result; {
	case v.problem != "":
		*map[Problem]*int{Missing: &r.Missing, Differs: &r.Differ, ShouldBeGone: &r.ShouldBeGone}[v.problem]++
		finding := Finding{it.Name(), v.problem, history.SourceOf(v.by), append([]history.Difference{}, v.differences...)}
		return r.Findings.Add(finding, it.Table.Name, it.Target.Key.Partition, it.Target.Key.Sort)
	case v.unchecked != "":
		at := slices.IndexFunc(r.Reasons, func(reason Reason) bool { return reason.Why == v.unchecked })
		if at < 0 {
			at, r.Reasons = len(r.Reasons), append(r.Reasons, Reason{Why: v.unchecked, Example: it.Name()})
		}
		r.NotChecked++
		r.Reasons[at].Items++
	default:
		r.Right++
	}
	return nil
}

func (p *pass) finish() {
	r := p.result
	slices.SortFunc(r.Reasons, func(a, b Reason) int { return cmp.Or(b.Items-a.Items, cmp.Compare(a.Why, b.Why)) })
	if gap := p.Stream.Gap(p.Period.Since); gap != "" {
		r.Warnings = append(r.Warnings, gap)
	}
	if r.Documents+r.Unsettled == 0 {
		r.Warnings = append(r.Warnings, "the stream has no record in the range, so nothing was compared")
	}
	r.Warnings = append(r.Warnings, p.rules.Snapshot.Warnings...)
}
