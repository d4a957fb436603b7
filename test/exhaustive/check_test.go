package exhaustive

import (
	"fmt"
	"slices"
	"testing"
)

// check holds every path of the documents to the model, before and after a redrive. It returns the number of cases.
func (x *explorer) check(t *testing.T, documents []document) (cases int) {
	var ends paths
	for _, p := range x.pathsOf(t, documents) {
		ends.add(x.drained(t, p)...)
	}
	// The simplest failure should be the one that is told.
	slices.SortStableFunc(ends, func(a, b path) int { return len(a.story) - len(b.story) })
	for _, p := range ends {
		if fault := judgeStream(documents, p.batches, x.view(t, p.state)); fault != "" {
			p.fail(t, fault)
		}
	}
	for _, p := range ends {
		cases += p.cases * x.checkRedrives(t, p, documents)
	}
	return cases
}

// checkRedrives returns how many ways it tried.
func (x *explorer) checkRedrives(t *testing.T, from path, documents []document) (ways int) {
	if len(from.state.letters) == 0 {
		return 1
	}
	seen := redriven{documents: documents, before: x.view(t, from.state)}
	x.finishRedrive(t, from, seen)
	if x.crashing < everywhere {
		return 1
	}
	whole := x.redrive(t, from.state)
	seen.again = true
	for _, c := range whole.crashes {
		// The user has read what the killed redrive printed before its last write.
		seen.warnings = nil
		for _, d := range whole.doubts {
			if d.writes < c.writes {
				seen.warnings = append(seen.warnings, d.text)
			}
		}
		x.finishRedrive(t, from.then(c.left, fmt.Sprintf("a redrive is killed after %s; warnings %q", c.after, seen.warnings)), seen)
	}
	return 1 + len(whole.crashes)
}

func (x *explorer) finishRedrive(t *testing.T, p path, seen redriven) {
	r := x.redrive(t, p.state)
	p = p.then(r.end, fmt.Sprintf("a redrive: %d redriven; still failing %q; warnings %q", r.redrive.Redriven, r.failing, r.redrive.Warnings))
	seen.after, seen.stillFailing, seen.err = x.view(t, r.end), r.redrive.StillFailing, r.err
	seen.warnings = slices.Concat(seen.warnings, r.redrive.Warnings)
	if fault := seen.judge(x.bed.Pipeline.Traits().Guard); fault != "" {
		p.fail(t, fault)
	}
}
