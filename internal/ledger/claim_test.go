package ledger_test

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
	. "github.com/sluice/sluice/internal/testbed"
)

// sent is a document with some bytes, which arrived so long from now.
func sent(sequence int, after time.Duration, data string) record.Document {
	p := at("a", sequence)
	p.Arrival = time.Now().Add(after)
	return record.Document{Position: p, Data: []byte(data)}
}

// claimant claims the id "id", under a dedupe of one hour.
func claimant(b *Bed, d record.Document) ledger.Claimant {
	return b.Ledgers().Claimant("id", d, record.Label{}, time.Hour)
}

func claim(b *Bed, c ledger.Claimant) ledger.Ownership {
	b.T.Helper()
	return Must(b.Ledgers().Claim(b.T.Context(), c))(b.T)
}

func owns(b *Bed, d record.Document) bool {
	b.T.Helper()
	return claim(b, claimant(b, d)).Owns
}

// failAndFree stores that a document has failed and left nothing.
func failAndFree(b *Bed, d record.Document) ledger.Failure {
	b.T.Helper()
	failed, owner := plain(d.Position), claimant(b, d).Owner
	failed.Failure = new(failureOf(d.Position.ID()))
	failed.Failure.Owner, failed.Failure.Frees = owner, []jobstatus.Owner{owner}
	commit(b, open(b, "a"), failed)
	return *failed.Failure
}

func TestFirstDocumentOwnsItsIDAtEveryDelivery(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		first, repeat := sent(1, 0, "x"), sent(2, time.Minute, "y")
		arrival := first.Position.Arrival
		Equal(t, "the first", claim(b, claimant(b, first)), ledger.Ownership{Owns: true, Arrival: arrival})
		time.Sleep(3 * day)
		Equal(t, "its repeat, redriven days later", claim(b, claimant(b, repeat)), ledger.Ownership{Arrival: arrival})
		Equal(t, "the first again", claim(b, claimant(b, first)), ledger.Ownership{Owns: true, AlreadyOwned: true, Arrival: arrival})

		part := first
		part.Position.Part = 1
		Equal(t, "another part of the same letter owns it", owns(b, part), false)
		Equal(t, "another id is free", claim(b, b.Ledgers().Claimant("other", repeat, record.Label{}, time.Hour)).Owns, true)
		elsewhere := ledger.Store{Jobs: b.Status(), Target: "other"}
		Equal(t, "the id is free for another table", claim(b, elsewhere.Claimant("id", repeat, record.Label{}, time.Hour)).Owns, true)
	})
}

func TestDocumentWhoseCallFailedClaimsOnlyAgainstExactRepeats(t *testing.T) {
	for _, laterAttemptWrites := range []bool{false, true} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			first := sent(1, 0, "x")
			failed := claimant(b, first)
			failed.CallFailed = true
			claim(b, failed)
			if laterAttemptWrites {
				Equal(t, "that attempt owns it", owns(b, first), true)
			}
			Equal(t, "the next failed attempt owns it", claim(b, failed).Owns, true)
			Equal(t, "an exact repeat and a correction own it",
				[]bool{owns(b, sent(2, 0, "x")), owns(b, sent(3, 0, "y"))}, []bool{false, !laterAttemptWrites})
		})
	}
}

// `sluice send` may put an aggregate twice. If the put that is counted were taken for a repeat, its writes could be lost.
func TestBothPutsOfOneAggregateOwnTheID(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		put := func(sequence, index int, lane string, ordinal int64) bool {
			d := sent(sequence, 0, "x")
			d.Position.Index = index
			return claim(b, b.Ledgers().Claimant("id", d, record.Label{Lane: lane, Ordinal: ordinal}, time.Hour)).Owns
		}
		Equal(t, "the first put", put(1, 0, "l", 1), true)
		Equal(t, "the second put", put(2, 0, "l", 1), true)
		Equal(t, "the aggregate's next document", put(2, 1, "l", 1), false)
		Equal(t, "the lane's next aggregate", put(3, 0, "l", 2), false)
		Equal(t, "another lane", put(4, 0, "m", 1), false)
		Equal(t, "the first put's letter, which has no label", put(1, 0, "", 0), true)
	})
}

