package apply_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

// Later writes wait only for the parcels of their own partition, and for those that are for any.
func TestParkedDocumentNamesAPartitionOnlyIfAllItsWritesAreInIt(t *testing.T) {
	for _, second := range []string{"a", "b"} {
		withCode(t, 100, func(n int) ([]change.Write, error) {
			first, other := write(change.Put, fmt.Sprint(n)), write(change.Put, fmt.Sprint(n, "other"))
			other.Fields["pk"] = item.String(second)
			return []change.Write{first, other}, nil
		}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
			b.Set(front.Conditions{Latency: 5 * time.Millisecond, Table: b.Table, PartitionUnits: 10})
			applier.Apply(b.T.Context(), tasks, apply.Round{ParkAfter: time.Second})
			parked, _, in := tasks[99].Parked()
			want := change.AnyPartition
			if second == "a" {
				want = change.Target{Table: b.Table, Key: item.Key{Partition: "a"}}.Partition()
			}
			Equal(b.T, "outcome, writes and partition", []any{tasks[99].Outcome, len(parked.Writes), in}, []any{change.Parked, 2, want})
		})
	}
}
