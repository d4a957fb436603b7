package consumer_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	. "github.com/sluice/sluice/internal/testbed"
)

// The documents of one parcel wait for the same hot key, but may have parked writes for other partitions too.
func TestParcelWithALaterDocumentForTwoPartitionsIsForAny(t *testing.T) {
	const routes = `routes:
- {when: {pk: both}, writes: [{set: {pk: hot}, pick: [sk]}, {set: {pk: other}, pick: [sk]}]}
- {writes: [{pick: [pk, sk]}]}
`
	Virtual(t, Options{Parking: true, Pipeline: routes}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: 5 * time.Millisecond, Table: b.Table, PartitionUnits: 10})
		single := slices.Concat(Many(100, `{"pk":"hot","sk":"%d"}`), Many(100, `{"pk":"other","sk":"%d"}`))
		b.Deliver(append(single, `{"pk":"both","sk":"s"}`)...)
		b.Calm()
		other := change.Target{Table: b.Table, Key: item.Key{Partition: "other"}}.Partition()
		parked := Must(b.Ledgers().ParkedPartitions(t.Context()))(t)
		Equal(t, "parked partitions", parked, change.ParkedPartitions{change.AnyPartition: {}, other: {}})
	})
}
