package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/pipeline/template"
	"github.com/sluice/sluice/internal/record"
)

// place is where a setting stands in the file.
type place struct {
	key  string
	line int
}

func (p place) String() string { return fmt.Sprintf("line %d of the pipeline: %s", p.line, p.key) }

// reference is a path that a setting reads.
type reference struct {
	place
	path field.Path
}

// Survey watches documents for mistakes in the pipeline that make no dead letter, such as a misspelt path in a merge.
// It is not safe for concurrent use.
type Survey struct {
	p *Pipeline
	// untyped is the pipeline without its types. A set type drops an empty field, which must not be reported as absent.
	untyped *Pipeline
	// keyOf gives the key of a write's table.
	keyOf func(table string) []item.KeyAttribute

	readable int
	// found has an entry for each reference that was looked up.
	found map[*reference]bool
	// dotted marks the references whose whole path is one field's name, as a spreadsheet's header may give.
	dotted  map[*reference]bool
	matches map[*rule]int
	// tested marks the rules of if that have met a stored item, or its absence.
	tested map[*rule]bool
	// misses describes a value that would have matched in another type.
	misses map[*rule]string
	blanks map[blankPart]int
	// reached counts the documents of each write.
	reached map[*write]arrivals
	// guessed has the number of documents that seem to be in each format.
	guessed map[format.Format]int
	// misreads counts the documents that may be misread, by the end of their warning.
	misreads map[string]int
}

// arrivals counts documents by whether their row was deleted.
type arrivals struct{ deletes, others int }

type blankPart struct{ attribute, path string }

// NewSurvey starts a survey of a file's documents.
func (p *Pipeline) NewSurvey(keyOf func(table string) []item.KeyAttribute) *Survey {
	untyped := *p
	untyped.lastParent = new(atomic.Pointer[parent])
	untyped.conversions = slices.DeleteFunc(slices.Clone(p.conversions), func(c fieldConversion) bool { return c.setting != "parse" })
	return &Survey{
		p:        p,
		untyped:  &untyped,
		keyOf:    keyOf,
		found:    map[*reference]bool{},
		dotted:   map[*reference]bool{},
		matches:  map[*rule]int{},
		misses:   map[*rule]string{},
		blanks:   map[blankPart]int{},
		reached:  map[*write]arrivals{},
		tested:   map[*rule]bool{},
		guessed:  map[format.Format]int{},
		misreads: map[string]int{},
	}
}

// Add looks at one document.
func (v *Survey) Add(d record.Document) {
	r := v.p.read(d)
	if r.unreadable != nil || errors.Is(r.flaw, errSkipped) {
		return
	}
	v.readable++
	if v.p.format == format.JSON && v.p.code == nil {
		defer func() { v.guessed[format.Guess(r.Document)]++ }() // Guess may change the document, so it must come last.
	}
	if v.try(v.p.skipWhen, r.Scope) {
		return
	}
	if r.row.MayBeEncoded() {
		v.misreads[lacksSchema]++
	}
	v.try(v.p.deleteWhen, r.Scope)
	if !v.lookUp(v.p.references, r.Scope) && len(v.p.conversions) > 0 {
		v.lookUp(v.p.references, v.untyped.read(d).Scope)
	}
	for _, route := range v.p.routes {
		if route.when == nil || v.try(route.when, r.Scope) {
			v.addToWrites(route.writes, r)
			return
		}
	}
}

func (v *Survey) addToWrites(writes []*write, r *reading) {
	for _, w := range writes {
		if w.when == nil || v.try(w.when, r.Scope) {
			v.lookUp(w.references, r.Scope)
			v.findBlanks(w, r.Scope)
			v.findBareNames(w, r.Scope)
			v.countArrival(w, v.p.isDeleted(r))
			v.findUnloggedKey(w, r)
		}
	}
}

func (v *Survey) countArrival(w *write, deleted bool) {
	reached := v.reached[w]
	if deleted {
		reached.deletes++
	} else {
		reached.others++
	}
	v.reached[w] = reached
}

// droppedUpdates has a warning for each update that was never made, because only deletes reached it.
func (v *Survey) droppedUpdates() (warnings []string) {
	for _, w := range v.p.writes {
		if reached := v.reached[w]; w.skipsDeletesUnasked && reached.deletes > 0 && reached.others == 0 {
			warnings = append(warnings, fmt.Sprintf("%s is an update that was never made: "+
				"only deleted rows reach it, and an update skips those by default; give it on_delete: write to make it, or on_delete: "+
				"skip to end this warning", w.place))
		}
	}
	return warnings
}

