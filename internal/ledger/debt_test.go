package ledger_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
	. "github.com/sluice/sluice/internal/testbed"
)

const day = 24 * time.Hour

// adding is a document that adds 1 to some counters. Each counter has a table of its own, of the same name.
func adding(sequence int, counters ...string) ledger.Document {
	d := plain(at("a", sequence))
	for _, name := range counters {
		d.Updates = append(d.Updates, change.Change{
			Op: change.Update, Table: name, Key: item.Key{Partition: name}, Counters: change.Counters{Add: item.Item{"n": item.Number("1")}},
		})
	}
	return d
}

func commit(b *Bed, l *ledger.Ledger, documents ...ledger.Document) {
	b.T.Helper()
	Check(b.T, l.Commit(b.T.Context(), entry(documents...)))
}

func debtOf(b *Bed, l *ledger.Ledger) *ledger.Debt {
	b.T.Helper()
	return Must(l.Debt(b.T.Context()))(b.T)
}

// owe commits documents on shard a, and returns the debt as the next delivery finds it.
func owe(b *Bed, documents ...ledger.Document) *ledger.Debt {
	b.T.Helper()
	commit(b, open(b, "a"), documents...)
	return debtOf(b, open(b, "a"))
}

func discharge(b *Bed, debt *ledger.Debt) int {
	b.T.Helper()
	return Must(open(b, "a").Discharge(b.T.Context(), debt))(b.T)
}

func failureOf(id string) ledger.Failure {
	return ledger.Failure{Failure: jobstatus.Failure{ID: id, Job: "j", Reason: "rejected"}}
}

func storedFailure(b *Bed, id string) jobstatus.Failure {
	b.T.Helper()
	return Must(b.Status().Failure(b.T.Context(), "j", id))(b.T)
}

func TestDocumentsWithUpdatesAreCountedWhenTheirDebtEnds(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		Equal(t, "a new shard has had debts", open(b, "a").KeepsSpans(), false)
		missed, failed := adding(3, "x"), plain(at("a", 4))
		missed.Notes, failed.Failure = counter.Missed, new(failureOf("4"))
		debt := owe(b, adding(1, "x", "y"), plain(at("a", 2)), missed, failed)
		b.WantCounts("j", 1, 1)
		Equal(t, "the sums",
			[]int64{statustable.Integer(debt.Sums[0].Update.Add["n"]), statustable.Integer(debt.Sums[1].Update.Add["n"])}, []int64{2, 1})

		winner, loser := open(b, "a"), open(b, "a")
		Equal(t, "succeeded", Must(winner.Discharge(t.Context(), debt))(t), 2)
		_, err := loser.Discharge(t.Context(), debt)
		Refused(t, err, "moved")
		b.WantCounts("j", 3, 1)
		Equal(t, "skips", Must(b.Status().Status(t.Context(), "j"))(t).Skipped, jobstatus.Skips{Missed: 1})
		Equal(t, "a debt is left", debtOf(b, winner) != nil || debtOf(b, open(b, "a")) != nil, false)
		Equal(t, "it has had debts", open(b, "a").KeepsSpans(), true)
		Equal(t, "refusals", Must(open(b, "a").Refusals(t.Context(), at("a", 1)))(t), nil)
	})
}

// An item refuses a number that it has had, so two debts of one millisecond must differ.
func TestDebtsOfOneLedgerHaveOnePayerAndRisingNumbers(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		first, stale := owe(b, adding(1, "x")), open(b, "a")
		discharge(b, first)
		second := owe(b, adding(2, "x"))
		Equal(t, "the payer", second.Payer, first.Payer)
		Equal(t, "the numbers", []int64{first.Number, second.Number}, []int64{time.Now().UnixMilli(), time.Now().UnixMilli() + 1})
		_, err := stale.Debt(t.Context())
		Refused(t, err, "moved")
	})
}

// Two stacks that read one stream into one table have marks of one name, each in its own status table.
func TestTwoStacksPayUnderDifferentNames(t *testing.T) {
	var payers []string
	for range 2 {
		Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
			own := b.Table
			b.Table = "shared"
			payers = append(payers, owe(b, adding(1, "x")).Payer)
			b.Table = own
		})
	}
	Equal(t, fmt.Sprint("the payers ", payers, " are the same"), payers[0] == payers[1], false)
}

