package replay

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// This file says under which version of the pipeline a document stands in the table, and whether the replay takes it.

// unremembered stands for the version of a document from before its shard remembered versions. noVersion is for a document
// that no worker has processed, as before a cutover.
const unremembered, noVersion = "\x00unremembered", "\x00none"

// shard is one that is read.
type shard struct {
	pass *pass
	// first is the shard as the pass first saw it.
	first *history.Shard
	// chosen is false for a shard that is read only for what else has happened to the items.
	chosen   bool
	old, now string
	stored   []correction

	// fresh takes the chosen documents that no stored correction has. It is stored if there are any.
	fresh    correction
	mu       sync.Mutex // guards the range of fresh, and the rest
	takesAny bool
	// refused has the chosen documents that only today's pipeline refuses, and refusal the cause for one of them.
	refused []record.Range
	refusal string
}

type correction struct {
	ledger.Correction
	// taken says that this replay goes through its documents. It must then go through all, as a difference is added whole.
	taken bool
}

func (p *pass) newShard(ctx context.Context, of *history.Shard, chosen bool) (*shard, error) {
	s := &shard{pass: p, first: of, chosen: chosen, now: p.today.Traits().Version}
	stored, err := of.Ledger.Corrections(ctx)
	if p.Old != nil {
		s.old = p.Old.Traits().Version
	}
	for _, c := range stored {
		overlaps := !p.Period.EndsBefore(c.Period.Since) && !c.Period.EndsBefore(p.Period.Since)
		s.stored = append(s.stored, correction{c, chosen && s.isOurs(&c) && (overlaps || !c.Done)})
		if chosen && !c.Done && c.Now == s.old && !s.isOurs(&c) {
			return nil, fmt.Errorf("a replay from version %s to the pipeline in --was has not finished on %s: run that one again first",
				c.Was, of.Shard.Shard)
		}
	}
	s.fresh = correction{taken: true, Correction: ledger.Correction{
		Number: s.lastNumber() + 1, Was: s.old, Now: s.now, Through: of.Position, Except: of.Unfinished(), MadeAt: p.rules.Snapshot.At,
		// A shard that remembers no version at all cannot say where the old one ended.
		Unremembered: !p.Period.Since.IsZero() && (len(of.Tenures) > 0 || !p.Period.Until.IsZero()),
	}}
	return s, err
}

func (s *shard) isOurs(c *ledger.Correction) bool { return c.Was == s.old && c.Now == s.now }

func (s *shard) lastNumber() int {
	switch {
	case s.takesAny:
		return s.fresh.Number
	case len(s.stored) > 0:
		return s.stored[len(s.stored)-1].Number
	default:
		return 0
	}
}

// taken lists the corrections that the replay goes through.
func (s *shard) taken() []correction {
	taken := slices.DeleteFunc(slices.Clone(s.stored), func(c correction) bool { return !c.taken })
	if s.takesAny {
		return append(taken, s.fresh)
	}
	return taken
}

// starts gives the arrivals at which runs of chosen documents may begin.
func (s *shard) starts() (starts []time.Time) {
	if !s.chosen {
		return nil
	}
	period, tenures := s.pass.Period, s.first.Tenures
	add := func(from time.Time) {
		starts = append(starts, slices.MaxFunc([]time.Time{from, period.Since}, time.Time.Compare))
	}
	if s.fresh.Unremembered && s.first.Ledger.Mark() != nil && (len(tenures) == 0 || !tenures[0].First) {
		add(period.Since)
	}
	for _, t := range tenures {
		if t.Version == s.old {
			add(t.From.Arrival)
		}
	}
	for _, batch := range s.first.Redriven {
		if batch.Version == s.old {
			add(batch.From.Arrival)
		}
	}
	for _, c := range s.stored {
		if c.taken {
			starts = append(starts, c.Period.Since)
		} else if c.Now == s.old {
			add(c.Period.Since)
		}
	}
	return starts
}

// workersVersion is the version with which the worker settled a position.
func workersVersion(of *history.Shard, p record.Position) string {
	switch at := of.Tenures.At(p); {
	case at >= 0:
		return of.Tenures[at].Version
	case len(of.Tenures) > 0 && of.Tenures[0].First:
		return noVersion
	default:
		return unremembered
	}
}

