package ledger_test

import (
	"encoding/json"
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

var anywhere = change.Everywhere(change.ParkedPlain)

// park opens a parcel on shard a, with one document of each job. Their sequence numbers start at 1.
func park(b *Bed, key string, jobs ...string) ledger.Parcel {
	b.T.Helper()
	l := open(b, "a")
	e, p := new(ledger.Entry), l.NewParcel(change.HotKey{Table: "t", Key: key}, anywhere)
	for i, job := range jobs {
		e.Add(ledger.Document{Document: counter.Document{Position: arriving(i+1, i), Job: job}, Parked: true})
		p.Add(arriving(i+1, i), job)
	}
	e.OpenParcel(p)
	Check(b.T, l.Commit(b.T.Context(), e))
	return p
}

func drainOf(b *Bed, p ledger.Parcel) *ledger.Ledger {
	b.T.Helper()
	return Must(b.Ledgers().Open(b.T.Context(), at("a", 1), ledger.OriginNamed(p.Name)))(b.T)
}

// awaited names the parcels that a worker with no memory of any finds.
func awaited(b *Bed) []string {
	b.T.Helper()
	return namesOf(Must(b.Ledgers().AwaitedParcels(b.T.Context(), nil))(b.T))
}

func namesOf(parcels []change.OpenParcel) (names []string) {
	for _, p := range parcels {
		names = append(names, p.Name)
	}
	return names
}

func TestParcelIsOpenUntilItsLastDocumentIsCounted(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		p := park(b, "p", "j", "j", "j")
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
		Equal(t, "awaited parcels", awaited(b), nil)
	})
}

func TestWarmWorkerReadsOnlyTheFirstAndTheNewParcelsOfABacklog(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		first := park(b, "p", "j")
		for range 200 {
			park(b, "p", "j")
			park(b, "q", "j")
		}
		known := Must(b.Ledgers().AwaitedParcels(t.Context(), nil))(t)
		commit(b, drainOf(b, first), plain(at("a", 1)))
		park(b, "p", "j")
		park(b, "q", "j")
		park(b, "r", "j")
		want := awaited(b)
		Equal(t, "parcels before and after", []int{len(known), len(want)}, []int{401, 403})

		var asked atomic.Int64
		b.Fail(func(call front.Call) bool {
			var query struct{ Limit int64 }
			Check(t, json.Unmarshal(call.Body, &query))
			return asked.Add(query.Limit) < 0
		}, front.Fault{})
		Equal(t, "what a warm worker finds", namesOf(Must(b.Ledgers().AwaitedParcels(t.Context(), known))(t)), want)
		Equal(t, "it asks for few of them", asked.Load() < 80, true)

		b.Fail(Operation("Query"), front.Fault{Code: front.Denied})
		Refused(t, errorOf(open(b, "a").AwaitedParcels(t.Context(), known)), "reading status table")
	})
}

func TestParcelIsAheadOnlyOfThoseThatFollowItsBacklogThatFar(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var parcels []ledger.Parcel
		for range 5 {
			parcels = append(parcels, park(b, "p", "j"))
			park(b, "q", "j")
			time.Sleep(time.Minute)
		}
		ahead := func(i int) ledger.Ahead {
			return Must(b.Ledgers().ParcelsThrough(t.Context(), []string{parcels[i].Predecessors()}))(t)
		}
		Equal(t, "ahead of the first, the fourth and the fifth", []ledger.Ahead{ahead(0), ahead(3), ahead(4)}, []ledger.Ahead{
			{}, {First: parcels[0].Name, Count: 3, Span: 3 * time.Minute, Untouched: 5 * time.Minute},
			{First: parcels[0].Name, Count: 4, Span: 4 * time.Minute, Untouched: 5 * time.Minute},
		})
		commit(b, drainOf(b, parcels[0]), plain(at("a", 1)))
		Must(b.Ledgers().WriteOffParcel(t.Context(), parcels[1].Name))(t)
		Equal(t, "ahead of the third and the fourth", []string{ahead(2).First, ahead(3).First}, []string{"", parcels[2].Name})
	})
}