func TestNextDeliveryKnowsWhichSumsArePaid(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		debt := owe(b, adding(1, Many(17, "t%d")...))
		for i := range debt.Paid {
			debt.Paid[i] = i != 1 && i != 7 && i != 8
		}
		Check(t, open(b, "a").NotePaid(t.Context(), debt))
		debt = debtOf(b, open(b, "a"))
		Equal(t, "unpaid", debt.Unpaid(), []int{1, 7, 8})

		stale := open(b, "a")
		discharge(b, debt)
		owe(b, adding(2, "x"))
		Refused(t, stale.NotePaid(t.Context(), debt), "moved")
		Equal(t, "unpaid of the next debt", debtOf(b, open(b, "a")).Unpaid(), []int{0})
	})
}

func TestRefusedDocumentsAreLeftForTheirLettersAndCountedOnce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		debt := owe(b, adding(1, "x"), adding(2, "x", "y"), adding(3, "y"))
		debt.Sums[1].Refusal = "y is text"
		Equal(t, "unpaid", debt.Unpaid(), []int{0})
		Equal(t, "succeeded", discharge(b, debt), 1)
		b.WantCounts("j", 1, 0)

		l := open(b, "a")
		span := Must(l.Refusals(t.Context(), at("a", 3)))(t)[0]
		Equal(t, "the span", []record.Position{span.From, span.Through}, []record.Position{at("a", 1), at("a", 3)})
		Equal(t, "the first document's refusal", span.Refusals.Of(at("a", 1)), nil)
		Equal(t, "the second's", span.Refusals.Of(at("a", 2)).Refusal, "y is text")
		Equal(t, "refusals for a later batch", Must(l.Refusals(t.Context(), at("a", 4)))(t), nil)

		second, third := failureOf("2"), failureOf("3")
		Check(t, b.Ledgers().CountRefusals(t.Context(), "a", []ledger.Failure{second}))
		Check(t, b.Ledgers().CountRefusals(t.Context(), "a", []ledger.Failure{second, third}))
		b.WantCounts("j", 1, 2)

		commit(b, l, plain(at("a", 4)))
		Equal(t, "refusals once the mark has moved on", Must(open(b, "a").Refusals(t.Context(), at("a", 3)))(t), nil)
	})
}

func TestSpansSayWhatWasSettledInABatch(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		discharge(b, owe(b, adding(7, "x"), plain(at("a", 9))))
		commit(b, open(b, "a"), plain(at("a", 10)))
		inside := at("a", 11)
		inside.Index = 2
		kept := entry(plain(inside), plain(at("a", 100)))
		kept.KeepsSpan = true
		Check(t, open(b, "a").Commit(t.Context(), kept))

		settled := func(shard string, first, last int) (sequences []int) {
			for _, span := range Must(open(b, shard).Spans(t.Context(), at(shard, first), at(shard, last)))(t) {
				for _, sequence := range []int{6, 7, 9, 10, 11, 12, 100, 101} {
					if span.Covers(at("a", sequence)) {
						sequences = append(sequences, sequence)
					}
				}
			}
			return sequences
		}
		Equal(t, "from 9 to 11", settled("a", 9, 11), []int{7, 9, 12, 100})
		Equal(t, "from 1 to 7", settled("a", 1, 7), []int{7, 9})
		Equal(t, "from 10 to 10", settled("a", 10, 10), nil)
		Equal(t, "from 100 on", settled("a", 100, 200), []int{12, 100})
		Equal(t, "in another shard", settled("b", 1, 200), nil)
	})
}

func TestItemMayForgetADebtOnlyIfItCannotBeSentAgain(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		ended := owe(b, adding(1, "x"))
		discharge(b, ended)
		owed := owe(b, adding(2, "x"))
		obsolete := func(payer string, debt *ledger.Debt) bool {
			return b.Ledgers().DebtObsolete(t.Context(), payer, debt.Number)
		}
		all := func() []bool {
			return []bool{obsolete(ended.Payer, ended), obsolete(owed.Payer, owed), obsolete("stranger", ended)}
		}
		const what = "an ended debt, an open one and another stack's, "
		time.Sleep(23 * time.Hour)
		Equal(t, what+"while a request may be on its way", all(), []bool{false, false, false})
		time.Sleep(2 * time.Hour)
		Equal(t, what+"after a day", all(), []bool{true, false, false})
		for _, unread := range []string{"debt#", "mark#"} {
			b.Fail(func(call front.Call) bool { return bytes.Contains(call.Body, []byte(unread)) }, front.Fault{Code: front.ServerError})
			Equal(t, what+"without "+unread, all(), []bool{false, false, false})
		}
		b.Calm()
		discharge(b, owed)
		time.Sleep(23 * time.Hour)
		Equal(t, "a slow debt, while its last request may be on its way", obsolete(owed.Payer, owed), false)
		time.Sleep(2 * time.Hour)
		Equal(t, "a day after it has ended", obsolete(owed.Payer, owed), true)
		time.Sleep(400 * day)
		Equal(t, "another stack's, once its mark has expired", obsolete("stranger", ended), true)
	})
}

