package writer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const sums = NoHold + `write: update
pick: [pk, sk]
add: {n: "{n}"}
max: {high: "{n}"}
`

// movesMax matches the call that follows a sum whose max goes beyond the stored one.
func movesMax(b *Bed) func(front.Call) bool {
	return func(call front.Call) bool { return b.Writes(call) && !mentions("_sluiceSum")(call) }
}

func TestSumThatKeepsFailingStaysOwed(t *testing.T) {
	Virtual(t, Options{Pipeline: sums}, func(t *testing.T, b *Bed) {
		records := b.Records(doc(`"n":1`))
		b.Fail(b.Writes, front.Fault{Code: front.ServerError, Applied: true})
		Equal(t, "handed back", b.Process(records).HandedBack, 1)
		b.Calm()
		Check(t, b.Process(records).Cause)
		b.WantItems(doc(`"high":1,"n":1`))
		b.WantCounts(record.Unassigned, 1, 0)
	})
}

func TestSumWhoseMaxIsRefusedAfterItsAddsDoesNotAddAgainInItsRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: sums}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"n":1`))
		b.Fail(movesMax(b), front.Fault{Code: front.Validation})
		b.Deliver(doc(`"n":5`))
		b.Calm()
		b.WantLetters("the rest of the counter's update was refused after its adds were made")
		b.WantItems(doc(`"high":1,"n":6`))
		Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{}))(t).Redriven, 1)
		b.WantItems(doc(`"high":5,"n":6`))
	})
}

func TestMaxThatAnotherShardHasPassedMeanwhileIsLeft(t *testing.T) {
	Virtual(t, Options{Pipeline: sums}, func(_ *testing.T, b *Bed) {
		b.Deliver(doc(`"n":1`))
		b.Fail(func(call front.Call) bool {
			if call.Operation == "UpdateItem" && movesMax(b)(call) {
				b.Store(doc(`"high":9,"n":15`))
			}
			return false
		}, front.Fault{})
		b.Deliver(doc(`"n":5`))
		b.WantItems(doc(`"high":9,"n":15`))
		b.WantCounts(record.Unassigned, 2, 0)
	})
}

func TestRefusalBlamesTheStoredItemOnlyIfThatIsTheCause(t *testing.T) {
	Virtual(t, Options{Pipeline: sums}, func(t *testing.T, b *Bed) {
		b.Store(doc(`"text":"` + strings.Repeat("x", 400<<10-20) + `"`))
		b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
		b.Deliver(doc(`"n":1`), `{"n":1,"pk":"poison","sk":"s"}`)
		letters := b.WantLetters("no room left of its 400 KB; the stored item is the cause", "ValidationException")
		Equal(t, "the second blames the item", strings.Contains(letters[1].Error, "stored item"), false)
	})
}

func TestRoundedTotalIsWorkedOutAgainIfAnotherShardAddsMeanwhile(t *testing.T) {
	const fine = "0.0000000000000000555111512312578300001"
	for _, races := range []int{2, 100} {
		Virtual(t, Options{Pipeline: NoHold + "write: update\npick: [pk, sk]\nadd: {n: '{n}'}"}, func(t *testing.T, b *Bed) {
			raced := 0
			b.Fail(func(call front.Call) bool {
				if call.Operation == "UpdateItem" && b.Writes(call) && raced <= races {
					b.Store(doc(fmt.Sprintf(`"n":%d%s`, raced, fine[1:])))
					raced++
				}
				return false
			}, front.Fault{})
			summary := b.Process(b.Records(doc(`"n":1000000`)))
			b.Calm()
			b.WantLetters()
			if races == 2 {
				b.WantItems(doc(`"n":1000002.0000000000000000555111512312578`))
			} else {
				Refused(t, summary.Cause, "the item kept changing")
			}
		})
	}
}

func TestSumThatNoRoundingCanHelpIsSentOnce(t *testing.T) {
	Virtual(t, Options{Pipeline: sums}, func(t *testing.T, b *Bed) {
		b.Store(doc(`"n":"text"`))
		calls := b.Fail(b.Writes, front.Fault{})
		b.Deliver(doc(`"n":1`))
		b.WantLetters("is stored as")
		Equal(t, "calls", calls.Load(), 1)
	})
}
