package writer

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/pace"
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

func (b *batch) hotKey(s *scope) change.HotKey {
	hot := change.HotKey{Table: b.writer.table, Index: s.name.index, Key: s.name.key}
	if s.pace != nil {
		hot.Pace, hot.ThrottledAt = int(s.pace.Rate()), s.pace.ThrottledAt()
	}
	return hot
}

// hot reports whether a key is slow because it is sent too much. A key with few writes was only unlucky. A key that admits
// nothing is not hot either: a drain would fail too, so its writes should become dead letters.
func (s *scope) hot() bool {
	const soon = 250 * time.Millisecond
	busy := max(s.items, s.admitted+s.throttles) > mostItemsOfCold
	slow := s.throttles > 0 || float64(s.items-s.admitted) > s.pace.Rate()*soon.Seconds()
	return busy && slow && s.pace != nil && s.alive
}

// parking returns when the chain stops waiting for a hot key, and why. Without a hot key, or if any of
// its changes must not be parked, the error is nil.
func (c *chain) parking(fields item.Item) (time.Time, error) {
	if slices.ContainsFunc(c.links, func(l link) bool { return l.ParkAt.IsZero() }) {
		return time.Time{}, nil
	}
	b := c.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range c.scopes(fields) {
		if s != b.table && s.name != unknownIndex && s.hot() {
			return c.links[0].ParkAt, &change.ParkedError{HotKey: b.hotKey(s)}
		}
	}
	return time.Time{}, nil
}

// paces lists the table's, if it has one, and those of the busiest keys.
func (b *batch) paces() (paces []change.HotKey) {
	var paced []*scope
	for _, s := range b.keys {
		if s.pace != nil && s.name != unknownIndex {
			paced = append(paced, s)
		}
	}
	slices.SortFunc(paced, func(a, b *scope) int { return max(b.items, b.admitted) - max(a.items, a.admitted) })
	if b.table.pace != nil {
		paced = slices.Insert(paced, 0, b.table)
	}
	for _, s := range paced[:min(len(paced), reportedKeys)] {
		paces = append(paces, b.hotKey(s))
	}
	return paces
}