func (v *Survey) try(r *rule, s template.Scope) bool {
	if r == nil {
		return false
	}
	if r.matches(s) {
		v.matches[r]++
		return true
	}
	if v.misses[r] == "" {
		v.misses[r] = missByType(r, s)
	}
	return false
}

func (v *Survey) lookUp(references []reference, s template.Scope) (allFound bool) {
	allFound = true
	for i := range references {
		r := &references[i]
		v.found[r] = v.found[r] || s.Find(r.path) != nil
		v.dotted[r] = !v.found[r] && (v.dotted[r] || s.Find(asOneName(r.path)) != nil)
		allFound = allFound && v.found[r]
	}
	return allFound
}

// findBlanks counts the blank parts of computed keys. A key that is blank as a whole is refused anyway.
func (v *Survey) findBlanks(w *write, s template.Scope) {
	for _, a := range w.set {
		if a.template.Lone() != nil || !hasAttribute(v.keyOf(w.table), a.name) {
			continue
		}
		for _, part := range a.template.Placeholders() {
			value, err := part.Value(s, a.setting)
			// A placeholder with a default is blank only if the user asked for that.
			if err == nil && !item.IsNull(value) && field.IsBlank(value) && !part.HasDefault() {
				v.blanks[blankPart{a.setting, part.Path.String()}]++
			}
		}
	}
}

// findBareNames looks for a field's name without its braces, as in max: {best: score}, which stores the word "score".
// It leaves set alone, because a fixed word is common there.
func (v *Survey) findBareNames(w *write, s template.Scope) {
	for _, a := range slices.Concat(w.max, w.min, w.union) {
		if len(a.template) == 0 || len(a.template.Placeholders()) > 0 {
			continue
		}
		if word := strings.Join(a.template.Literals(), ""); s.Find(strings.Split(word, ".")) != nil {
			v.misreads[fmt.Sprintf(`have a field %s, but %s stores that word itself; for the field's value, write "{%[1]s}"`, word, a.setting)]++
		}
	}
}

// Warnings says what the documents so far have shown, in an order that is the same for the same documents.
func (v *Survey) Warnings() []string {
	warnings := append(v.Formats(), v.misreadWarnings()...)
	rules, references := []*rule{v.p.skipWhen, v.p.deleteWhen}, [][]reference{v.p.references}
	for _, route := range v.p.routes {
		rules = append(rules, route.when)
		if route.when != nil && v.matches[route.when] == 0 {
			continue // The route's own warning covers its writes.
		}
		for _, w := range route.writes {
			rules, references = append(rules, w.when), append(references, w.references)
		}
	}
	for _, r := range rules {
		switch {
		case r == nil || v.readable == 0:
		case v.misses[r] != "":
			const remedy = "write the value as the documents have it, or convert the field with types"
			warnings = append(warnings, fmt.Sprintf("%s fails to match only because the types differ: %s; %s", r.place, v.misses[r], remedy))
		case v.matches[r] == 0:
			warnings = append(warnings, fmt.Sprintf("%s matches no document that reaches it", r.place))
		}
	}
	for _, list := range references {
		for i := range list {
			if found, lookedUp := v.found[&list[i]]; lookedUp && !found {
				warnings = append(warnings, fmt.Sprintf("%s reads field %s, which no document has%s", list[i].place, list[i].path, v.hint(&list[i])))
			}
		}
	}
	var blanks []string
	for part, count := range v.blanks {
		const warning = "field %s is blank in %d of the keys that %s computes, so they can collide; {%[1]s | required} refuses such documents"
		blanks = append(blanks, fmt.Sprintf(warning, part.path, count, part.attribute))
	}
	slices.Sort(blanks)
	return slices.Compact(slices.Concat(warnings, v.failedIfs(), v.droppedUpdates(), blanks))
}

// hint names what a path that is never found was probably meant to be.
func (v *Survey) hint(r *reference) string {
	switch text := r.path.String(); {
	case v.dotted[r]:
		return fmt.Sprintf("; a name with a dot in it goes in brackets, as in %q", asOneName(r.path).String())
	case strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}"):
		return "; this key takes the field's name without braces"
	case strings.Contains(text, "|"):
		return "; a filter needs a space on each side of its bar, as in {at | hour}"
	case strings.ContainsAny(text, "+*(") || strings.Contains(text, " - ") || strings.Contains(text, " / "):
		return "; a template does no arithmetic: write: update adds to a counter"
	default:
		return ""
	}
}

// asOneName takes a path such as a.b for the name of one field.
func asOneName(p field.Path) field.Path { return field.Path{strings.Join(p, ".")} }
