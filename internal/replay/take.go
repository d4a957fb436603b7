package replay

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/history"
)

// This file turns a document into steps. A step's Writes are what the item should have had from it.

// role is what a step means for the replay.
type role int

const (
	kept     role = iota // Its writes are what was made, and stay.
	replaced             // The old pipeline made Note.Old in their place.
	tried                // They were made, and an invocation of the old pipeline may have made Note.Old first.
	repeated             // They are to be made again, if they can be.
)

// note is the replay's part of a step.
type note struct {
	Role role
	Old  history.Writes
	// Correction names the one whose difference has this step's. It is empty if that is another replay's to add.
	Correction string
	// Begun says that an earlier replay may have mended the item for this step, and Done that one has been through it.
	Begun, Done bool
	// ByThird says that neither of the two pipelines processed the document. Today's stands in for the one that did.
	ByThird bool
	// DeletesAnother says that today's pipeline deletes an item for the document, whether or not that is this one.
	DeletesAnother bool
	// Inexact, if not empty, says why this step keeps the item from being exact.
	Inexact string
}

// Why a document is left as the old pipeline made it.
const (
	whyRefused     = "today's pipeline refuses a document that the old one applied: "
	whyOldRefuses  = "the pipeline in --was refuses a document that the worker applied, so that document's writes are not known"
	whyTransaction = "a transaction of the old pipeline has read or written it"
	whyRedriven    = "a document for it was redriven in a changed form, or partly under another pipeline"
)

func (p *pass) take(ctx context.Context, d *history.Document) error {
	s, version := p.shards[d.Position.Shard], workersVersion(d.Shard, d.Position)
	ran, traits := d.Today, p.rules.Traits
	if d.Old != nil && (version == s.old || version == unremembered) {
		ran, traits = d.Old, p.Old.Traits()
	}
	outcome, err := p.rules.Snapshot.Outcome(ctx, d, ran, traits.DedupeFor)
	if ran == d.Old && s.wants(d.Position, standing{version: version}, outcome) && isDedupedOtherwise(d, outcome.Fate) {
		p.count(func(ds *Documents) { ds.DedupedOtherwise++ })
	}
	switch {
	case err != nil || outcome.Fate == history.Duplicate:
		return err
	case p.Old == nil:
		return p.takeToRepeat(d, s, outcome.Fate)
	case d.Old == nil:
		return p.addSteps(d, outcome.Fate, d.Today, nil, note{ByThird: p.isByThird(d, s, outcome)})
	}
	// An invocation of the old pipeline may have made some writes of a document that another pipeline has finished.
	isTried := s.mayHaveTriedOld(d.Shard, d.Position)
	if version == s.old {
		isTried = outcome.Fate == history.Redriven && outcome.RedrivenBy != s.old
	}
	if outcome.Fate.IsUnsure() && !isTried {
		return p.takeUnsure(d, s, outcome, ran)
	}
	st := s.standingOf(d.Position, cmp.Or(outcome.RedrivenBy, version), outcome)
	n := note{Role: replaced}
	switch c := st.correction; {
	case s.wants(d.Position, st, outcome):
		return p.takeWanted(d, s, outcome.Fate)
	case c != nil && c.taken:
		n.Correction, n.Begun, n.Done = c.Name(), true, c.Done
	case c != nil && s.isOurs(&c.Correction) && !c.Done:
		n.Begun = true
	case st.version == s.old && s.old != s.now:
		return p.addSteps(d, outcome.Fate, d.Old, nil, note{})
	case isTried:
		p.hasTried.Store(true)
		return p.addSteps(d, outcome.Fate, d.Today, d.Old, note{Role: tried, ByThird: p.isByThird(d, s, outcome)})
	default:
		if st.version != s.now && s.wants(d.Position, standing{version: version}, outcome) {
			p.count(func(ds *Documents) { ds.Replayed++ })
			p.noteThird(st.version)
		}
		return p.addSteps(d, outcome.Fate, d.Today, nil, note{ByThird: p.isByThird(d, s, outcome)})
	}
	return p.takeReplaced(d, outcome.Fate, n)
}

// isDedupedOtherwise reports whether a document may be a duplicate under only one of the two pipelines.
func isDedupedOtherwise(d *history.Document, fate history.Fate) bool {
	isValid := d.Old.Refusal == "" && d.Today.Refusal == ""
	return isValid && d.Old.Identity != d.Today.Identity && (fate == history.Duplicate || d.Today.Identity != "")
}

// isByThird reports whether neither pipeline has processed a document. It notes the one that has, unless that has been undone.
func (p *pass) isByThird(d *history.Document, s *shard, outcome history.Outcome) bool {
	version := cmp.Or(outcome.RedrivenBy, workersVersion(d.Shard, d.Position))
	byThird := !slices.Contains([]string{s.old, s.now, unremembered, noVersion}, version)
	if byThird && s.standingOf(d.Position, version, outcome).version != s.now {
		p.noteThird(version)
	}
	return byThird
}

func (p *pass) noteThird(version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.thirdVersions[version] = true
}

