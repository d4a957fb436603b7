package pipeline

import (
	"slices"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/format"
	"github.com/sluice/sluice/internal/pipeline/template"
)

// gate is the rules that decide whether a document reaches one write. None is nil.
type gate struct {
	// required must all match: the route's when, and the write's own.
	required []*rule
	// earlier take a document away if they match: skip_when, and the when of each earlier route.
	earlier []*rule
}

// setGates gives each write its gate.
func (p *Pipeline) setGates() {
	earlier := givenRules(p.skipWhen)
	for _, r := range p.routes {
		for _, w := range r.writes {
			w.gate = gate{required: givenRules(r.when, w.when), earlier: earlier}
		}
		earlier = slices.Concat(earlier, givenRules(r.when))
	}
}

func givenRules(rules ...*rule) []*rule {
	return slices.DeleteFunc(rules, func(r *rule) bool { return r == nil })
}

// mayPass reports whether a document may reach the write, when only some tests can be made of it. The others may go either way.
func (g gate) mayPass(s template.Scope, decidable func(test) bool) bool {
	mayMatch := func(r *rule) bool {
		return all(r.tests, func(t test) bool { return !decidable(t) || t.passes(s) })
	}
	mustMatch := func(r *rule) bool { return all(r.tests, decidable) && r.matches(s) }
	return all(g.required, mayMatch) && !slices.ContainsFunc(g.earlier, mustMatch)
}

// passesOnlyDeletes reports whether no insert, update or snapshot read can reach the write, whatever its row has.
func (g gate) passesOnlyDeletes(f format.Format) bool {
	withRow, withoutRow := scopesOf(f.KindsWithRow()), scopesOf(f.KindsWithoutRow())
	// A test that no kind of change passes, such as eventName: signup, is about a row's own field of that name.
	isAboutKind := func(t test) bool {
		return f.TellsKind(t.path) && slices.ContainsFunc(slices.Concat(withRow, withoutRow), t.passes)
	}
	return f.HasChanges() && !slices.ContainsFunc(withRow, func(s template.Scope) bool { return g.mayPass(s, isAboutKind) })
}

// tellsDeletesFromInserts reports whether one of the gate's tests is about the kind of change, and gives those two different answers.
func (g gate) tellsDeletesFromInserts(f format.Format) bool {
	if !f.HasChanges() {
		return false
	}
	inserted, deleted := scopesOf(f.KindsWithRow())[0], scopesOf(f.KindsWithoutRow())[0]
	tellsApart := func(t test) bool { return f.TellsKind(t.path) && t.passes(inserted) != t.passes(deleted) }
	return slices.ContainsFunc(slices.Concat(g.required, g.earlier), func(r *rule) bool { return slices.ContainsFunc(r.tests, tellsApart) })
}

func scopesOf(messages []item.Value) (scopes []template.Scope) {
	for _, message := range messages {
		scopes = append(scopes, template.Scope{Envelope: message})
	}
	return scopes
}
