package ledger

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Backlog is the parked documents of one key from one shard.
type Backlog struct {
	Table, Index, Key string
	// Hot is false if the key was parked only because other keys fill its partition.
	Hot       bool
	Documents int
	// Oldest is the arrival of the first of them.
	Oldest time.Time
	// Outages are what its drains have lately waited for. OutagesAt is when one of them last stored that.
	Outages   []retry.Outage
	OutagesAt time.Time
}

// ShardView is what the status table says about a shard.
type ShardView struct {
	// Mark is the last position that is settled or in an abandoned batch, or nil.
	Mark *record.Position
	// OldestOwed is the arrival of the first record of the open debt, or zero. The mark has passed that record, but the shard waits for it.
	OldestOwed time.Time
	// Activity is zero for a mark of format 1.
	Activity
	// Outages are what its next batch waits for.
	Outages  []retry.Outage
	Backlogs []Backlog

	// waitingThrough ends the batch that met the outages.
	waitingThrough record.Position
}

// PassOver moves the view past the last record of an abandoned batch, because the shard no longer waits for that batch.
func (v *ShardView) PassOver(last record.Position) {
	last.Index = record.MaxDocuments
	if v.Mark != nil && last.CompareSequence(*v.Mark) < 0 {
		return
	}
	v.Mark, v.OldestOwed = &last, time.Time{}
	if last.CompareSequence(v.waitingThrough) >= 0 {
		v.Outages = nil
	}
}

// View reads what is stored about the shard that a position is in.
func (s Store) View(ctx context.Context, shard record.Position) (ShardView, error) {
	l, err := s.OpenShard(ctx, shard)
	if err != nil {
		return ShardView{}, err
	}
	view := ShardView{Mark: l.Mark(), Outages: l.mark.Waiting.current()}
	if l.mark.Activity != nil {
		view.Activity = *l.mark.Activity
	}
	if l.mark.Waiting != nil {
		view.waitingThrough = l.mark.Waiting.Through.in(shard)
	}
	if l.mark.Debt != nil {
		view.OldestOwed = l.mark.Debt.From.in(shard).Arrival
	}
	if l.mark.RedrivenThrough != nil {
		view.PassOver(l.mark.RedrivenThrough.in(shard))
	}
	if l.HasParked() {
		key := shard.ShardKey()
		view.Backlogs, err = s.Backlogs(ctx, func(shardKey string) bool { return shardKey == key })
	}
	return view, err
}

// Backlogs adds up, for each key, the open parcels of the shards that are wanted.
func (s Store) Backlogs(ctx context.Context, wanted func(shardKey string) bool) (backlogs []Backlog, _ error) {
	marks, err := s.parcelMarks(ctx, parcelPrefix, math.MaxInt)
	if err != nil {
		return nil, err
	}
	for _, m := range marks {
		p := m.Parcel
		if p == nil || !wanted(p.ShardKey) {
			continue
		}
		at := slices.IndexFunc(backlogs, func(b Backlog) bool { return b.Table == p.Hot.Table && b.Index == p.Hot.Index && b.Key == p.Hot.Key })
		if at < 0 {
			at, backlogs = len(backlogs), append(backlogs, Backlog{Table: p.Hot.Table, Index: p.Hot.Index, Key: p.Hot.Key, Oldest: p.Oldest})
		}
		b := &backlogs[at]
		b.Hot, b.Documents = b.Hot || p.Hot.Pace > 0, b.Documents+p.Left
		if p.Oldest.Before(b.Oldest) {
			b.Oldest = p.Oldest
		}
		if outages := m.Waiting.current(); len(outages) > 0 && m.Waiting.At.After(b.OutagesAt) {
			b.Outages, b.OutagesAt = outages, m.Waiting.At
		}
	}
	return backlogs, nil
}