// takeWanted is for a chosen document that no stored correction has.
func (p *pass) takeWanted(d *history.Document, s *shard, fate history.Fate) error {
	switch {
	case s.mustWait(d.Position):
		p.count(func(ds *Documents) { ds.Unfinished++ })
		return p.addSteps(d, fate, d.Old, nil, note{})
	case d.Today.Refusal != "" && d.Old.Refusal == "":
		s.leaveOut(d.Position, d.Today.Refusal)
	default:
		s.take(d.Position)
	}
	return p.takeReplaced(d, fate, note{Role: replaced, Correction: s.fresh.Name()})
}

func (p *pass) takeToRepeat(d *history.Document, s *shard, fate history.Fate) error {
	var n note
	if s.chosen && !p.catchingUp && p.Period.Contains(d.Position.Arrival) {
		if !fate.IsUnsure() {
			n.Role = repeated
		}
		p.countChosen(fate)
	}
	return p.addSteps(d, fate, d.Today, nil, n)
}

// takeUnsure is for a document whose writes may or may not have been made. It is left to a redrive, or to a later replay.
func (p *pass) takeUnsure(d *history.Document, s *shard, outcome history.Outcome, ran *history.Checked) error {
	var n note
	if s.wants(d.Position, standing{version: workersVersion(d.Shard, d.Position)}, outcome) {
		p.countChosen(outcome.Fate)
		if outcome.Fate == history.Untraceable && d.Old.Refusal == "" && !maps.EqualFunc(d.Old.ByItem, d.Today.ByItem, history.Writes.Equal) {
			n.Inexact = whyRedriven
		}
	}
	return p.addSteps(d, outcome.Fate, ran, nil, n)
}

func (p *pass) takeReplaced(d *history.Document, fate history.Fate, n note) error {
	differs := d.Old.Refusal != d.Today.Refusal || !maps.EqualFunc(d.Old.ByItem, d.Today.ByItem, history.Writes.Equal)
	if n.Correction != "" {
		p.count(func(ds *Documents) {
			ds.Chosen++
			if differs {
				ds.Differing++
			}
			for _, writes := range d.Today.ByItem {
				for _, name := range writes.FromReply {
					p.fromReply[name] = true
				}
			}
		})
	}
	switch {
	case !differs:
		return p.addSteps(d, fate, d.Today, nil, note{})
	case d.Old.Refusal != "":
		return p.addSteps(d, history.Untraceable, d.Today, nil, note{Inexact: whyOldRefuses})
	case d.Today.Refusal != "":
		if len(d.Old.ByItem) == 0 {
			p.count(func(ds *Documents) { ds.Refused++ })
		}
		return p.addSteps(d, fate, d.Old, nil, note{Inexact: whyRefused + d.Today.Refusal})
	case mayEndOtherwise(d):
		if err := p.addSteps(d, fate, d.Old, nil, note{Inexact: whyTransaction}); err != nil {
			return err
		}
		onlyToday := &history.Checked{ByItem: maps.Clone(d.Today.ByItem)}
		maps.DeleteFunc(onlyToday.ByItem, func(target change.Target, _ history.Writes) bool { return !d.Old.ByItem[target].IsEmpty() })
		return p.addSteps(d, history.Duplicate, onlyToday, nil, note{Inexact: whyTransaction})
	default:
		for _, writes := range d.Today.ByItem {
			n.DeletesAnother = n.DeletesAnother || slices.ContainsFunc(writes.List, func(w change.Write) bool { return w.Op == change.Delete })
		}
		return p.addSteps(d, fate, d.Today, d.Old, n)
	}
}

// mayEndOtherwise reports whether the document is a transaction that might have failed under today's pipeline, or have decided
// other writes. None of its writes can then be told.
func mayEndOtherwise(d *history.Document) bool {
	mayFail := func(w change.Write) bool { return w.Dependence != nil && w.MissFails }
	for _, made := range []*history.Checked{d.Old, d.Today} {
		for target, w := range made.ByItem {
			if w.Function || slices.ContainsFunc(w.List, mayFail) && !d.Old.ByItem[target].Equal(d.Today.ByItem[target]) {
				return true
			}
		}
	}
	return false
}

// addSteps adds a step for each item that either plan writes to. old is nil unless the note's role has old writes.
func (p *pass) addSteps(d *history.Document, fate history.Fate, made, old *history.Checked, n note) error {
	targets := slices.Collect(maps.Keys(made.ByItem))
	if old != nil {
		for target := range old.ByItem {
			if made.ByItem[target].IsEmpty() {
				targets = append(targets, target)
			}
		}
	}
	for _, target := range targets {
		step := history.Step[note]{Position: d.Position, Fate: fate, Writes: made.ByItem[target], Note: n}
		if old != nil {
			step.Note.Old = old.ByItem[target]
			if step.Note.Old.Equal(step.Writes) {
				step.Note = note{}
			}
		}
		n, id := step.Note, history.IDOf(target)
		if n.Inexact != "" || n.Correction != "" || n.Role == tried || n.Role == repeated || p.mended.Has(id) {
			p.wanted.Add(id)
		}
		if err := p.steps.Add(target, d.Time, step); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) count(change func(*Documents)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.documents)
}

func (p *pass) countChosen(fate history.Fate) {
	p.count(func(ds *Documents) {
		switch fate {
		case history.Failed:
			ds.Failed++
		case history.Parked, history.Abandoned:
			ds.Unfinished++
		default:
			ds.Chosen++
		}
	})
}
