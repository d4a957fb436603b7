package jobstatus_test

import (
	"testing"

	"github.com/sluice/sluice/internal/jobstatus"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestWhatShardsHaveReachedMovesAJobAndNeverEndsIt(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		ctx, table := t.Context(), b.Status()
		count := func(shard string, documents int64) {
			Check(t, table.Transact(ctx, table.CountActions(shard, jobstatus.Increments{"j": {Succeeded: documents}})))
		}
		want := func(when string, state jobstatus.State, processed, underWay int64) {
			t.Helper()
			for _, s := range append(Must(table.Recent(ctx))(t), Must(table.Status(ctx, "j"))(t)) {
				Equal(t, when, []any{s.State, s.Processed, s.UnderWay}, []any{state, processed, underWay})
			}
		}
		Check(t, table.NoteReached(ctx, "j", "a", 40))
		Check(t, table.NoteReached(ctx, "j", "a", 10))
		want("after a note that came late", jobstatus.Running, 40, 40)
		count("a", 15)
		count("b", 20)
		want("after counts", jobstatus.Running, 60, 25)
		Check(t, table.Declare(ctx, "j", 50))
		want("with a total that is too low", jobstatus.Running, 49, 14)
		count("b", 15)
		want("at the end", jobstatus.Completed, 50, 0)
	})
}
