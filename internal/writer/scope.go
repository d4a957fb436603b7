package writer

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pace"
)

const (
	// stallAfter is how long a scope may admit nothing before its throttles are no longer put down to the rate.
	// A drain waits longer: it delays no shard, and other drains may be taking all that its key admits.
	stallAfter, drainStallAfter = 2 * time.Second, 20 * time.Second
	// A key is quiet if a batch has few items for it, and those are not large. It is never blamed for a throttle.
	mostItemsOfQuiet, mostUnitsOfQuiet = 10, 200
)

// scopeName is a partition key: the table's, or with index set, the value of that index attribute.
type scopeName struct{ index, key string }

// unknownKey stands for an index key that a write does not name. A merge feeds the index with the item's stored key.
const unknownKey = "?"

// scope is what a throttle is put down to, as one batch sees it: a partition key, or the whole table.
type scope struct {
	name scopeName
	pace *pace.Pace // nil until throttled
	// recalled says that its pace is from an earlier batch, and alive that it is known to admit writes.
	recalled, alive bool
	stallAfter      time.Duration
	throttledSince  time.Time // zero while writes are admitted
	// items and units are what the batch has for it. admitted and throttles count answers.
	items, units, admitted, throttles int
	// unitsUsed is the write units of the writes that were admitted.
	unitsUsed int
	// foundHot says that it has been hot at some time in the batch.
	foundHot bool
	// hopeless is why the key was given up on, with all its waiting writes.
	hopeless error
	// underWay is the number of the key's chains that have started, and queued has those that wait for room.
	underWay int
	queued   []*chain
}

func (b *batch) scopeOf(name scopeName) *scope {
	s := b.keys[name]
	if s == nil {
		remembered, _ := b.writer.paces.Get(name)
		s = &scope{name: name, pace: remembered.Current(), stallAfter: stallAfter}
		// A key that has a pace, or whose writes were parked, was admitting writes a moment ago.
		s.recalled, s.alive = s.pace != nil, s.pace != nil
		if b.origin.Kind == change.FromParcel {
			s.alive, s.stallAfter = true, drainStallAfter
		}
		b.keys[name] = s
	}
	return s
}

// join counts a chain's item among the scope's.
func (s *scope) join(c *chain) *scope {
	s.items, s.units = s.items+1, s.units+item.WriteUnits(c.last().Size)
	return s
}

func (s *scope) quiet() bool {
	return max(s.items, s.admitted) <= mostItemsOfQuiet && s.units <= mostUnitsOfQuiet
}

func (s *scope) stalled() bool {
	return !s.throttledSince.IsZero() && time.Since(s.throttledSince) >= s.stallAfter
}

// moving reports whether the scope is admitting writes, so that a throttle only means that they are coming too fast.
func (s *scope) moving() bool { return s.alive && !s.stalled() }

// indexKeysOf lists the partition keys of global indexes that some fields name.
func indexKeysOf(fields item.Item, schema item.Schema) (names []scopeName) {
	for _, attribute := range slices.Compact(slices.Sorted(maps.Values(schema.Indexes))) {
		if value := fields[attribute]; value != nil {
			key, _ := item.Schema{Key: []item.KeyAttribute{{Name: attribute}}}.ConformKey(item.Item{attribute: value})
			names = append(names, scopeName{attribute, key.Partition})
		}
	}
	return names
}

// joinIndexKeys gives each chain the scopes of its index keys, once. A writer that has never been throttled does without.
func (b *batch) joinIndexKeys() {
	if b.indexKeysJoined || len(b.schema.Indexes) == 0 {
		return
	}
	b.indexKeysJoined = true
	for _, c := range b.chains {
		for _, l := range slices.Backward(c.links) {
			for _, name := range indexKeysOf(l.Fields, b.schema) {
				if c.indexKey(name.index) == nil {
					c.indexKeys = append(c.indexKeys, b.scopeOf(name).join(c))
				}
			}
		}
	}
}

// indexKey is the chain's scope for an index attribute, or nil.
func (c *chain) indexKey(attribute string) *scope {
	for _, s := range c.indexKeys {
		if s.name.index == attribute {
			return s
		}
	}
	return nil
}

// keys lists the scopes of the chain's keys. The batch's lock must be held.
func (c *chain) keys() []*scope { return append([]*scope{c.partition}, c.indexKeys...) }

// scopes gives all that governs the chain's writes. The batch's lock must be held.
func (c *chain) scopes(yield func(*scope) bool) {
	if !yield(c.partition) {
		return
	}
	for _, s := range c.indexKeys {
		if !yield(s) {
			return
		}
	}
	yield(c.batch.table)
}

func (c *chain) hasPacedKey() bool {
	return c.partition.pace != nil || slices.ContainsFunc(c.indexKeys, func(s *scope) bool { return s.pace != nil })
}

func (c *chain) noteAdmitted(units int) {
	b, now := c.batch, time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.keysStalled, b.writer.admitted, b.writer.admittedAt = 0, b.writer.admitted+1, now
	c.noteAnswer(false)
	for s := range c.scopes {
		s.alive, s.admitted, s.throttledSince = true, s.admitted+1, time.Time{}
		s.unitsUsed += units
		if s.pace != nil {
			s.pace.Raise(now, units, b.priorityOf(s))
		}
	}
}

// slowDown cuts a scope's pace. A scope that admits nothing loses its pace instead: going slower would not help, and the
// slow pace would remain after the stall has ended.
func (b *batch) slowDown(s, suspect *scope, started time.Time) {
	switch {
	case s.stalled():
		b.dropPace(s)
		return
	case s.pace != nil:
	case s == b.table:
		s.pace = pace.ForTable()
	default:
		s.pace = pace.ForKey()
		b.writer.paces.Add(s.name, s.pace)
	}
	if s == suspect && b.origin.Kind != change.FromParcel {
		s.pace.Cut(time.Now(), started)
	} else {
		s.pace.CutWarily(time.Now(), started)
	}
}

func (b *batch) dropPace(s *scope) {
	if s.pace != nil {
		s.pace.Drop()
		b.writer.paces.Remove(s.name)
	}
	s.pace, s.recalled = nil, false
}

func (b *batch) priorityOf(s *scope) pace.Priority {
	switch {
	case s == b.table:
		return pace.Table
	case b.origin.Kind == change.FromParcel:
		return pace.Drain
	default:
		return pace.Key
	}
}
