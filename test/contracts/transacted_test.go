package contracts

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// The files in testdata/v3/transacted are what a worker stored under this pipeline. They never change.
const transactedPipeline = NoHold + `routes:
- {when: {op: report}, writes: [{write: merge, deep: true, version: at, pick: [pk, sk, state]}]}
- {when: {op: play}, writes: [{write: merge, pick: [pk, sk], append: {games: "{n}"}}]}
- {when: {op: close}, writes: [{write: merge, pick: [pk, sk], remove: [open]}]}
- {when: {op: merge}, writes: [{write: merge, omit: [op]}]}
`

func withTransacted(t *testing.T, test func(*testing.T, *Bed)) {
	Virtual(t, Options{Pipeline: transactedPipeline}, func(t *testing.T, b *Bed) {
		time.Sleep(time.Hour)
		load(t, b, "v3/transacted")
		test(t, b)
	})
}

func TestStoredLeavesKeepTheirVersions(t *testing.T) {
	withTransacted(t, func(t *testing.T, b *Bed) {
		records := Must(record.ParseEvent(sample(t, "v3/transacted", "event.json")))(t)
		next := records[len(records)-1]
		next.Position.Sequence, next.Position.Arrival = next.Position.Sequence+"0", time.Now()
		next.Data = []byte(`{"op":"report","pk":"device","sk":"s","at":2,"state":{"a/b":"second","old":"second","empty":"second"}}`)
		Check(t, b.Process([]record.Record{next}).Cause)
		Equal(t, "the item", storedAt(b, "device"), `{"pk":"device","sk":"s","state":{"a/b":"third","empty":{},"old":"second"}}`)
	})
}

// One letter would bring back an attribute that a later merge has removed. A transaction did not see the other.
func TestStoredRemovalsAndTransactionsHoldLateMergesBack(t *testing.T) {
	withTransacted(t, func(t *testing.T, b *Bed) {
		Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{}))(t).StillFailing, 2)
		Equal(t, "the order", storedAt(b, "order"), `{"pk":"order","sk":"s"}`)
	})
}

func TestStoredTransactionsAreNotRepeatedFromTheBucket(t *testing.T) {
	withTransacted(t, func(t *testing.T, b *Bed) {
		records := Must(record.ParseEvent(sample(t, "v3/transacted", "event.json")))(t)
		b.Deploy("") // Only the mark says that the shard has had transactions. It has moved on since the batch.
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records[:len(records)-1]))
		Must(b.Redrive(redrive.Redrive{Force: true, Filter: redrive.Filter{Job: "fixture"}}))(t)
		Equal(t, "the player", storedAt(b, "player"), `{"games":[7],"pk":"player","sk":"s"}`)
		b.WantCounts("fixture", 5, 0)
	})
}
