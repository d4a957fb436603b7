package writer_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestRecalledPaceIsKeptUnlessTheWriterHasOneOfItsOwn(t *testing.T) {
	for key, documents := range map[string]string{"": `{"pk":"%d","sk":"s"}`, "hot": `{"pk":"hot","sk":"%d"}`} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			b.Deliver(doc(`"a":1`))
			applier := b.Worker.Appliers.Take()
			for _, pace := range []int{10, 10_000} {
				applier.Tables.RecallPaces([]change.HotKey{{Table: b.Table, Key: key, Pace: pace, ThrottledAt: time.Now()}})
			}
			b.Worker.Appliers.Give(applier)
			started := time.Now()
			b.Deliver(Many(30, documents)...)
			if took := time.Since(started); took < time.Second || took > 4*time.Second {
				t.Errorf("30 writes at 10 a second took %s", took)
			}
		})
	}
}
