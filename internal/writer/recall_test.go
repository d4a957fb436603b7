package writer_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	. "github.com/sluice/sluice/internal/testbed"
)

// recall tells the worker of a pace that another has just learnt for the target table.
func recall(b *Bed, hot change.HotKey) {
	applier := b.Worker.Appliers.Take()
	defer b.Worker.Appliers.Give(applier)
	b.Tasks(applier, b.Records(doc(`"a":1`))) // Only a table that a task has named takes a pace.
	hot.Table, hot.ThrottledAt = b.Table, time.Now()
	applier.Tables.RecallPaces([]change.HotKey{hot})
}

func TestRecalledPaceIsKeptUnlessTheWriterHasOneOfItsOwn(t *testing.T) {
	for key, documents := range map[string]string{"": `{"pk":"%d","sk":"s"}`, "hot": `{"pk":"hot","sk":"%d"}`} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			recall(b, change.HotKey{Key: key, Pace: 0}) // A key that has no pace tells nothing.
			recall(b, change.HotKey{Key: key, Pace: 10})
			recall(b, change.HotKey{Key: key, Pace: 10_000})
			started := time.Now()
			b.Deliver(Many(30, documents)...)
			if took := time.Since(started); took < time.Second || took > 4*time.Second {
				t.Errorf("30 writes at 10 a second took %s", took)
			}
		})
	}
}
