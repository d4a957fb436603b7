package ledger_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
	. "github.com/sluice/sluice/internal/testbed"
)

// arriving is a position of shard a whose record arrived so many seconds after those of at.
func arriving(sequence, seconds int) record.Position {
	p := at("a", sequence)
	p.Arrival = p.Arrival.Add(time.Duration(seconds) * time.Second)
	return p
}

// park opens a parcel on shard a, with one document of each job. Their sequence numbers start at 1.
func park(b *Bed, in change.Partition, checked bool, jobs ...string) ledger.Parcel {
	b.T.Helper()
	e, p := new(ledger.Entry), ledger.NewParcel(change.HotKey{Table: "t", Key: string(in)}, in, change.Parcels{CheckTombstones: checked})
	for i, job := range jobs {
		e.Add(ledger.Document{Document: counter.Document{Position: arriving(i+1, i), Job: job}, Parked: true})
		p.Add(arriving(i+1, i), job)
	}
	e.OpenParcel(p)
	Check(b.T, open(b, "a").Commit(b.T.Context(), e))
	return p
}

func drainOf(b *Bed, p ledger.Parcel) *ledger.Ledger {
	b.T.Helper()
	return Must(b.Ledgers().Open(b.T.Context(), at("a", 1), ledger.OriginNamed(p.Name)))(b.T)
}

func parkedPartitions(b *Bed) change.ParkedPartitions {
	b.T.Helper()
	return Must(open(b, "a").ParkedPartitions(b.T.Context()))(b.T)
}

func TestParcelIsOpenUntilItsLastDocumentIsCounted(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		p := park(b, "p", false, "j", "j", "j")
		b.WantCounts("j", 0, 0)
		Equal(t, "the shard and the parcel are past it",
			[]bool{open(b, "a").Covers(at("a", 1)), drainOf(b, p).Covers(at("a", 1))}, []bool{true, false})

		commit(b, drainOf(b, p), plain(arriving(1, 0)), plain(arriving(2, 1)))
		drain, slower := drainOf(b, p), drainOf(b, p)
		Equal(t, "what is left", []any{drain.Parcel().Left, drain.Parcel().Jobs}, []any{1, map[string]int{"j": 1}})
		Equal(t, "it is past the second and the third", []bool{drain.Covers(at("a", 2)), drain.Covers(at("a", 3))}, []bool{true, false})

		commit(b, drain, plain(arriving(3, 2)))
		// Ignore the result: a drain that finds the mark gone cannot tell another's last commit from its own lost reply.
		_ = slower.Commit(t.Context(), entry(plain(arriving(3, 2))))
		b.WantCounts("j", 3, 0)
		Equal(t, "a late copy finds all of it counted", drainOf(b, p).Covers(at("a", 3)), true)
		Equal(t, "open parcels", Must(b.Ledgers().OpenParcels(t.Context()))(t), nil)
		Equal(t, "parked partitions", parkedPartitions(b), nil)
	})
}

func TestPartitionChecksTombstonesOnlyIfAllItsParcelsDo(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for range 12 {
			park(b, "checked", true, "j")
			park(b, "mixed", true, "j")
		}
		unchecked := park(b, "mixed", false, "j")
		park(b, change.AnyPartition, false, "j")
		want := change.ParkedPartitions{"checked": {CheckTombstones: true}, "mixed": {}, change.AnyPartition: {}}
		Equal(t, "parked partitions", parkedPartitions(b), want)

		commit(b, drainOf(b, unchecked), plain(at("a", 1)))
		want["mixed"] = change.Parcels{CheckTombstones: true}
		Equal(t, "once the unchecked parcel is drained", parkedPartitions(b), want)

		b.Fail(Operation("Query"), front.Fault{Code: front.Denied})
		_, err := open(b, "a").ParkedPartitions(t.Context())
		Refused(t, err, "reading status table")
	})
}

func TestNothingWaitsForAParcelThatWillNeverWrite(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		park(b, "old", false, "j")
		park(b, "both", false, "j")
		time.Sleep(3*day + time.Minute)
		Equal(t, "while a last drain may be under way", parkedPartitions(b), change.ParkedPartitions{"old": {}, "both": {}})
		park(b, "both", true, "j")
		time.Sleep(time.Hour)
		Equal(t, "an hour later", parkedPartitions(b), change.ParkedPartitions{"both": {CheckTombstones: true}})
		Equal(t, "open parcels", len(Must(b.Ledgers().OpenParcels(t.Context()))(t)), 3)
	})
}

func TestShardLooksForParcelsUntilItHasFoundNone(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		deliver := func(shard string) int {
			l := open(b, shard)
			parked := Must(l.ParkedPartitions(t.Context()))(t)
			commit(b, l, plain(at(shard, 1)))
			return len(parked)
		}
		deliver("a")
		queries := b.Fail(Operation("Query"), front.Fault{})
		deliver("a")
		Equal(t, "queries of the second delivery", queries.Load(), 0)
		park(b, "p", false, "j")
		Equal(t, "partitions that the shard finds, and its child twice", []int{deliver("a"), deliver("child"), deliver("child")}, []int{1, 1, 1})
	})
}

