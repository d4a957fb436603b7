package redrive

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
)

func (p *pass) warn(format string, arguments ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, arguments...))
}

// checkPipeline refuses, unless it is forced, a redrive that could store something else than the worker would have.
func (p *pass) checkPipeline(letters []*dlq.ReceivedLetter, batches []batch) error {
	var ofLetters, ofBatches, objections []string
	for _, letter := range letters {
		ofLetters = append(ofLetters, letter.Pipeline)
	}
	unknown := 0
	for _, b := range batches {
		if b.pipeline == "" {
			unknown++
		} else {
			ofBatches = append(ofBatches, b.pipeline)
		}
	}
	objections = append(objections, p.otherPipelines("dead letters were made", ofLetters)...)
	objections = append(objections, p.otherPipelines("batches were abandoned", ofBatches)...)
	if !p.applier.Traits.Guard {
		objections = append(objections, "the pipeline has guard: false, so a redrive can overwrite newer data")
	}
	if len(objections) > 0 && !p.Force && !p.DryRun {
		return fmt.Errorf("%w: %s", ErrNeedsForce, strings.Join(objections, "; and "))
	}
	p.result.Warnings = append(p.result.Warnings, objections...)
	if unknown > 0 {
		p.warn("for %d of the abandoned batches, Sluice does not know which pipeline the worker ran, "+
			"so it could not check that this is the same one", unknown)
	}
	return nil
}

// otherPipelines objects once, if any of the versions is not the redrive's own.
func (p *pass) otherPipelines(what string, versions []string) []string {
	ours := p.applier.Traits.Version
	others := slices.DeleteFunc(versions, func(version string) bool { return version == ours })
	if len(others) == 0 {
		return nil
	}
	const objection = "%d of the %s under a different pipeline (%s) from this one (%s), " +
		"so a redrive may give their items other attributes or keys"
	names := slices.Compact(slices.Sorted(slices.Values(others)))
	return []string{fmt.Sprintf(objection, len(others), what, strings.Join(names, ", "), ours)}
}

func (p *pass) doubt(doubts ...change.Doubt) {
	for _, doubt := range doubts {
		if !p.doubts[doubt] && p.Doubting != nil {
			p.Doubting(doubt)
		}
		p.doubts[doubt] = true
	}
}

// warnOfDoubts gives one warning for each reason, which names its first items.
func (p *pass) warnOfDoubts() {
	const named = 100
	byReason, items := map[string][]string{}, map[change.Target]bool{}
	for doubt := range p.doubts {
		byReason[doubt.Why] = append(byReason[doubt.Why], fmt.Sprintf("%q in %s", doubt.Key, doubt.Table))
		items[doubt.Target] = true
	}
	p.result.Doubtful = len(items)
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		keys := slices.Sorted(slices.Values(byReason[why]))
		if more := len(keys) - named; more > 0 {
			keys = append(keys[:named], fmt.Sprintf("and %d more", more))
		}
		p.warn("%s; check %s", why, strings.Join(keys, ", "))
	}
}