func TestRedriveDebtNotesWhichCountersHaveALettersAdds(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		failed, document := failureOf("1"), adding(1, "x", "y")
		failed.Added.Counters, document.Job = []string{"earlier"}, "j"
		Check(t, b.Ledgers().CountRefusals(t.Context(), "a", []ledger.Failure{failed}))
		redrives := func() *ledger.Ledger {
			return Must(b.Ledgers().Open(t.Context(), record.Position{}, change.Origin{Kind: change.FromLetter}))(t)
		}
		read := storedFailure(b, "1")
		incur := func() error {
			var tally counter.Tally
			tally.Add(document.Document)
			return redrives().IncurForLetters(t.Context(), tally.Debt(), []jobstatus.Failure{read}, [][]byte{[]byte("bytes")})
		}
		Check(t, incur())
		debt := debtOf(b, redrives())
		debt.Sums[1].Refusal = "y is text"
		Must(redrives().Discharge(t.Context(), debt))(t)

		added := storedFailure(b, "1").Added
		Equal(t, "the counters", added.Counters, slices.Sorted(slices.Values([]string{"earlier", counter.Name(document.Updates[0].Target())})))
		Equal(t, "they fit the letter, and an edited one", []bool{added.Fits([]byte("bytes")), added.Fits([]byte("edited"))}, []bool{true, false})
		b.WantCounts("j", 0, 1)
		Refused(t, incur(), "moved") // A redrive that read the failure earlier would add to x again.
	})
}

func TestWrittenOffSumsAreRefusedAndTheOthersStillOwed(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		second := adding(2, "gone", "gone", "kept")
		second.Updates[1].Key.Partition = "another"
		owe(b, adding(1, "gone"), second, adding(3, "kept"))
		commit(b, open(b, "b"), plain(at("b", 1)))
		debts := Must(b.Ledgers().OpenDebts(t.Context()))(t)
		Equal(t, "debts, and documents owed to each table",
			[]int{len(debts), debts[0].OwedTo("gone"), debts[0].OwedTo("kept"), debts[0].OwedTo("other")}, []int{1, 2, 2, 0})
		Equal(t, "it is written off", Must(b.Ledgers().WriteOffDebt(t.Context(), debts[0], "gone"))(t), true)

		debt := debtOf(b, open(b, "a"))
		Equal(t, "documents still owed", []int{debt.OwedTo("gone"), debt.OwedTo("kept")}, []int{0, 2})
		Contains(t, debt.Fates()[0].Refusal, "written off", "table gone")
		Equal(t, "succeeded", discharge(b, debt), 1)

		owe(b, adding(4, "gone"))
		Equal(t, "the old debt is written off again", Must(b.Ledgers().WriteOffDebt(t.Context(), debts[0], "gone"))(t), false)
		Equal(t, "unpaid of the new debt", debtOf(b, open(b, "a")).Unpaid(), []int{0})
	})
}

func TestFullEntryFitsInOneTransaction(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		l, e, taken := open(b, "a"), entry(adding(1, "x")), 0
		for ; taken < 100; taken++ {
			name := strconv.Itoa(taken)
			d := labelled(at("a", 2+taken), record.Label{Lane: name, Ordinal: 1}, true)
			d.Job, d.Failure = name, new(failureOf(name))
			d.Failure.Frees = []jobstatus.Owner{{Claim: name, Name: name}}
			if !e.Takes(d) {
				break
			}
			Must(l.Repeats(t.Context(), d.Label, d.Position.Sequence))(t)
			e.Add(d)
		}
		// The mark, the debt, its span and its job leave 96 actions, and each document has a job, a lane, a failure and a claim.
		Equal(t, "documents", taken, 24)
		Check(t, l.Commit(t.Context(), e))
	})
}
