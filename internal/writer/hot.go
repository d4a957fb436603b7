package writer

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/pace"
	"github.com/sluice/sluice/internal/retry"
)

// Recall has the writer start from a pace that another has learnt, unless it has one of its own.
func (w *Writer) Recall(hot change.HotKey) {
	name := scopeName{hot.Index, hot.Key}
	if name == (scopeName{}) {
		if w.tablePace.Current() == nil {
			w.tablePace = pace.ForTable().From(float64(hot.Pace), hot.ThrottledAt)
		}
	} else if known, _ := w.paces.Peek(name); known.Current() == nil {
		w.paces.Add(name, pace.ForKey().From(float64(hot.Pace), hot.ThrottledAt))
	}
}

// WritesTaken is the number of writes that a table has admitted under a watch. It may be called while they go on.
// A write in a transaction with its tombstone counts twice, as it costs twice the units.
func WritesTaken(watch *retry.Watch, table string) uint64 {
	return watch.Served(writesDependency(table)) + 2*watch.Served(transactionsDependency(table))
}

func writesDependency(table string) string { return "table " + table }

func transactionsDependency(table string) string { return "table " + table + " with its tombstones" }

func (w *Writer) hotKey(name scopeName, p *pace.Pace) change.HotKey {
	hot := change.HotKey{Table: w.table, Index: name.index, Key: name.key}
	if p != nil {
		hot.Pace, hot.ThrottledAt = int(p.Rate()), p.ThrottledAt()
	}
	return hot
}

// hot reports whether a key is slow because it is sent too much. A quiet key, or one with no successful write, is
// throttled because other keys fill its partition.
func (s *scope) hot() bool {
	const slow, refusing = 250 * time.Millisecond, 100 * time.Millisecond
	if s.quiet() || s.pace == nil || !s.alive {
		return false
	}
	refuses := !s.throttledSince.IsZero() && time.Since(s.throttledSince) >= refusing
	return refuses || float64(max(s.units, s.admitted)) > s.pace.Rate()*slow.Seconds()
}

// isShutOut reports whether a key has admitted nothing for long, in a table that otherwise has room. Something that does not
// yield is filling its partition. The key is not hot, but would delay its shard as much as one that is.
func (b *batch) isShutOut(s *scope) bool { return s.stalled() && b.tableHasRoom() }

func (b *batch) tableHasRoom() bool { return b.table.pace == nil && !b.writer.reach.wide() }

// parking returns when the chain stops waiting for a hot key, and why. Without a hot key, or if it cannot be parked, the error is nil.
func (c *chain) parking() (time.Time, error) {
	parkAt := c.links[0].ParkAt
	if parkAt.IsZero() {
		return time.Time{}, nil
	}
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	for _, s := range c.keys() {
		switch {
		case s.hot():
			s.foundHot = true
			return parkAt, &change.ParkedError{HotKey: c.batch.writer.hotKey(s.name, s.pace)}
		case c.batch.isShutOut(s):
			return parkAt, &change.ParkedError{HotKey: c.batch.writer.hotKey(s.name, nil)}
		}
	}
	return time.Time{}, nil
}

// hottest lists the keys that were hot in the batch, the busiest first.
func (b *batch) hottest() (hot []*scope) {
	for _, s := range b.keys {
		if s.foundHot || s.hot() {
			hot = append(hot, s)
		}
	}
	slices.SortFunc(hot, func(a, b *scope) int {
		return cmp.Or(b.units-a.units, cmp.Compare(a.name.index, b.name.index), cmp.Compare(a.name.key, b.name.key))
	})
	return hot[:min(len(hot), reportedKeys)]
}