func TestViewHasABacklogForEachOfTheShardsHotKeys(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		begun := park(b, "p", false, "j", "j", "j")
		commit(b, drainOf(b, begun), plain(arriving(1, 0)), plain(arriving(2, 1)))
		park(b, "p", true, "j", "j")
		park(b, "q", false, "j")
		oldest := at("a", 1).Arrival
		Equal(t, "backlogs", Must(b.Ledgers().View(t.Context(), at("a", 1)))(t).Backlogs,
			[]ledger.Backlog{{Table: "t", Key: "p", Documents: 3, Oldest: oldest}, {Table: "t", Key: "q", Documents: 1, Oldest: oldest}})
	})
}

func TestViewLeavesOutOtherShardsParcelsAndHasTheOutages(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		park(b, "p", false, "j")
		l, e, p := open(b, "b"), new(ledger.Entry), ledger.NewParcel(change.HotKey{Key: "q"}, "q", change.Parcels{})
		p.Add(at("b", 1), "j")
		e.Pass(at("b", 1))
		e.OpenParcel(p)
		outages := []retry.Outage{{Dependency: "the service", Since: time.Now().UTC()}}
		l.SetWaiting(outages, at("b", 1), at("b", 2))
		Check(t, l.Commit(t.Context(), e))
		view := Must(b.Ledgers().View(t.Context(), at("b", 1)))(t)
		Equal(t, "backlogs", view.Backlogs, []ledger.Backlog{{Key: "q", Documents: 1, Oldest: at("b", 1).Arrival}})
		Equal(t, "outages", view.Outages, outages)
	})
}

func TestWrittenOffParcelCountsWhatItHadLeftAsFailed(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		// It has more jobs than one transaction has room for.
		p := park(b, "p", false, append([]string{"j", "j", "j"}, Many(60, "job%d")...)...)
		commit(b, drainOf(b, p), plain(at("a", 1)))
		slow := drainOf(b, p)
		lost := Must(b.Ledgers().WriteOffParcel(t.Context(), p.Name))(t)
		Equal(t, "documents lost, their jobs, and those of j", []int{lost.Left, len(lost.Jobs), lost.Jobs["j"]}, []int{62, 61, 2})
		Equal(t, "lost the second time", Must(b.Ledgers().WriteOffParcel(t.Context(), p.Name))(t), nil)
		Refused(t, slow.Commit(t.Context(), entry(plain(at("a", 2)))), "moved")

		b.WantCounts("j", 1, 2)
		for _, job := range Many(60, "job%d") {
			b.WantCounts(job, 0, 1)
		}
		failure := storedFailure(b, p.Name)
		Contains(t, failure.Error, "2 parked documents", "in a, from sequence number 1 to 63")
		Equal(t, "the resolution", failure.Resolution, jobstatus.Dropped)
		Equal(t, "parked partitions", parkedPartitions(b), nil)
	})
}

func TestParcelOfFormat2IsWrittenOffWithoutItsJobs(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		p := park(b, "p", false, "j")
		key := statustable.Key("parked#"+b.Table, p.Name)
		Check(t, b.Status().Update(t.Context(), &dynamodb.UpdateItemInput{Key: key, UpdateExpression: new("REMOVE parcel.jobs")}))
		Equal(t, "documents lost", Must(b.Ledgers().WriteOffParcel(t.Context(), p.Name))(t).Left, 1)
		Equal(t, "parked partitions", parkedPartitions(b), nil)
	})
}

func TestParcelForgetsAJobWhoseDocumentsAreAllDrained(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		p := park(b, change.AnyPartition, false, "j", "other")
		commit(b, drainOf(b, p), plain(at("a", 1)))
		Equal(t, "the jobs that are left", drainOf(b, p).Parcel().Jobs, map[string]int{"other": 1})
	})
}

func TestParcelWithMoreJobsThanATransactionTakesIsWrittenOffWhole(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		jobs := Many(60, "j%02d")
		p := park(b, change.AnyPartition, false, jobs...)
		var commits atomic.Int64
		b.Fail(func(call front.Call) bool { return b.Commits(call) && commits.Add(1) == 2 }, front.Fault{Code: front.Denied})
		Refused(t, errorOf(b.Ledgers().WriteOffParcel(t.Context(), p.Name)), "AccessDenied")
		Equal(t, "lost in the second try", Must(b.Ledgers().WriteOffParcel(t.Context(), p.Name))(t).Left, 11)
		for _, job := range jobs {
			b.WantCounts(job, 0, 1)
		}
	})
}

func TestParcelKeepsItsKeysPaceAndCutsALongKeyShort(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		hot := change.HotKey{Table: "t", Key: strings.Repeat("k", 2000), Pace: 7, ThrottledAt: time.Now()}
		e, p := entry(plain(at("a", 1))), ledger.NewParcel(hot, change.AnyPartition, change.Parcels{})
		p.Add(at("a", 1), "j")
		e.OpenParcel(p)
		Check(t, open(b, "a").Commit(t.Context(), e))
		known := drainOf(b, p).HotKeys()[0]
		Equal(t, "its pace, and its key is cut to fit a write unit", []any{known.Pace, len(known.Key) < 210}, []any{7, true})
	})
}

func TestEntryKeepsRoomForItsParcels(t *testing.T) {
	var e ledger.Entry
	parcels := 0
	for ; e.Takes(nil) && parcels < 1000; parcels++ {
		e.ReserveParcel()
	}
	Equal(t, "parcels that fit beside the mark, a debt, a span and one document", parcels, 94)
}
