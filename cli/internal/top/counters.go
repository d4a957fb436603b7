package top

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// A shard learns that a counter's key is hot only while it pays a debt to that key, and stores that only afterwards.
// Until then the debt is all that can name the key.

// slowDebtAfter is far longer than a debt takes whose writes meet no throttle.
const slowDebtAfter = 5 * time.Second

// SlowCounters names the partition key under which a slow batch changes the most counter items.
type SlowCounters struct {
	KeyName
	Items int `json:"items"`
}

// slowCounters is nil unless the shard has been paying one debt for a while.
func (f *follower) slowCounters(ctx context.Context, store ledger.Store, stored ledger.ShardView) *SlowCounters {
	if stored.OldestOwed.IsZero() || time.Since(stored.At) < slowDebtAfter {
		f.counters = nil
	} else if f.counters == nil || f.countersMark != f.mark {
		f.counters, f.countersMark = busiestKeyOfDebt(ctx, store, *stored.Mark), f.mark
	}
	return f.counters
}

// busiestKeyOfDebt is nil if the debt has just been paid, or cannot be read. The next reading then tries again.
func busiestKeyOfDebt(ctx context.Context, store ledger.Store, shard record.Position) *SlowCounters {
	l, err := store.OpenShard(ctx, shard)
	if err != nil {
		return nil
	}
	debt, err := l.Debt(ctx)
	if err != nil || debt == nil || len(debt.Sums) == 0 {
		return nil
	}
	items := map[KeyName]int{}
	for _, sum := range debt.Sums {
		items[KeyName{Table: sum.Update.Table, Key: sum.Update.Key.Partition}]++
	}
	busiest := slices.MaxFunc(slices.Collect(maps.Keys(items)), func(a, b KeyName) int {
		return cmp.Or(items[a]-items[b], cmp.Compare(b.Table, a.Table), cmp.Compare(b.Key, a.Key))
	})
	return &SlowCounters{busiest, items[busiest]}
}

// slowCountersLines leaves out the shards that wait for an outage, which has a line of its own.
func (s Snapshot) slowCountersLines(limit int) (lines []line) {
	for _, shard := range s.Shards {
		if c := shard.SlowCounters; c != nil && shard.State != Waiting && len(lines) < limit {
			lines = append(lines, sentence(caution, "%s has been changing one batch's counters for %s. The key with the most is %s %s, with %s.",
				shard.ID, s.since(shard.MovedAt), c.Table, c.Key, terminal.Some(c.Items, "item")))
		}
	}
	return lines
}
