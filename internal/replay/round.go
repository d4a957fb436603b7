package replay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// round is one visit of the items that are left.
type round struct {
	*pass
	// writes is false in a preview.
	writes bool
	// strict leaves an item to the next round if it shows a write that has not been read. last says that there is no next.
	strict, last bool
	// keepsPast has stories keep their past values.
	keepsPast  bool
	hasWritten atomic.Bool
}

const whyChanging = "it kept changing; run the replay again, after sluice pause if need be"

// visit is one item's way through a round.
type visit struct {
	*round
	*story
}

func (rd *round) start(it history.Item) history.Visitor[note] {
	s := &story{Item: it, rules: &rd.rules, was: history.NewState(it, &rd.rules)}
	if rd.keepsPast {
		s.past = past{}
	}
	return visit{rd, s}
}

func (v visit) Take(step history.Step[note]) { v.story.Take(step) }

// Finish mends the item, or leaves it to the next round.
func (v visit) Finish(ctx context.Context, read func() (item.Item, error)) error {
	const mostConflicts = 5
	if v.Visited != nil {
		v.Visited(v.writes)
	}
	for range mostConflicts {
		if v.needsMore.Load() && !v.writes {
			return nil
		}
		f, err := v.find(ctx, read)
		if err != nil {
			return err
		}
		if err := v.mend(ctx, v.repairOf(f, v.assumptions(f))); !retry.ConditionFailed(err) {
			return err
		}
	}
	return v.leave()
}

func (v visit) find(ctx context.Context, read func() (item.Item, error)) (f found, err error) {
	f.stored, err = read()
	if err == nil && len(v.corrections) > 0 && (writer.HasCounters(v.was.Item) || writer.HasCounters(v.now.Item)) {
		f.receipt, err = v.writer.store.Receipt(ctx, v.Target)
	}
	if err != nil {
		return f, err
	}
	f.hasTombstones = v.hasDeletes()
	putMayHaveLost := guard.VersionOf(f.stored) < max(guard.VersionOf(v.was.Item), guard.VersionOf(cmp.Or(v.now, v.was).Item))
	if !f.hasTombstones && (f.stored == nil || putMayHaveLost) {
		f.hasTombstones, err = v.writer.mayHaveTombstones(ctx, v.Target.Table)
	}
	if err == nil && f.hasTombstones {
		f.tombstone, err = v.tables.Tombstone(ctx, v.Item)
	}
	return f, err
}

func (v visit) assumptions(f found) assumptions {
	// Amid merges that have not been read, a value of the item's past may just as well be a new one.
	inBetween := v.mended.Has(v.ID) || v.tried != nil || v.replayed != nil && v.hasUndone
	v.mu.Lock()
	defer v.mu.Unlock()
	return assumptions{
		nothingEarlier: v.isWhole || v.AssumeNew, assumeNew: v.AssumeNew, repeats: v.Old == nil, rewritten: v.rewritten[v.ID],
		inBetween: inBetween && (v.strict || !v.showsUnreadWrite(f.stored)), wasMended: v.mended.Has(v.ID),
	}
}

// leave gives the item to the next round, or if there is none reports it.
func (v visit) leave() error {
	if !v.last {
		v.wanted.Add(v.ID)
		return nil
	}
	v.hasGivenUp.Store(true)
	return v.result.leave(v.Item, []string{whyChanging}, "")
}

func (v visit) mend(ctx context.Context, r *repair) error {
	unread := r.showsUnreadWrite(r.stored) && (r.setsValues() || !r.isExact() && v.strict)
	inOtherShard := unread && !v.hasRead(guard.Of(r.stored))
	switch {
	case (r.needsEarlier && !v.AssumeNew || inOtherShard) && !v.hasReadAll:
		v.needsMore.Store(true)
		return nil
	case unread && v.strict, unread && v.writes && (r.next == nil || guard.Transacted(r.stored)):
		return v.leave()
	}
	w := r.write(unread)
	if v.writes && !w.isEmpty() {
		err := v.writer.write(ctx, w)
		if refusal, refused := errors.AsType[*refusedError](err); refused {
			return v.result.leave(v.Item, []string{refusal.Error()}, "")
		} else if err != nil {
			return err
		}
	}
	if w.changesItem() && !v.mended.Has(v.ID) {
		v.result.change(r)
	}
	if v.writes && !w.isEmpty() {
		v.mended.Add(v.ID)
		v.hasWritten.Store(true)
	}
	if v.writes && w.changesItem() && unread {
		v.noteRewritten(r)
	}
	if v.writes && w.changesItem() && (unread || r.mayReachZero) {
		return v.leave()
	}
	return v.result.leave(v.Item, r.inexact, r.newerText())
}

// hasRead reports whether a stamp is from a shard that the pass reads. One that is new since the snapshot counts as such.
func (v visit) hasRead(stamp guard.Stamp) bool {
	return !slices.ContainsFunc(v.pass.rules.Snapshot.Shards, func(s *history.Shard) bool {
		mark := s.Ledger.Mark()
		return v.shards[s.Shard.Shard] == nil && mark != nil && stamp.OfShardOf(guard.At(*mark, ""))
	})
}

// noteRewritten keeps the values that the item was given without a look at its stamp. If a merge has set one of those attributes
// to the old pipeline's very value just before, the next round finds that merge, and gives the attribute its value back.
func (v visit) noteRewritten(r *repair) {
	values := item.Item{}
	maps.Copy(values, r.rewritten)
	for _, d := range r.differences {
		values[d.Attribute] = r.next[d.Attribute]
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.rewritten[v.ID] = values
}
