package history

import (
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// Use is how updates use an attribute as a counter.
type Use int

// The uses.
const (
	NoCounter Use = iota
	Add
	Max
	Min
	Union
	Mixed // in several of those ways
)

// Attribute is what the steps say of one attribute. It is zero if they say nothing.
type Attribute struct {
	// Value is nil if the item should lack it. Unless IsSet, it is a counter's value as if that had begun with the first step.
	Value item.Value
	// IsSet says that a step has set or removed it, or replaced the item. Its value then does not depend on what came before.
	IsSet bool
	// By is the last document that changed it.
	By record.Position
	// Unknown, if not empty, says why its value cannot be told.
	Unknown string
	// IfExisted says that its write was made only if the item was there before the steps.
	IfExisted bool
	// ByUpdate says that an update has set it.
	ByUpdate bool

	Use Use
	// Base is the value that a counter was last set to. ResetBy is the document that did so, if that ended an earlier count.
	Base    item.Value
	ResetBy record.Position
	// Added has the sums of the adds since then, by the tallies given to State.Take.
	Added map[string]item.Value
}

// IsUntouched reports whether the attribute is as it was before the steps.
func (a Attribute) IsUntouched() bool { return !a.IsSet && a.Use == NoCounter && a.Unknown == "" }

// Attribute gives what the steps say of one.
func (s *State) Attribute(name string) Attribute {
	a, noted := s.attributes[name]
	if !noted && s.IsWhole() {
		a = Attribute{IsSet: true, By: s.ReplacedBy, Base: s.Item[name], IfExisted: s.needsItem}
	}
	a.Value = s.Item[name]
	if s.hasFunction && !a.IsSet {
		a.Unknown = FromTransaction
	}
	return a
}

func (s *State) setAttribute(name string, a Attribute) {
	if s.attributes == nil {
		s.attributes = map[string]Attribute{}
	}
	s.attributes[name] = a
}

func (s *State) setUnknown(names []string, at record.Position, why string) {
	for _, name := range names {
		s.setAttribute(name, Attribute{IsSet: true, By: at, Unknown: why})
	}
}

// noteAttributes takes in a merge or an update that has been made. before is the item as it was.
func (s *State) noteAttributes(c *change.Change, at record.Position, before item.Item, ifExisted bool, tally string) {
	for _, name := range append(c.SetAttributes(s.item.Table.Schema), onceAndAppended(c.Dependence)...) {
		last := s.attributes[name]
		a := Attribute{IsSet: true, By: at, Base: s.Item[name], ResetBy: last.ResetBy, IfExisted: ifExisted, ByUpdate: c.Op == change.Update}
		if last.Use != NoCounter {
			a.ResetBy = at
		}
		contested := last.ByUpdate && !s.rules.Snapshot.Descends(at.Shard, last.By.Shard) && !item.Same(before[name], a.Base)
		if a.ByUpdate && (contested || last.Unknown == fromShards) {
			a.Unknown = fromShards
		}
		s.setAttribute(name, a)
	}
	for use, amounts := range [...]item.Item{Add: c.Add, Max: c.Max, Min: c.Min, Union: c.Union} {
		for name, amount := range amounts {
			s.noteCounter(name, Use(use), amount, at, before, tally)
		}
	}
}

func (s *State) noteCounter(name string, use Use, amount item.Value, at record.Position, before item.Item, tally string) {
	a, noted := s.attributes[name]
	if !noted && s.IsWhole() {
		a = Attribute{IsSet: true, Base: before[name]}
	}
	if a.Use != NoCounter && a.Use != use {
		use = Mixed
	}
	a.Use, a.By = use, at
	if use == Add && tally != "" {
		if a.Added == nil {
			a.Added = map[string]item.Value{}
		}
		a.Added[tally] = counter.Total(a.Added[tally], amount)
	}
	s.setAttribute(name, a)
}