func TestDocumentsThatArriveFarApartAreNotRepeats(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for sequence, step := range []struct {
			after time.Duration
			owns  bool
		}{
			{0, true}, {time.Hour - time.Millisecond, false}, {time.Hour, true}, {90 * time.Minute, false},
			{-59 * time.Minute, false}, // The first owner is still known.
			{-time.Hour, true}, {-119 * time.Minute, false},
		} {
			Equal(t, fmt.Sprint("a document that arrives after ", step.after, " owns the id"), owns(b, sent(sequence+1, step.after, "x")), step.owns)
		}
	})
}

func TestOnlyACorrectedCopyTakesAFreedID(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		wrong, repeat, corrected := sent(1, 0, "wrong"), sent(2, 0, "wrong"), sent(3, 0, "right")
		Equal(t, "the same bytes",
			[]bool{claimant(b, wrong).SameBytes(claimant(b, repeat)), claimant(b, wrong).SameBytes(claimant(b, corrected))}, []bool{true, false})
		owns(b, wrong)
		Equal(t, "a corrected copy owns it before the failure is stored", owns(b, corrected), false)
		failAndFree(b, wrong)
		Equal(t, "a document of the next day owns it", owns(b, sent(9, day, "x")), true)
		Equal(t, "an exact repeat owns it", owns(b, repeat), false)
		Equal(t, "a corrected copy owns it", owns(b, corrected), true)
		Equal(t, "the redriven letter owns it", owns(b, wrong), false)
		Equal(t, "a second correction owns it", owns(b, sent(4, 0, "other")), false)
	})
}

func TestExactRepeatIsStillKnownAfterACorrectionHasFailed(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		wrong, alsoWrong := sent(1, 0, "wrong"), sent(2, 0, "also wrong")
		for _, d := range []record.Document{wrong, alsoWrong} {
			Equal(t, "it owns the id until it fails", owns(b, d), true)
			failAndFree(b, d)
		}
		Equal(t, "a repeat of either owns it", []bool{owns(b, sent(3, 0, "wrong")), owns(b, sent(4, 0, "also wrong"))}, []bool{false, false})
		Equal(t, "the first one's redrive owns it", owns(b, wrong), true)
		Equal(t, "the second one's redrive then owns it", owns(b, alsoWrong), false)
	})
}

func TestFullClaimForgetsAFreedOwnerFirst(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		owns(b, sent(1, 0, "stands"))
		for n := range 12 {
			wrong := sent(2+n, 2*time.Hour, fmt.Sprint("wrong ", n))
			Equal(t, "a correction owns it", owns(b, wrong), true)
			failAndFree(b, wrong)
		}
		Equal(t, "a copy of the first document owns it", owns(b, sent(20, time.Minute, "stands")), false)
	})
}

func TestCopyWhoseParentIsCorrectedIsNoExactRepeat(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		wrong, corrected := sent(1, 0, "x"), sent(2, 0, "x")
		wrong.Parent, corrected.Parent = []byte("wrong"), []byte("right")
		owns(b, wrong)
		failAndFree(b, wrong)
		Equal(t, "it owns the id", owns(b, corrected), true)
	})
}

func TestRedriveTakesItsIDBackUntilItFailsAgain(t *testing.T) {
	for _, mendedMeanwhile := range []bool{false, true} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			wrong, corrected := sent(1, 0, "wrong"), sent(2, 0, "right")
			owns(b, wrong)
			failure := failAndFree(b, wrong)
			Equal(t, "the redriven letter", claim(b, claimant(b, wrong)), ledger.Ownership{Owns: true, Arrival: wrong.Position.Arrival})
			Equal(t, "a corrected copy owns it meanwhile", owns(b, corrected), false)
			if mendedMeanwhile {
				Check(t, b.Status().Resolve(t.Context(), []jobstatus.Failure{storedFailure(b, failure.ID)}, jobstatus.Redriven))
			}
			Check(t, b.Ledgers().FailAgain(t.Context(), []ledger.Failure{failure}))
			Equal(t, "a corrected copy owns it afterwards", owns(b, corrected), !mendedMeanwhile)
		})
	}
}

func TestExactRepeatTakesTheFreedIDOfADroppedLetter(t *testing.T) {
	for _, freed := range []bool{false, true} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			first := sent(1, 0, "x")
			owns(b, first)
			if freed {
				failAndFree(b, first)
			}
			Check(t, b.Ledgers().NoteDropped(t.Context(), []jobstatus.Failure{{}, {Owner: claimant(b, first).Owner}}))
			owns(b, sent(9, day, "x"))
			Equal(t, fmt.Sprint("freed ", freed, ": an exact repeat owns it"), owns(b, sent(2, 0, "x")), freed)
		})
	}
}

