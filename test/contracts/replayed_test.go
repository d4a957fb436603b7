package contracts

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// The file in testdata/v3/replayed is what a worker, a redrive and a replay stored. It never changes. A release that misread it
// would add the replay's differences again.
func TestStoredCorrectionsAndReceiptsAreKnown(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		useTable(t, b)
		start := time.Now().UTC()
		at := func(sequence string) record.Position {
			return record.Position{Stream: "stream", Shard: "shardId-000000000000", Sequence: sequence, Arrival: start}
		}
		lastOfBatch := at("4")
		lastOfBatch.Index = record.MaxDocuments
		correction := ledger.Correction{
			Number: 1, Was: "old", Now: "new", Period: record.Period{Since: start, Until: start.Add(time.Second)}, Through: at("9"),
			Except: []record.Range{{From: at("3"), Through: lastOfBatch}}, Unremembered: true, MadeAt: start.Add(time.Hour), Done: true,
		}
		total := change.Target{Table: "orders", Key: item.Key{Partition: "total", Sort: "s"}}
		store(t, b, b.StatusTable, sample(t, "v3/replayed", "status.jsonl"))

		shard := Must(b.Ledgers().OpenShard(t.Context(), at("1")))(t)
		Equal(t, "tenures", Must(shard.Tenures(t.Context()))(t), ledger.Tenures{{Version: "old", From: at("1"), Began: start, First: true}})
		Equal(t, "batches", Must(shard.RedrivenBatches(t.Context()))(t),
			[]ledger.RedrivenBatch{{Version: "new", From: at("3"), Through: lastOfBatch}})
		Equal(t, "corrections", Must(shard.Corrections(t.Context()))(t), []ledger.Correction{correction})
		Equal(t, "the receipt", Must(b.Ledgers().Receipt(t.Context(), total))(t).Corrections, []string{correction.Name()})
	})
}
