package redrive_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const day = 24 * time.Hour

func abandon(b *Bed, documents ...string) {
	b.T.Helper()
	Check(b.T, emulator.Abandon(b.T.Context(), b.Deployment, b.Records(documents...)))
}

func TestFilterTakesABatchOnlyIfAllOfItIsOfTheJob(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		abandon(b, doc(`"a":1`), doc(`"a":2`))
		abandon(b, doc(`"a":3`)+"\n"+`{"jobId":"k","pk":"b","sk":"s"}`)
		for _, filter := range []redrive.Filter{{Reason: "invalid"}, {Cause: "c"}, {IDs: []string{"i"}}} {
			Equal(t, "batches for a filter of letters", run(b, redrive.Redrive{Filter: filter}).Batches, redrive.Batches{})
		}
		for _, dry := range []bool{true, false} {
			b.WantItems()
			result := run(b, redrive.Redrive{Filter: redrive.Filter{Job: "j"}, DryRun: dry})
			Equal(t, "batches", result.Batches, redrive.Batches{Redriven: 1, Records: 2, Filtered: 1})
			Contains(t, strings.Join(result.Warnings, ""), "1 of the batches in the bucket are of a shard that remembers no pipeline")
		}
		b.WantItems(doc(`"a":2`))
	})
}

func TestOldBatchIsLeftIfTheStatusTableMayHaveForgottenWhatItNeeds(t *testing.T) {
	for _, test := range []struct {
		pipeline string
		age      time.Duration
		warning  string
	}{
		{"", 61 * day, ""},
		{deletes, 59 * day, ""},
		{deletes, 61 * day, "a later delete of its item may be forgotten"},
		{"write: update\npick: [pk, sk]\nadd: {n: 1}", 21 * day, ""},
		{"write: update\npick: [pk, sk]\nadd: {n: 1}", 23 * day, "may no longer say which of its adds were made"},
	} {
		Virtual(t, Options{Pipeline: test.pipeline}, func(t *testing.T, b *Bed) {
			abandon(b, doc(`"a":1`))
			time.Sleep(test.age)
			result := run(b, redrive.Redrive{})
			Contains(t, strings.Join(result.Warnings, ""), test.warning)
			Equal(t, fmt.Sprint("it remains, and is not written, for ", test, result.Warnings),
				[]bool{result.Remains(), len(b.Items()) == 0}, []bool{test.warning != "", test.warning != ""})
		})
	}
}

func TestBatchThatMayMergeIsLeftWhileLettersAreUnseen(t *testing.T) {
	for pipeline, left := range map[string]int{merges: 1, NoHold: 0} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			time.Sleep(time.Second)
			received := Must(b.Queue().ReceiveAll(t.Context(), nil))(t)
			abandon(b, doc(`"a":2`))
			Equal(t, "batches left", run(b, redrive.Redrive{}).Batches.Left, left)
			Equal(t, "batches left by force", run(b, redrive.Redrive{Force: true}).Batches.Left, 0)
			Check(t, received.Release(t.Context()))
		})
	}
}

func TestBatchThatAnotherRedriveHasTakenIsNoFailure(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		abandon(b, doc(`"a":1`))
		other := true
		b.Fail(func(call front.Call) bool {
			if call.Operation == "Query" && other { // The survey has read the batch, and now asks which pipeline its shard ran.
				other = false
				run(b, redrive.Redrive{})
			}
			return false
		}, front.Fault{})
		Equal(t, "batches", run(b, redrive.Redrive{}).Batches, redrive.Batches{})
		b.WantCounts("j", 1, 0)
	})
}

func TestUpdateOfABatchSaysThatItCameAfterALaterMerge(t *testing.T) {
	Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
		abandon(b, add("late"))
		b.Deliver(merge(`"n":0`))
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "after a later put or merge")
	})
}

// abandonInDebt leaves an update owed by a shard whose batch is in the bucket.
func abandonInDebt(b *Bed, update string) {
	records := b.Records(update)
	b.Fail(b.Writes, front.Fault{Code: front.Denied})
	Equal(b.T, "handed back", b.Process(records).HandedBack, 1)
	b.Calm()
	Check(b.T, emulator.Abandon(b.T.Context(), b.Deployment, records))
	time.Sleep(time.Second)
}

func deliverToChild(b *Bed, document string) {
	records := b.Records(document)
	records[0].Position.Shard = "child"
	Check(b.T, b.Process(records).Cause)
}

func TestDebtOfAClosedShardDoesNotOverwriteWhatItsChildHasSet(t *testing.T) {
	Virtual(t, Options{Pipeline: addsAlone}, func(t *testing.T, b *Bed) {
		abandonInDebt(b, add("parent"))
		deliverToChild(b, add("child"))
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "which were kept")
		wantBasket(b, `"last":"child","n":2`)
	})
}

func TestShardFinishesASumThatAKilledRedriveHasOnlyAdded(t *testing.T) {
	Virtual(t, Options{Pipeline: addsAlone}, func(t *testing.T, b *Bed) {
		b.Deliver(add("first"))
		abandonInDebt(b, add("second"))
		var writes atomic.Int64
		b.Fail(func(call front.Call) bool { return b.Writes(call) && writes.Add(1) > 1 }, front.Fault{Code: front.Denied})
		_, err := b.Redrive(redrive.Redrive{})
		Refused(t, err, "AccessDenied")
		b.Calm()
		wantBasket(b, `"last":"first","n":2`)
		b.Deliver("not JSON")
		wantBasket(b, `"last":"second","n":2`)
	})
}

const addsAlone = `routes: [{writes: [{write: update, set: {pk: a, sk: s, last: "{last}"}, add: {n: 1}}]}]`