func TestClaimSaysWhenItMayHaveForgottenAnOwner(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for days := range 9 {
			got := claim(b, claimant(b, sent(days+1, time.Duration(days)*day, "x")))
			Equal(t, "it owns the id, and is unsure", []bool{got.Owns, got.Unsure}, []bool{true, false})
		}
		Equal(t, "a repeat of the second owner owns it", owns(b, sent(20, day, "x")), false)
		got := claim(b, claimant(b, sent(21, 0, "x")))
		Equal(t, "a repeat of the first owns it, and is unsure", []bool{got.Owns, got.Unsure}, []bool{true, true})

		for age, unsure := range map[time.Duration]bool{29 * day: false, 31 * day: true} {
			old := b.Ledgers().Claimant(age.String(), sent(1, -age, "x"), record.Label{}, time.Hour)
			Equal(t, fmt.Sprint("a document of age ", age, " is unsure"), claim(b, old).Unsure, unsure)
		}
	})
}

func TestClaimOfFormat2KeepsItsOwner(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		first := sent(1, 0, "x")
		owns(b, first)
		key := statustable.Key("claim#"+claimant(b, first).Claim, "claim")
		stored := Must(b.Status().Get(t.Context(), key))(t)
		Equal(t, "it lasts as long as a letter of a repeat", statustable.Integer(stored["expiresAt"]), time.Now().Add(time.Hour+30*day).Unix())
		Check(t, b.Status().Update(t.Context(), &dynamodb.UpdateItemInput{Key: key, UpdateExpression: new("REMOVE owners, revision")}))

		Equal(t, "the owner", claim(b, claimant(b, first)), ledger.Ownership{Owns: true, AlreadyOwned: true, Arrival: first.Position.Arrival})
		Equal(t, "a repeat owns it", owns(b, sent(2, time.Minute, "x")), false)
		Equal(t, "a document of the next day owns it", owns(b, sent(3, day, "x")), true)
		Equal(t, "a repeat owns it afterwards", owns(b, sent(2, time.Minute, "x")), false)
	})
}

func TestOneOfManyShardsGetsAnID(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Latency: time.Millisecond})
		for _, after := range []time.Duration{0, day} { // The second time, the claim is there already.
			var owners atomic.Int64
			var racing sync.WaitGroup
			for sequence := range 5 {
				racing.Go(func() {
					if owns(b, sent(sequence+1, after, "x")) {
						owners.Add(1)
					}
				})
			}
			racing.Wait()
			Equal(t, "owners", owners.Load(), 1)
		}
	})
}

func TestFullClaimForgetsTheOwnerThatArrivedFirstThoughItClaimedLast(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		for _, days := range []int{2, 3, 4, 5, 6, 7, 8, 1, 9} {
			Equal(t, "it owns the id", owns(b, sent(days, time.Duration(days)*day, "x")), true)
		}
		Equal(t, "a repeat of the second day's owns it", owns(b, sent(10, 2*day, "x")), false)
	})
}

func TestAllOfManyFailuresGiveUpTheirIDs(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		claimOf := func(id int, data string, sequence int) ledger.Claimant {
			return b.Ledgers().Claimant(strconv.Itoa(id), sent(sequence, 0, data), record.Label{}, time.Hour)
		}
		const ids = 120
		var failures []ledger.Failure
		var stored []jobstatus.Failure
		for id := range ids {
			failed, original := plain(at("a", id+1)), claimOf(id, "x", id+1)
			claim(b, original)
			failed.Failure = new(failureOf(strconv.Itoa(id)))
			failed.Failure.Owner = original.Owner
			commit(b, open(b, "a"), failed)
			failures = append(failures, ledger.Failure{Failure: failed.Failure.Failure, Frees: []jobstatus.Owner{original.Owner}})
			stored = append(stored, failed.Failure.Failure)
		}
		Check(t, b.Ledgers().FailAgain(t.Context(), failures))
		Check(t, b.Ledgers().NoteDropped(t.Context(), stored))
		for id := range ids {
			Equal(t, fmt.Sprint("an exact repeat takes id ", id), claim(b, claimOf(id, "x", 1000+id)).Owns, true)
		}
	})
}
