package redrive_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// basket has every kind of write for the item a/s. An add also puts the item b/s, by which a test can make it fail.
const basket = NoHold + `routes:
- when: {op: add}
  writes: [{set: {pk: b, sk: s}, pick: [jobId]}, {write: update, set: {pk: a, sk: s, last: "{last}"}, add: {n: 1}}]
- {when: {op: merge}, writes: [{write: merge, omit: [op, jobId]}]}
- {when: {op: delete}, writes: [{write: delete}]}
`

func add(last string) string { return doc(`"op":"add","last":"` + last + `"`) }

func merge(fields string) string { return doc(`"op":"merge",` + fields) }

func wantBasket(b *Bed, fields string) {
	b.T.Helper()
	Equal(b.T, "the item", b.Items()[0], `{`+fields+`,"pk":"a","sk":"s"}`)
}

func TestLateUpdateSetsWhatNoLaterWriteHasSet(t *testing.T) {
	for _, test := range []struct {
		later       []string
		want, doubt string
	}{
		{nil, `"last":"late","n":2`, ""},
		{[]string{add("later")}, `"last":"later","n":3`, "which were kept"},
		{[]string{add("late")}, `"last":"late","n":3`, ""},
		{[]string{merge(`"n":0,"last":"late"`)}, `"last":"late","n":1`, "after a later put or merge"},
	} {
		Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
			b.Deliver(add("first"))
			exhaust(b, add("late"))
			b.Deliver(test.later...)
			result := run(b, redrive.Redrive{})
			wantBasket(b, test.want)
			Equal(t, "it has a doubt", result.Doubtful == 1, test.doubt != "")
			Contains(t, strings.Join(result.Warnings, ""), test.doubt)
		})
	}
}

// forgetFormat3 leaves the item as updates of format 2 would have.
func forgetFormat3(b *Bed) {
	b.T.Helper()
	Must(b.DynamoDB.UpdateItem(b.T.Context(), &dynamodb.UpdateItemInput{
		TableName: &b.Table, Key: item.Item{"pk": item.String("a"), "sk": item.String("s")}, UpdateExpression: new("REMOVE #a, #b, #c, #d"),
		ExpressionAttributeNames: map[string]string{
			"#a": "_sluiceCounters", "#b": "_sluiceSetNames", "#c": "_sluiceSetBy", "#d": "_sluiceOldUpdates",
		},
	}))(b.T)
}

func TestValueThatAnUpdateOfFormat2SetIsTakenForNewer(t *testing.T) {
	Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
		exhaust(b, add("late"), merge(`"last":"merged"`))
		b.Deliver(add("later"))
		forgetFormat3(b)
		result := run(b, redrive.Redrive{})
		Contains(t, strings.Join(result.Warnings, ""), "which were kept")
		Equal(t, "merges that are left to a person, after a sum of format 3", result.StillFailing, 1)
		wantBasket(b, `"last":"later","n":2`)
	})
}

const owners = NoHold + `routes:
- writes: [{set: {pk: b, sk: s}, pick: [jobId]}, {write: update, set: {pk: a, sk: s}, pick: [owner, last], add: {n: 1}}]`

var indexedByOwner = item.Schema{Indexed: []item.KeyAttribute{{Name: "owner", Type: "S"}}}

func TestLateUpdateSetsAnIndexKeyUnlessALaterOneRemovedIt(t *testing.T) {
	for later, want := range map[string]string{`"owner":null`: `"n":2`, `"last":1`: `"last":1,"n":2,"owner":"ann"`} {
		Virtual(t, Options{Pipeline: owners, Schema: indexedByOwner}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"owner":"ann"`))
			b.Deliver(doc(later))
			Equal(t, "it has a doubt", run(b, redrive.Redrive{}).Doubtful == 1, later == `"owner":null`)
			wantBasket(b, want)
		})
	}
}

func TestIndexKeyThatALateUpdateRemovedIsNotSetByAnEarlierOne(t *testing.T) {
	Virtual(t, Options{Pipeline: owners, Schema: indexedByOwner}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"owner":"ann"`), `{"jobId":"later","owner":null}`)
		run(b, redrive.Redrive{Filter: redrive.Filter{Job: "later"}})
		Equal(t, "doubtful items", run(b, redrive.Redrive{}).Doubtful, 1)
		wantBasket(b, `"n":2`)
	})
}

