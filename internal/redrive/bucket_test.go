package redrive_test

import (
	"fmt"
	"strings"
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
			Contains(t, strings.Join(result.Warnings, ""), "for 1 of the abandoned batches, Sluice does not know which pipeline")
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
		{deletes, 61 * day, "may have forgotten a later delete of its item"},
		{"write: update\npick: [pk, sk]\nadd: {n: 1}", 21 * day, ""},
		{"write: update\npick: [pk, sk]\nadd: {n: 1}", 23 * day, "may have forgotten which of its counter updates"},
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

func TestForcedRedriveOfABatchWarnsThatItsOldPipelineMayHaveHadNoVersions(t *testing.T) {
	for pipeline, warns := range map[string]bool{"version: v": false, "{version: v, omit: other}": true} {
		Virtual(t, Options{Pipeline: "version: v"}, func(t *testing.T, b *Bed) {
			abandon(b, doc(`"v":2`))
			b.Deliver(doc(`"v":1`))
			b.Deploy(pipeline)
			warnings := strings.Join(run(b, redrive.Redrive{Force: true}).Warnings, "")
			Equal(t, "it warns of the pipeline", strings.Contains(warnings, "under a different pipeline"), warns)
			Equal(t, "it warns of the item", strings.Contains(warnings, "a write with no version came between the two"), warns)
			b.WantItems(`{"jobId":"j","pk":"a","sk":"s","v":2}`)
		})
	}
}

func TestBatchThatOutlastsARoundIsRedrivenWhole(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		abandon(b, Many(200, `{"jobId":"j","pk":"hot","sk":"%d"}`)...)
		Equal(t, "batches redriven at one document a second", run(b, redrive.Redrive{Rate: 1}).Batches.Redriven, 1)
		b.WantCounts("j", 200, 0)
	})
}

func TestRedriveOfABatchSaysWhatItWaitsForAndGivesUpSoon(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		abandon(b, doc(`"a":1`))
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		var told []string
		started := time.Now()
		Equal(t, "dead letters", run(b, redrive.Redrive{Waiting: func(what string) { told = append(told, what) }}).Batches.DeadLetters, 1)
		Equal(t, "what it waited for", told, []string{"table " + b.Table})
		Equal(t, "it took less than 30 s", time.Since(started) < 30*time.Second, true)
	})
}
