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

// unions follows the sets that updates add to, to find those that will outgrow their item.
type unions struct {
	sets map[setName]*set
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
	members, bytes int
	// growths counts the updates that brought a new member. lastUpdate is the latest one's number, among those of all sets.
	updates, growths, lastUpdate int
}

func newUnions() *unions {
	return &unions{sets: map[setName]*set{}, members: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
}

func (u *unions) add(c change.Change) {
	for _, attribute := range slices.Sorted(maps.Keys(c.Union)) {
		name := setName{c.Target(), attribute}
		if u.sets[name] == nil && len(u.sets) < mostSets {
			u.sets[name] = &set{setName: name}
		}
		if s := u.sets[name]; s != nil && len(u.members) < mostMembers {
			u.addTo(s, item.Members(c.Union[attribute]))
		}
	}
}

func (u *unions) addTo(s *set, members []item.Value) {
	type memberOf struct {
		*set
		text string
	}
	before := s.members
	for _, member := range members {
		hash := maphash.Comparable(u.seed, memberOf{s, fmt.Sprint(item.Plain(member))})
		if _, known := u.members[hash]; !known {
			u.members[hash] = struct{}{}
			size, _ := item.Measure(item.Item{"m": member}, -len("m")) // Its update has been measured already.
			s.members, s.bytes = s.members+1, s.bytes+size
		}
	}
	u.updates++
	s.updates, s.growths, s.lastUpdate = s.updates+1, s.growths+min(s.members-before, 1), u.updates
}

// warnings has at most one for each attribute of a table, about its largest set that is at risk.
func (u *unions) warnings() (warnings []string) {
	const remedy = "; updates then fail. Give each member an item of its own, or put a day or an hour in the key"
	sets := slices.SortedFunc(maps.Values(u.sets), func(a, b *set) int {
		return cmp.Or(b.bytes-a.bytes, a.lastUpdate-b.lastUpdate)
	})
	itemBytes, ended, warned := map[change.Target]int{}, map[setName]int{}, map[setName]bool{}
	for _, s := range sets {
		itemBytes[s.Target] += s.bytes
		if u.hasEnded(s) {
			ended[s.inAnyItem()] = max(ended[s.inAnyItem()], s.bytes)
		}
	}
	for _, s := range sets {
		var risk string
		switch {
		case warned[s.inAnyItem()]:
			continue
		case itemBytes[s.Target] > item.MaxBytes:
			risk = fmt.Sprintf("outgrows its item: this file alone gives the item's sets %d KB, and an item holds 400", itemBytes[s.Target]>>10)
			itemBytes[s.Target] = 0 // Its smaller sets are not the cause.
		// Where a set of about this size has ended, as yesterday's has, the key moves on in time and this one will end too.
		case s.isGrowing() && !u.hasEnded(s) && s.bytes > 2*ended[s.inAnyItem()]:
			risk = fmt.Sprintf("will outgrow its item: %s of its %s brought a new member, so it passes 400 KB after about %s",
				terminal.Count(s.growths), terminal.Some(s.updates, "update"), terminal.Count(item.MaxBytes*s.updates/s.bytes))
		default:
			continue
		}
		warned[s.inAnyItem()] = true
		warnings = append(warnings, fmt.Sprintf("the union %s of %.200s %s%s", s.attribute, inTable(s.Table, s.Key.String()), risk, remedy))
	}
	return warnings
}

func (s *set) isGrowing() bool {
	return s.growths >= leastGrowths && float64(s.growths) >= growingShare*float64(s.updates)
}

// hasEnded reports whether a set has had no update for so long that at its earlier rate it would have had many.
func (u *unions) hasEnded(s *set) bool {
	const many = 10
	return (u.updates-s.lastUpdate)*s.updates > many*s.lastUpdate
}

func (n setName) inAnyItem() setName {
	n.Key = item.Key{}
	return n
}
