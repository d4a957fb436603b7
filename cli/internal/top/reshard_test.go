package top_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/top"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestTheChildrenOfASplitAppearAsTheirParentGoes(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		monitor := Must(top.NewMonitor(t.Context(), b.Deployment))(t)
		monitor.Read(t.Context())
		b.Split("shardId-000000000000")
		time.Sleep(2 * time.Second)
		var shown []string
		for _, shard := range monitor.Read(t.Context()).Shards {
			shown = append(shown, shard.ID)
		}
		Equal(t, "shards", shown, []string{"shardId-000000000001", "shardId-000000000002"})
	})
}
