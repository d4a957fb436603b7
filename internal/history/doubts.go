package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Doubts is what the steps that may or may not have been made could have done to an item. A state leaves those steps out.
type Doubts struct {
	// whole is about all attributes, but for those in settled, which a sure write has set since.
	whole   *doubt
	settled map[string]bool
	// set is about single attributes, and added about the counters that were only added to.
	set   map[string]doubt
	added map[string]Slack
	// created and deleted are about the item's existence.
	created, deleted *doubt
}

type doubt struct {
	fate Fate
	// first is the earliest of the writes. It is zero if one is an update or a transaction, which need not leave a stamp.
	first guard.Stamp
}

// Slack is how far below and above its value a counter may be. Its amounts are nil for zero.
type Slack struct {
	Fate     Fate
	Down, Up item.Value
}

// appliesTo reports whether the writes may have been made, which the item's stamp can rule out.
func (d *doubt) appliesTo(stored item.Item) bool {
	return d != nil && (d.first.IsZero() || !guard.Stamped(stored) || !guard.Of(stored).Before(d.first) || guard.HasVersion(stored))
}

// with is the doubt about the writes of both. earlier may be nil.
func (d doubt) with(earlier *doubt) *doubt {
	if earlier != nil && !d.first.IsZero() {
		d.first = earlier.first
	}
	return &d
}

func (ds *Doubts) clone() Doubts {
	clone := *ds
	clone.settled, clone.set, clone.added = maps.Clone(ds.settled), maps.Clone(ds.set), maps.Clone(ds.added)
	return clone
}

func (ds *Doubts) exist() bool { return ds.whole != nil || len(ds.set)+len(ds.added) > 0 }

func (ds *Doubts) note(at record.Position, fate Fate, writes Writes, schema item.Schema) {
	if ds.set == nil {
		ds.set, ds.added = map[string]doubt{}, map[string]Slack{}
	}
	if writes.Function {
		d := &doubt{fate: fate}
		ds.whole, ds.settled, ds.created, ds.deleted = d, nil, d, d
		return
	}
	for _, w := range writes.List {
		d := doubt{fate: fate}
		if w.Op != change.Update && w.Dependence == nil {
			d.first = guard.At(at, "")
		}
		if w.Op == change.Delete {
			ds.deleted = d.with(ds.deleted)
		} else {
			ds.created = d.with(ds.created)
		}
		if w.Op == change.Put || w.Op == change.Delete {
			ds.whole, ds.settled = d.with(ds.whole), nil
			continue
		}
		others := change.Change{Fields: w.Fields, Remove: w.Remove, Counters: change.Counters{Max: w.Max, Min: w.Min, Union: w.Union}}
		for _, name := range slices.Concat(others.Attributes(schema), onceAndAppended(w.Dependence), writes.FromReply) {
			ds.set[name] = *d.with(ds.about(name))
		}
		for name, amount := range w.Add {
			ds.widen(name, amount, fate)
		}
	}
}

func (ds *Doubts) about(name string) *doubt {
	if d, exists := ds.set[name]; exists {
		return &d
	}
	return nil
}

func (ds *Doubts) widen(name string, amount item.Value, fate Fate) {
	slack := ds.added[name]
	slack.Fate = fate
	if item.Sign(amount) < 0 {
		slack.Down = counter.Total(slack.Down, amount)
	} else {
		slack.Up = counter.Total(slack.Up, amount)
	}
	ds.added[name] = slack
}

// settle ends the doubts that a sure write has made void.
func (ds *Doubts) settle(c *change.Change, schema item.Schema, ifExisted bool) {
	switch {
	case ifExisted || ds.set == nil:
	case c.Op == change.Put || c.Op == change.Delete:
		// A write in doubt may have had a higher version, and so have stood for this one.
		if c.Stamp.Version == "" {
			*ds = Doubts{}
		}
	case c.Op == change.Merge: // An update ends none: its set attributes can be made before an earlier write's.
		ds.deleted = nil
		if ds.settled == nil {
			ds.settled = map[string]bool{}
		}
		for _, name := range c.SetAttributes(schema) {
			delete(ds.set, name)
			ds.settled[name] = true
		}
	}
}

// About says why an attribute of a stored item may have any value. It is empty if there is no such doubt. Adds are not among
// the causes: see Slack.
func (ds *Doubts) About(name string, stored item.Item) string {
	if d := ds.about(name); d.appliesTo(stored) {
		return d.fate.Reason()
	}
	if ds.whole.appliesTo(stored) && !ds.settled[name] {
		return ds.whole.fate.Reason()
	}
	return ""
}

// Slack is about the adds to a counter that may or may not have been made. It reports false if there are none.
func (ds *Doubts) Slack(name string) (Slack, bool) {
	slack, exists := ds.added[name]
	return slack, exists
}

// Explain says why an item may be missing, or why a stored one may be there, whatever the sure steps say. It is empty if
// there is no such doubt.
func (ds *Doubts) Explain(stored item.Item) string {
	d := ds.created
	if stored == nil {
		d = ds.deleted
	}
	if d.appliesTo(stored) {
		return d.fate.Reason()
	}
	return ""
}

// Any gives the reason for any doubt. It is empty if there is none.
func (ds *Doubts) Any() string {
	if d := cmp.Or(ds.created, ds.deleted); d != nil {
		return d.fate.Reason()
	}
	return ""
}
