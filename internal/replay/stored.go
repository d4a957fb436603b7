package replay

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// This file works out the repair of an item that is in the table, an attribute at a time. Its counters are in counters.go.

func (r *repair) repairStored() {
	r.next = maps.Clone(r.stored)
	if !r.repeats && r.now.IsWhole() && !r.was.IsWhole() && r.hasOtherCounters() {
		r.cannot(whyCounters)
		return
	}
	if r.losesEarlier() {
		r.lacksEarlier(whyEarlier)
	}
	for _, name := range r.Own(slices.Concat(r.was.Names(), r.now.Names(), slices.Collect(maps.Keys(r.stored)))) {
		switch was, now := r.was.Attribute(name), r.now.Attribute(name); {
		case r.repeats:
			r.repeat(name, now)
		case r.isTotal(name):
			r.repairTotal(name)
		case was.Use != history.NoCounter || now.Use != history.NoCounter:
			r.repairCounter(name, was, now)
		default:
			r.repairValue(name, was, now)
		}
	}
	r.repairExistence()
}

// hasOthers reports whether the item has attributes that no step gives.
func (r *repair) hasOthers() bool {
	return slices.ContainsFunc(r.Own(slices.Collect(maps.Keys(r.stored))), func(name string) bool {
		return r.was.Item[name] == nil && r.was.Attribute(name).Unknown == "" && r.now.Item[name] == nil && !r.isOfPast(name)
	})
}

// isOfPast reports whether an attribute is as the item may have had it at some step, under either pipeline.
func (r *repair) isOfPast(name string) bool {
	return r.inBetween && (r.stored[name] == nil || r.past.has(name, r.stored[name]))
}

// hasOtherCounters reports whether the item has counters that the steps do not explain.
func (r *repair) hasOtherCounters() bool {
	return slices.ContainsFunc(writer.CounterNames(r.stored), func(name string) bool {
		return r.stored[name] != nil && r.was.Attribute(name).Use == history.NoCounter && r.now.Attribute(name).Use == history.NoCounter
	})
}

// repeat gives an attribute the value of the put or merge that last wrote it.
func (r *repair) repeat(name string, now history.Attribute) {
	byUpdates := slices.Contains(writer.CounterNames(r.stored), name) || now.Value == nil && slices.Contains(writer.SetNames(r.stored), name)
	mayHaveMissed := now.IfExisted && guard.Stamped(r.stored) && !guard.At(now.By, "").Follows(r.stored)
	isRepeatable := now.IsSet && now.Use == history.NoCounter && !now.ByUpdate && now.Unknown == ""
	switch {
	case byUpdates || !isRepeatable || r.now.Doubts.About(name, r.stored) != "" || item.Same(r.stored[name], now.Value):
	case mayHaveMissed && r.nothingEarlier: // The item came later, so it was right to miss.
	case mayHaveMissed:
		r.lacksEarlier(whyNeeded)
	case r.rules.Traits.Code && guard.Transacted(r.stored):
		r.cannot(history.FromTransaction)
	default:
		r.set(name, now.Value, now)
	}
}

// repairValue is for an attribute that is no counter, or whose counter can only be set.
func (r *repair) repairValue(name string, was, now history.Attribute) {
	stored := r.stored[name]
	rewritten, wasRewritten := r.rewritten[name]
	isRewritten, isOfPast := wasRewritten && item.Same(stored, rewritten), r.isOfPast(name) && now.Use == history.NoCounter
	needsEarlier := !now.IsSet && now.Unknown == ""
	switch why := r.now.Doubts.About(name, r.stored); {
	case agree(was, now) && (now.Unknown != "" || why != "" || now.IfExisted || item.Same(stored, now.Value) || !isRewritten && !isOfPast):
		return
	case now.Unknown != "":
		r.cannot(now.Unknown)
		return
	case needsEarlier && !r.nothingEarlier:
		r.lacksEarlier(whyEarlier)
		return
	case item.Same(stored, now.Value):
		return
	case why != "":
		r.cannot(why)
		return
	case now.IfExisted && !was.IfExisted && !guard.At(now.By, "").Follows(r.stored):
		r.cannot(whyNeeded)
		return
	}
	// The old pipeline says nothing of some attributes, so what they have is older than today's write, unless a replay has made that.
	isOlder := was.Unknown != "" || was.IsUntouched() && (r.hasUndone || stored == nil)
	isOlds := !was.IsUntouched() && item.Same(stored, was.Value)
	oldsMissed := was.IfExisted && stored == nil && !guard.At(was.By, "").Follows(r.stored)
	switch {
	case isOlder || isOlds || oldsMissed || isRewritten || isOfPast:
		r.set(name, now.Value, now)
	case was.Use != history.NoCounter || now.Use != history.NoCounter:
		r.cannot("its counter " + name + " is used in several ways, and has changed since")
	default:
		r.newer = append(r.newer, name)
	}
}

// repairExistence deletes the item if nothing should be left of it.
func (r *repair) repairExistence() {
	left := r.Own(slices.AppendSeq(slices.Collect(maps.Keys(r.next)), maps.Keys(r.add)))
	isOlds := (r.was.Existence != history.Unseen || r.inBetween) && r.nothingEarlier
	switch why := r.now.Doubts.Explain(r.stored); {
	case r.now.Existence == history.Present || r.was.Existence == r.now.Existence && !r.repeats && !r.setsValues():
	case r.now.Existence == history.Unseen && (r.repeats || !isOlds || r.now.Obscured != ""):
	case !r.isExact():
	case why != "":
		r.cannot(why)
	case len(left) == 0, r.now.Existence == history.Absent && !r.repeats && len(r.newer) == 0 && guard.Stamped(r.stored):
		for _, name := range left {
			r.set(name, nil, history.Attribute{})
		}
		r.next = nil
	case r.was.IsWhole() && !r.repeats && (r.hasOthers() || len(r.newer) > 0):
		r.cannot(whyLeftover)
	}
}
