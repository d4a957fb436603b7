package jobstatus_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	. "github.com/sluice/sluice/internal/testbed"
)

func at(shard string, sequence int) record.Position {
	return record.Position{Stream: "stream", Shard: shard, Sequence: strconv.Itoa(sequence), Arrival: time.Unix(1e9, 0).UTC()}
}

func open(b *Bed, shard string) *jobstatus.Ledger {
	return Must(b.Status().Ledger(b.T.Context(), b.Table, at(shard, 1), ""))(b.T)
}

func entry(documents ...jobstatus.Counted) *jobstatus.Entry {
	e := new(jobstatus.Entry)
	for _, d := range documents {
		d.Job = "j"
		e.Count(d)
	}
	return e
}

func TestOnlyOneOfTwoLedgersCommits(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for sequence := 1; sequence <= 2; sequence++ {
			winner, loser, same := open(b, "a"), open(b, "a"), jobstatus.Counted{Position: at("a", sequence)}
			b.FailFirst(1, b.Commits, front.Fault{Code: front.ServerError, Applied: true})
			Check(t, winner.Commit(t.Context(), entry(same)))
			Equal(t, "the mark has moved", errors.Is(loser.Commit(t.Context(), entry(same)), jobstatus.ErrMarkMoved), true)
			b.WantCounts("j", sequence, 0)
		}
	})
}

// A request that timed out may reach DynamoDB after the next delivery has made its notes.
func TestLateRequestErasesNoNoteThatMustLast(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		first := entry(jobstatus.Counted{Position: at("a", 1)})
		late, second := open(b, "a"), open(b, "a")
		Check(t, open(b, "a").NoteDeletes(t.Context(), at("a", 5)))
		Refused(t, late.Commit(t.Context(), first), "moved")
		Refused(t, second.NoteDeletes(t.Context(), at("a", 2)), "moved")
		Equal(t, "the deletes are known", open(b, "a").MayHaveDeletedAfter(at("a", 5)), true)

		late, second = open(b, "a"), open(b, "a")
		Check(t, open(b, "a").NoteReplayed(t.Context(), at("a", 5)))
		Refused(t, late.Commit(t.Context(), first), "moved")
		Check(t, second.NoteReplayed(t.Context(), at("a", 9)))
		Equal(t, "both replays are known", open(b, "a").Covers(at("a", 9)), true)
	})
}

func TestLedgerCommitsWhateverBecameOfItsOwnNote(t *testing.T) {
	const always = 1000
	for name, fault := range map[string]struct {
		times   int64
		applied bool
	}{"one lost reply": {1, true}, "every reply lost": {always, true}, "never made": {always, false}} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: "retry: {hold: 0s}"}, func(t *testing.T, b *Bed) {
				ledger := open(b, "a")
				b.FailFirst(fault.times, Operation("UpdateItem"), front.Fault{Code: front.ServerError, Applied: fault.applied})
				Equal(t, "the note failed", ledger.NoteDeletes(t.Context(), at("a", 5)) != nil, fault.times == always)
				Check(t, ledger.Commit(t.Context(), entry(jobstatus.Counted{Position: at("a", 1)})))
				Equal(t, "the deletes are known", open(b, "a").MayHaveDeletedAfter(at("a", 5)), true)
			})
		})
	}
}

// A drain drops a parcel that is not open once the mark has left the state that it was sent from.
func TestParcelOpensOnlyFromTheStateItWasSentFrom(t *testing.T) {
	Virtual(t, Options{Pipeline: "retry: {hold: 0s}"}, func(t *testing.T, b *Bed) {
		ledger := open(b, "a")
		b.Fail(Operation("UpdateItem"), front.Fault{Code: front.ServerError, Applied: true})
		Refused(t, ledger.NoteDeletes(t.Context(), at("a", 5)), "exhausted")
		Equal(t, "the state is the same", open(b, "a").State() == ledger.State(), false)
		parks := entry(jobstatus.Counted{Position: at("a", 1), Parked: true})
		parks.Open(jobstatus.NewParcel(at("a", 1), 1, change.HotKey{}, change.AnyPartition))
		Refused(t, ledger.Commit(t.Context(), parks), "moved")
	})
}

func TestLaneSkipsOnlyWhatItHasSeen(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		label := func(ordinal int64) record.Label { return record.Label{Lane: "l", Ordinal: ordinal} }
		for _, ordinal := range []int64{5, 2, 6, 9} {
			ledger := open(b, "a")
			Must(ledger.Repeats(t.Context(), label(ordinal), "1"))(t)
			Check(t, ledger.Commit(t.Context(), entry(jobstatus.Counted{Position: at("a", 1), Label: label(ordinal), Last: ordinal != 9})))
		}
		var seen []int64
		for ordinal := range int64(11) {
			if Must(open(b, "b").Repeats(t.Context(), label(ordinal), "7"))(t) {
				seen = append(seen, ordinal)
			}
		}
		Equal(t, "repeats", seen, []int64{2, 5, 6, 9})
		Equal(t, "the rest of one that was begun is a repeat", Must(open(b, "a").Repeats(t.Context(), label(9), "1"))(t), false)
	})
}

func TestTwoShardsCannotBothCountOneAggregate(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		label, parent, child := record.Label{Lane: "l", Ordinal: 1}, open(b, "a"), open(b, "b")
		Equal(t, "repeats", Must(parent.Repeats(t.Context(), label, "1"))(t) || Must(child.Repeats(t.Context(), label, "1"))(t), false)
		Check(t, parent.Commit(t.Context(), entry(jobstatus.Counted{Position: at("a", 1), Label: label, Last: true})))
		Refused(t, child.Commit(t.Context(), entry(jobstatus.Counted{Position: at("b", 1), Label: label, Last: true})), "moved")
	})
}

func TestOutageIsKeptForItsOwnBatch(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		ledger, outages := open(b, "a"), []retry.Outage{{Dependency: "the service", Since: time.Now().UTC()}}
		Equal(t, "news", ledger.SetWaiting(outages, at("a", 1), at("a", 5)), true)
		Check(t, ledger.StoreWaiting(t.Context()))
		Equal(t, "the mark", open(b, "a").Mark(), nil)
		Check(t, ledger.Commit(t.Context(), entry(jobstatus.Counted{Position: at("a", 2)})))
		Equal(t, "for the rest of the batch", open(b, "a").Waiting(at("a", 3)), outages)
		Equal(t, "for the next", open(b, "a").Waiting(at("a", 6)), nil)
	})
}
