package check

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

const (
	// The first sets and members are all that is followed, which keeps this to about 20 MiB. An item has room for fewer members.
	mostSets, mostMembers = 20_000, 400_000
	// A set is growing if nearly every update has brought a new member, and more often than there are countries.
	leastGrowths, growingShare = 300, 0.9
)

// growth follows the sets that updates add to, to find those that will outgrow their item.
// It takes a list with no keep for a set to which every append brings a new member.
type growth struct {
	sets map[setName]*set
	// lists names the sets of each item that are lists.
	lists map[change.Target][]string
	// members has a hash of each member with its set.
	members map[uint64]struct{}
	seed    maphash.Seed
	// updates counts those that have been followed.
	updates int
}

type setName struct {
	change.Target
	attribute string
}

type set struct {
	setName
	isList         bool
	members, bytes int
	// growths counts the updates that brought a new member. lastUpdate is the latest one's number, among those of all sets.
	updates, growths, lastUpdate int
}

func newGrowth() *growth {
	return &growth{sets: map[setName]*set{}, lists: map[change.Target][]string{}, members: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
}

func (g *growth) add(c change.Change) {
	g.addToLists(c)
	for _, attribute := range slices.Sorted(maps.Keys(c.Union)) {
		name := setName{c.Target(), attribute}
		if g.sets[name] == nil && len(g.sets) < mostSets {
			g.sets[name] = &set{setName: name}
		}
		if s := g.sets[name]; s != nil && len(g.members) < mostMembers {
			g.addTo(s, item.Members(c.Union[attribute]))
		}
	}
}

func (g *growth) addToLists(c change.Change) {
	var appended item.Item
	if d := c.Dependence; d != nil && d.Keep == 0 {
		appended = d.Append
	}
	if c.Op == change.Put || c.Op == change.Delete {
		g.forgetLists(c.Target(), appended)
	}
	for _, attribute := range slices.Sorted(maps.Keys(appended)) {
		name := setName{c.Target(), attribute}
		if g.sets[name] == nil && len(g.sets) < mostSets {
			g.sets[name], g.lists[name.Target] = &set{setName: name, isList: true}, append(g.lists[name.Target], attribute)
		}
		if s := g.sets[name]; s != nil {
			size, _ := item.Measure(item.Item{"m": appended[attribute]}, 0) // The name's one byte stands for the element's overhead.
			g.updates++
			s.bytes, s.updates, s.growths, s.lastUpdate = s.bytes+size, s.updates+1, s.growths+1, g.updates
		}
	}
}

// forgetLists drops the lists that a put or a delete erases, which are all but those that it appends to.
func (g *growth) forgetLists(target change.Target, appended item.Item) {
	for _, attribute := range g.lists[target] {
		if appended[attribute] == nil {
			delete(g.sets, setName{target, attribute})
		}
	}
	if lists := g.lists[target]; lists != nil {
		g.lists[target] = slices.DeleteFunc(lists, func(attribute string) bool { return appended[attribute] == nil })
	}
}

func (g *growth) addTo(s *set, members []item.Value) {
	type memberOf struct {
		*set
		text string
	}
	before := s.members
	for _, member := range members {
		hash := maphash.Comparable(g.seed, memberOf{s, fmt.Sprint(item.Plain(member))})
		if _, known := g.members[hash]; !known {
			g.members[hash] = struct{}{}
			size, _ := item.Measure(item.Item{"m": member}, -len("m")) // Its update has been measured already.
			s.members, s.bytes = s.members+1, s.bytes+size
		}
	}
	g.updates++
	s.updates, s.growths, s.lastUpdate = s.updates+1, s.growths+min(s.members-before, 1), g.updates
}

// warnings has at most one for each attribute of a table, about its largest set that is at risk.
func (g *growth) warnings() (warnings []string) {
	sets := slices.SortedFunc(maps.Values(g.sets), func(a, b *set) int {
		return cmp.Or(b.bytes-a.bytes, a.lastUpdate-b.lastUpdate)
	})
	itemBytes, ended, warned := map[change.Target]int{}, map[setName]int{}, map[setName]bool{}
	for _, s := range sets {
		itemBytes[s.Target] += s.bytes
		if g.hasEnded(s) {
			ended[s.inAnyItem()] = max(ended[s.inAnyItem()], s.bytes)
		}
	}
	for _, s := range sets {
		var risk string
		switch {
		case warned[s.inAnyItem()]:
			continue
		case itemBytes[s.Target] > item.MaxBytes:
			risk = fmt.Sprintf("outgrows its item: this file alone gives the item's sets %d KB, and the limit is 400", itemBytes[s.Target]>>10)
			itemBytes[s.Target] = 0 // Its smaller sets are not the cause.
		// Where a set of about this size has ended, as yesterday's has, the key moves on in time and this one will end too.
		case s.isGrowing() && !g.hasEnded(s) && s.bytes > 2*ended[s.inAnyItem()]:
			risk = fmt.Sprintf("will outgrow its item: %s of its %s brought a new member, so it passes 400 KB after about %s",
				terminal.Count(s.growths), terminal.Some(s.updates, "update"), terminal.Count(item.MaxBytes*s.updates/s.bytes))
		default:
			continue
		}
		warned[s.inAnyItem()] = true
		kind, remedy := "union", "updates then fail. Give each member an item of its own, or put a day or an hour in the key"
		if s.isList {
			kind, remedy = "list", "appends then fail. Give the write a keep, or each member an item of its own"
		}
		warnings = append(warnings, fmt.Sprintf("the %s %s of %.200s %s; %s", kind, s.attribute, inTable(s.Table, s.Key.String()), risk, remedy))
	}
	return warnings
}

func (s *set) isGrowing() bool {
	return s.growths >= leastGrowths && float64(s.growths) >= growingShare*float64(s.updates)
}

// hasEnded reports whether a set has had no update for so long that at its earlier rate it would have had many.
func (g *growth) hasEnded(s *set) bool {
	const many = 10
	return (g.updates-s.lastUpdate)*s.updates > many*s.lastUpdate
}

func (n setName) inAnyItem() setName {
	n.Key = item.Key{}
	return n
}