func TestLetterWhoseAddsAreMadeSendsNoOtherWriteAgain(t *testing.T) {
	Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
		exhaust(b, add("late"))
		b.Fail(func(call front.Call) bool { return b.Commits(call) && strings.Contains(string(call.Body), "redriven") },
			front.Fault{Code: front.Denied})
		_, err := b.Redrive(redrive.Redrive{})
		Refused(t, err, front.Denied)
		b.Fail(b.WritesWith(`"jobId"`), front.Fault{Code: front.Validation})
		Equal(t, "redriven", run(b, redrive.Redrive{}).Redriven, 1)
		wantBasket(b, `"last":"late","n":1`)
	})
}

func TestLateUpdateThatBringsADeletedItemBackSaysSo(t *testing.T) {
	Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
		exhaust(b, add("late"))
		b.Deliver(doc(`"op":"delete"`))
		Contains(t, strings.Join(run(b, redrive.Redrive{}).Warnings, ""), "after a later delete", `"a / s" in `+b.Table)
	})
}

func TestLateMergeConflictsOnlyInWhatLaterUpdatesChanged(t *testing.T) {
	for _, test := range []struct{ merged, conflict, kept, overwritten string }{
		{`"last":"merged","m":1`, "they differ in last", `"last":"later","m":1,"n":1`, `"last":"merged","m":1,"n":1`},
		{`"m":1,"n":1`, "they differ in n", `"last":"later","m":1,"n":1`, `"last":"later","m":1,"n":1`},
		{`"last":"later","m":1`, "", `"last":"later","m":1,"n":1`, `"last":"later","m":1,"n":1`},
	} {
		for choice, want := range map[change.OnConflict]string{change.Keep: test.kept, change.Overwrite: test.overwritten} {
			Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
				b.Deliver(merge(`"m":0`))
				exhaust(b, merge(test.merged))
				b.Deliver(add("later"))
				why := whyNot(b, redrive.Redrive{})
				Equal(t, "it stays", why != "", test.conflict != "")
				Contains(t, why, test.conflict)
				run(b, redrive.Redrive{OnConflict: choice})
				wantBasket(b, want)
			})
		}
	}
}

func TestLettersAndBatchesKeepTheOrderOfUpdatesAndMerges(t *testing.T) {
	documents := []string{merge(`"n":10`), add("1"), merge(`"last":"2"`), add("3"), merge(`"m":4`)}
	for _, inBucket := range []bool{false, true} {
		Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
			if inBucket {
				b.Deliver(doc(`"op":"delete"`))
				Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Records(documents...)))
			} else {
				exhaust(b, documents...)
			}
			Equal(t, "warnings", run(b, redrive.Redrive{}).Warnings, nil)
			wantBasket(b, `"last":"3","m":4,"n":12`)
			b.WantLetters()
		})
	}
}

func TestRedriveKilledAtAnyCallAddsOnce(t *testing.T) {
	for killAt, ended := int64(1), false; !ended; killAt++ {
		Virtual(t, Options{Pipeline: basket}, func(_ *testing.T, b *Bed) {
			exhaust(b, add("1"), add("2"))
			var calls atomic.Int64
			b.Set(front.Conditions{Script: func(context.Context, front.Call) front.Fault {
				if call := calls.Add(1); call >= killAt {
					return front.Fault{Code: front.Denied, Applied: call == killAt}
				}
				return front.Fault{}
			}})
			_, err := b.Redrive(redrive.Redrive{})
			ended = err == nil
			b.Calm()
			time.Sleep(dlq.HiddenFor + time.Second)
			run(b, redrive.Redrive{})
			wantBasket(b, `"last":"2","n":2`)
			b.WantCounts("j", 2, 0)
		})
	}
}

// withManyAdds has more dead letters than one debt takes, each of which adds 1.
func withManyAdds(t *testing.T, test func(*testing.T, *Bed)) {
	Virtual(t, Options{Pipeline: addsToOne}, func(t *testing.T, b *Bed) {
		breakCounter(b, "a")
		b.Deliver(Many(250, `{"jobId":"j","to":"a","n":1,"number":%d}`)...)
		b.Store(`{"pk":"a","sk":"s","sum":0}`)
		test(t, b)
	})
}