func TestNothingWaitsForAParcelThatWillNeverWrite(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		old := park(b, "p", "j")
		time.Sleep(3*day + time.Minute)
		Equal(t, "while a last drain may be under way", awaited(b), []string{old.Name})
		young := park(b, "p", "j")
		time.Sleep(time.Hour)
		Equal(t, "an hour later", awaited(b), []string{young.Name})
		Equal(t, "open parcels", len(Must(b.Ledgers().OpenParcels(t.Context()))(t)), 2)
	})
}

func TestShardKnowsThatNoneIsParkedOnlyOnceItHasLooked(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		look := func(shard string) (noneParked bool) {
			l := open(b, shard)
			Must(l.AwaitedParcels(t.Context(), nil))(t)
			commit(b, l, plain(at(shard, 1)))
			return open(b, shard).NoneParked()
		}
		Equal(t, "before and after it has looked", []bool{open(b, "a").NoneParked(), look("a")}, []bool{false, true})
		park(b, "p", "j")
		Equal(t, "once it has parked, and for its child",
			[]bool{open(b, "a").NoneParked(), look("a"), look("child")}, []bool{false, false, false})
	})
}

func TestViewHasABacklogForEachOfTheShardsHotKeys(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		begun := park(b, "p", "j", "j", "j")
		commit(b, drainOf(b, begun), plain(arriving(1, 0)), plain(arriving(2, 1)))
		park(b, "p", "j", "j")
		park(b, "q", "j")
		oldest := at("a", 1).Arrival
		Equal(t, "backlogs", Must(b.Ledgers().View(t.Context(), at("a", 1)))(t).Backlogs,
			[]ledger.Backlog{{Table: "t", Key: "p", Documents: 3, Oldest: oldest}, {Table: "t", Key: "q", Documents: 1, Oldest: oldest}})
	})
}

func TestViewLeavesOutOtherShardsParcelsAndHasTheOutages(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		park(b, "p", "j")
		l := open(b, "b")
		e, p := new(ledger.Entry), l.NewParcel(change.HotKey{Key: "q"}, anywhere)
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
		p := park(b, "p", append([]string{"j", "j", "j"}, Many(60, "job%d")...)...)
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
		Equal(t, "awaited parcels", awaited(b), nil)
	})
}

func TestParcelOfFormat2IsWrittenOffWithoutItsJobs(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		p := park(b, "p", "j")
		key := statustable.Key("parked#"+b.Table, p.Name)
		Check(t, b.Status().Update(t.Context(), &dynamodb.UpdateItemInput{Key: key, UpdateExpression: new("REMOVE parcel.jobs")}))
		Equal(t, "documents lost", Must(b.Ledgers().WriteOffParcel(t.Context(), p.Name))(t).Left, 1)
		Equal(t, "awaited parcels", awaited(b), nil)
	})
}

func TestParcelForgetsAJobWhoseDocumentsAreAllDrained(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		p := park(b, "p", "j", "other")
		commit(b, drainOf(b, p), plain(at("a", 1)))
		Equal(t, "the jobs that are left", drainOf(b, p).Parcel().Jobs, map[string]int{"other": 1})
	})
}

func TestParcelWithMoreJobsThanATransactionTakesIsWrittenOffWhole(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		jobs := Many(60, "j%02d")
		p := park(b, "p", jobs...)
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
		e, p := entry(plain(at("a", 1))), open(b, "a").NewParcel(hot, anywhere)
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
	for ; e.Takes(ledger.Document{Parked: true}) && parcels < 1000; parcels++ {
		e.Reserve(1)
	}
	Equal(t, "parcels that fit beside the mark, a debt, a span and one job", parcels, 96)
}