// mayHaveTriedOld reports whether the old pipeline may have made some of a document's writes in an invocation that did not
// settle it. Those were made before the next version began.
func (s *shard) mayHaveTriedOld(of *history.Shard, p record.Position) bool {
	for at := of.Tenures.At(p); at > 0 && !p.Arrival.After(of.Tenures[at].Began); at-- {
		if of.Tenures[at-1].Version == s.old {
			return true
		}
	}
	return false
}

// mayBeOld reports whether the old pipeline's writes may be needed for a record.
func (s *shard) mayBeOld(of *history.Shard, first record.Position) bool {
	last := first
	last.Index = record.MaxDocuments
	isOld := func(p record.Position) bool {
		version := workersVersion(of, p)
		return version == s.old || version == unremembered || s.mayHaveTriedOld(of, p)
	}
	corrected := slices.ContainsFunc(s.stored, func(c correction) bool { return c.Now == s.old && c.Period.Contains(first.Arrival) })
	redriven := slices.ContainsFunc(of.Redriven, func(b ledger.RedrivenBatch) bool { return b.Version == s.old })
	return isOld(first) || isOld(last) || corrected || redriven
}

// standing is a document's place among the corrections.
type standing struct {
	// version is that under which the document stands, once the stored corrections are done.
	version string
	// correction is the last that has taken it, or nil.
	correction *correction
}

// standingOf is for a document that was applied under a version.
func (s *shard) standingOf(p record.Position, version string, outcome history.Outcome) standing {
	st := standing{version: version}
	for i := range s.stored {
		if c := &s.stored[i]; c.Covers(p) && st.yieldsTo(c, outcome) {
			st = standing{c.Now, c}
		}
	}
	return st
}

func (st standing) yieldsTo(c *correction, outcome history.Outcome) bool {
	// Builds with no version of their own all have the same, so a correction can lead from a version to itself. It does so once.
	repeats := st.correction != nil && st.correction.Was == c.Was && st.correction.Now == c.Now
	matches := st.version == c.Was || st.version == unremembered && c.Unremembered
	return matches && !repeats && outcome.RedrivenAt.Before(c.MadeAt)
}

// wants reports whether a document is chosen, and is not yet in a correction to today's pipeline.
func (s *shard) wants(p record.Position, st standing, outcome history.Outcome) bool {
	return s.chosen && s.pass.Period.Contains(p.Arrival) && st.yieldsTo(&s.fresh, outcome)
}

// mustWait reports whether a document must be left to a later replay.
func (s *shard) mustWait(p record.Position) bool {
	return s.pass.catchingUp || slices.ContainsFunc(s.fresh.Except, func(r record.Range) bool { return r.Covers(p) })
}

// mostRefused keeps a correction well within the size of an item.
const mostRefused = 500

// leaveOut keeps a document that today's pipeline refuses out of the fresh correction. It stays the old pipeline's, so that a
// replay with a mended pipeline can take it.
func (s *shard) leaveOut(p record.Position, refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.refused) <= mostRefused {
		s.refused, s.refusal = append(s.refused, record.Range{From: p, Through: p}), refusal
	}
}

// toStore is the fresh correction without the refused documents.
func (s *shard) toStore() (ledger.Correction, error) {
	c := s.fresh.Correction
	if len(s.refused) > mostRefused {
		return c, fmt.Errorf("today's pipeline refuses over %d of the old one's documents in %s, one of them because %s. "+
			"Fix the pipeline, or replay shorter ranges", mostRefused, s.first.Shard.Shard, s.refusal)
	}
	c.Except = slices.Concat(c.Except, s.refused)
	return c, nil
}

// take puts a document into the fresh correction.
func (s *shard) take(p record.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, after := &s.fresh, p.Arrival.Add(time.Millisecond)
	if !s.takesAny || p.Arrival.Before(c.Period.Since) {
		c.Period.Since = p.Arrival
	}
	if after.After(c.Period.Until) {
		c.Period.Until = after
	}
	if !s.takesAny || p.CompareSequence(c.Through) > 0 {
		c.Through = p
	}
	s.takesAny = true
}

// awaitsWorker reports whether the old pipeline may have made writes of a record that the worker has not settled.
func (s *shard) awaitsWorker(unsettled record.Position) bool {
	isOld := workersVersion(s.first, unsettled) == s.old || s.mayHaveTriedOld(s.first, unsettled)
	return s.chosen && isOld && s.pass.Period.Contains(unsettled.Arrival)
}
