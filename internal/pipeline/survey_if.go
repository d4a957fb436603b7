package pipeline

import (
	"fmt"

	"github.com/sluice/sluice/internal/pipeline/template"
)

// This file is the part of a survey that needs stored items: it watches each write's if.

// Watched returns a copy of the pipeline whose writes tell the survey how their if fares. They must be applied one at a time.
func (v *Survey) Watched() *Pipeline {
	watched := *v.p
	watched.observeIf = v.noteIf
	return &watched
}

func (v *Survey) noteIf(written, filled *rule, stored template.Scope) {
	v.tested[written] = true
	switch {
	case filled.matches(stored):
		v.matches[written]++
	case v.misses[written] == "":
		v.misses[written] = missByType(filled, stored)
	}
}

// failedIfs has a warning for each if that has missed by type, or has been tested and has never passed.
func (v *Survey) failedIfs() (warnings []string) {
	for _, w := range v.p.writes {
		switch r := w.condition.rule; {
		case v.misses[r] != "":
			const remedy = "give the value the stored type, with a filter such as number or string"
			warnings = append(warnings, fmt.Sprintf("%s is false only because the types differ: the stored %s; %s", r.place, v.misses[r], remedy))
		case v.tested[r] && v.matches[r] == 0:
			const remedy = "an if tests the stored item, not the document, and the tables start empty unless --items is given"
			warnings = append(warnings, fmt.Sprintf("%s is false for every document; %s", r.place, remedy))
		}
	}
	return warnings
}