func TestTwoRedrivesOfTheSameLettersAddOnce(t *testing.T) {
	withManyAdds(t, func(t *testing.T, b *Bed) {
		var export []string
		for _, letter := range b.Letters() {
			export = append(export, string(Must(letter.Editable())(t)))
		}
		b.Set(front.Conditions{Latency: 5 * time.Millisecond})
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() { run(b, redrive.Redrive{Mended: Lines(export...)}) })
		}
		both.Wait()
		b.WantItems(`{"pk":"a","sk":"s","sum":250}`)
		b.WantCounts("j", 250, 0)
	})
}

func TestLetterWhoseAddsAreUnderWayCannotBeDropped(t *testing.T) {
	withManyAdds(t, func(t *testing.T, b *Bed) {
		b.Fail(b.Writes, front.Fault{Code: front.Denied})
		_, err := b.Redrive(redrive.Redrive{})
		Refused(t, err, front.Denied)
		b.Calm()
		time.Sleep(time.Second)
		Equal(t, "the drop", dropAll(b), redrive.Dropped{Dropped: 152, NotCounted: 98})
		run(b, redrive.Redrive{})
		b.WantItems(`{"pk":"a","sk":"s","sum":98}`)
		b.WantCounts("j", 98, 152)
	})
}

func TestRecordWhoseDocumentsMustFollowItsOwnUpdateSaysSo(t *testing.T) {
	Virtual(t, Options{Pipeline: basket}, func(t *testing.T, b *Bed) {
		Contains(t, whyNot(b, mendedInto(b, add("1"), merge(`"last":"2"`))), "send them as records of their own")
	})
}

func TestPutThatAKilledRedriveMadeIsSupersededByCountersOnlyIfItIsTheSamePut(t *testing.T) {
	const original, other, fewer, more = `"x":1,"y":1`, `"x":2,"y":1`, `"x":1`, `"x":1,"y":1,"n":1`
	for _, test := range []struct{ made, repeated string }{
		{original, original}, {other, other}, {original, other}, {other, original}, {original, fewer}, {fewer, original}, {original, more},
	} {
		Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"op":"put",`+original))
			exported := string(Must(b.Letters()[0].Editable())(t))
			with := func(fields string) redrive.Redrive {
				if fields == original {
					return redrive.Redrive{}
				}
				return redrive.Redrive{Mended: Lines(strings.Replace(exported, original, fields, 1))}
			}
			b.Fail(func(call front.Call) bool { return bytes.Contains(call.Body, []byte(`"redriven"`)) }, front.Fault{Code: front.Denied})
			_, err := b.Redrive(with(test.made))
			Refused(t, err, "AccessDenied")
			b.Calm()
			time.Sleep(time.Second)
			b.Deliver(add("later"))
			refused := strings.Contains(whyNot(b, with(test.repeated)), "the item holds counters")
			Equal(t, fmt.Sprint("refused, for ", test), refused, test.made != test.repeated)
			Equal(t, "a letter is left", len(b.Letters()) == 1, refused)
			b.WantItems(`{"last":"later","n":1,"pk":"a","sk":"s",` + test.made + `}`)
		})
	}
}

func TestLateUpdateYieldsToTheLastSetOfASumAndNotOnlyToItsFirst(t *testing.T) {
	const pipeline = `routes:
- {when: {op: early}, writes: [{write: update, set: {pk: a, sk: s, a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1}, add: {n: 1}}]}
- {writes: [{write: update, set: {pk: a, sk: s, last: "{last}"}, add: {n: "{n}"}}]}`
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"op":"early"`), doc(`"last":"late","n":"text"`), doc(`"last":"newest","n":1`))
		mended := strings.Replace(string(Must(b.Letters()[0].Editable())(t)), `"n":"text"`, `"n":1`, 1)
		Equal(t, "redriven", run(b, redrive.Redrive{Mended: Lines(mended)}).Redriven, 1)
		Contains(t, b.Items()[0], `"last":"newest","n":3`)
	})
}
