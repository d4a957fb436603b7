package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
)

// sharedUse is how the two pipelines use a counter, if they count in the same way from the same start. Otherwise it is Mixed.
func sharedUse(was, now history.Attribute) history.Use {
	differently := was.Use != now.Use && was.Use != history.NoCounter && now.Use != history.NoCounter
	if differently || was.ResetBy != now.ResetBy || !item.Same(was.Base, now.Base) || was.Unknown != "" || now.Unknown != "" {
		return history.Mixed
	}
	return max(was.Use, now.Use)
}

// isTotal reports whether an attribute is mended by adding a difference, which is right whatever else is added meanwhile.
func (r *repair) isTotal(name string) bool {
	return !r.repeats && sharedUse(r.was.Attribute(name), r.now.Attribute(name)) == history.Add
}

// differenceIn is today's adds less the old pipeline's, over the corrections that the item has not had. It is nil if it has had all.
func (r *repair) differenceIn(name string) (difference item.Value) {
	was, now := r.was.Attribute(name), r.now.Attribute(name)
	for _, correction := range r.unreceipted {
		if was.Added[correction] != nil || now.Added[correction] != nil {
			difference = counter.Total(counter.Total(difference, now.Added[correction]), item.Negated(was.Added[correction]))
		}
	}
	return difference
}

func (r *repair) repairTotal(name string) {
	now, stored := r.now.Attribute(name), r.stored[name]
	difference := r.differenceIn(name)
	total, onlyOlds := counter.Total(stored, difference), now.Value == nil
	why := r.now.Doubts.About(name, r.stored)
	isSpent := onlyOlds && stored != nil && total != nil && item.Sign(total) == 0 && why == ""
	if isSpent && !now.IsSet && !r.nothingEarlier { // Earlier adds may have come to zero, as in an account that was emptied.
		r.lacksEarlier(whyZero)
		isSpent = false
	}
	switch {
	case isSpent:
		r.set(name, nil, now)
		r.movesCounters = true
	case difference == nil || item.Sign(difference) == 0 && (stored != nil || onlyOlds):
	case why != "":
		r.cannot(why)
	case r.was.MayHaveExpired:
		r.cannot(whyExpired)
	case stored == nil && r.surelyWas().Item[name] != nil:
		r.newer = append(r.newer, name)
	case total == nil:
		r.cannot("its counter " + name + " is no longer a number that the difference can be added to")
	case counter.MayBeRounded(total): // DynamoDB would refuse the add.
		r.set(name, total, now)
		r.movesCounters = true
	default:
		r.addTo(name, difference, total, now)
		r.movesCounters, r.mayReachZero = true, r.mayReachZero || onlyOlds
	}
}

func (r *repair) addTo(name string, amount, result item.Value, from history.Attribute) {
	if r.add == nil {
		r.add = item.Item{}
	}
	r.add[name] = amount
	r.differences = append(r.differences, history.DifferenceOf(name, r.stored[name], result, from.By))
}

// repairCounter is for a counter that is no plain total.
func (r *repair) repairCounter(name string, was, now history.Attribute) {
	use, stored := sharedUse(was, now), r.stored[name]
	switch {
	case use == history.Mixed, now.Value == nil && item.Same(stored, was.Value):
		changes := len(r.differences)
		r.repairValue(name, was, now)
		r.movesCounters = r.movesCounters || len(r.differences) > changes
	case item.Same(was.Value, now.Value):
	case stored != nil && counter.TypeOf(stored) != counter.TypeOf(cmp.Or(now.Value, was.Value)):
		r.cannot("its counter " + name + " has another type under today's pipeline")
	case use == history.Union:
		r.repairUnion(name, was, now)
	default:
		r.repairExtreme(name, was, now, map[history.Use]int{history.Max: 1, history.Min: -1}[use])
	}
}

// repairExtreme is for a max, whose beyond is 1, or a min. One that the old pipeline has taken too far cannot be taken back:
// a lesser value that came meanwhile, or before the range, has left no trace.
func (r *repair) repairExtreme(name string, was, now history.Attribute, beyond int) {
	switch stored := r.stored[name]; {
	case now.Value != nil && (stored == nil || item.Compare(now.Value, stored) == beyond):
		r.set(name, now.Value, now)
	case now.Value != nil && item.Same(stored, was.Value) && !item.Same(stored, now.Value):
		r.cannot("a max or min cannot be undone: the old pipeline took its " + name + " to " + string(item.ValueJSON(stored)) +
			"; the records that were read give " + string(item.ValueJSON(now.Value)))
	}
}

// repairUnion adds the missing members. It takes none out, as another document may have brought the same.
func (r *repair) repairUnion(name string, was, now history.Attribute) {
	stored := r.stored[name]
	if now.Value != nil {
		if united := item.Union(stored, now.Value); !item.Same(united, stored) {
			r.addTo(name, now.Value, united, now)
		}
	}
	members := func(set item.Value) map[string]bool {
		texts := map[string]bool{}
		for _, member := range item.Members(set) {
			texts[string(item.ValueJSON(member))] = true
		}
		return texts
	}
	inStored, inNow := members(stored), members(now.Value)
	if slices.ContainsFunc(slices.Collect(maps.Keys(members(was.Value))), func(m string) bool { return inStored[m] && !inNow[m] }) {
		r.cannot("its set " + name + " has members that the old pipeline added and today's would not; " +
			"they are kept, as other records may have added them too")
	}
}
