package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/library"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func keyOfAccount(name string) sluice.Key { return sluice.Key{"pk": name, "sk": "s"} }

type account struct {
	PK     string `dynamodbav:"pk"`
	SK     string `dynamodbav:"sk"`
	Cents  int    `dynamodbav:"cents"`
	Frozen bool   `dynamodbav:"frozen,omitempty"`
}

// credit adds to an account, which must be neither frozen nor overdrawn.
func credit(tx *sluice.Tx, name string, cents int) error {
	a := account{PK: name, SK: "s"}
	if _, err := tx.Get(keyOfAccount(name), &a); err != nil {
		return err
	}
	a.Cents += cents
	if a.Cents < 0 || a.Frozen {
		return errors.New("not allowed")
	}
	tx.Write(sluice.Merge(a))
	return nil
}

// accounts credits the account that a document names. With op: put it sets the balance outside any transaction.
func accounts(_ context.Context, d sluice.Document) ([]sluice.Write, error) {
	var event struct {
		Op, To, Total string
		Cents         int
	}
	if err := d.Decode(&event); err != nil {
		return nil, err
	}
	if event.Op == "put" {
		return []sluice.Write{sluice.Put(account{PK: event.To, SK: "s", Cents: event.Cents})}, nil
	}
	return []sluice.Write{sluice.Transact(func(tx *sluice.Tx) error {
		if event.Total != "" {
			tx.Write(sluice.Update(keyOfAccount(event.Total)).Add("n", 1))
		}
		return credit(tx, event.To, event.Cents)
	})}, nil
}

func withTransform(t *testing.T, pipeline string, transform sluice.Transform, test func(*testing.T, *Bed)) {
	Virtual(t, Options{Pipeline: pipeline, Code: library.Code(transform, []sluice.Option(nil))}, test)
}

func withFunction(t *testing.T, function func(*sluice.Tx) error, test func(*testing.T, *Bed)) {
	withTransform(t, "", func(context.Context, sluice.Document) ([]sluice.Write, error) {
		return []sluice.Write{sluice.Transact(function)}, nil
	}, test)
}

func credits(to string, cents int) string {
	return fmt.Sprintf(`{"jobId":"j","to":%q,"cents":%d}`, to, cents)
}

func balance(name string, cents int) string {
	return fmt.Sprintf(`{"cents":%d,"pk":%q,"sk":"s"}`, cents, name)
}

// beforeFirstCommit runs something else between a transaction's reads and its commit.
func beforeFirstCommit(b *Bed, meanwhile func()) {
	var once sync.Once
	b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
		if b.WritesInTransaction(call) {
			once.Do(meanwhile)
		}
		return front.Fault{}
	}})
}

func TestHotItemIsReadAndWrittenOnceForAWholeBatch(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		calls := b.Fail(func(call front.Call) bool {
			return len(call.Actions) > 0 && call.Actions[len(call.Actions)-1].Partition == "a"
		}, front.Fault{})
		b.Deliver(Many(500, `{"jobId":"j","to":"a","cents":%d}`)...)
		Equal(t, "calls for the item", calls.Load(), 2)
		b.WantItems(balance("a", 499*500/2))
		b.WantCounts("j", 500, 0)
	})
}

func TestTransactionSeesEarlierPlainWritesAndNoLaterOnes(t *testing.T) {
	withTransform(t, "", accounts, func(_ *testing.T, b *Bed) {
		put := func(cents int) string { return fmt.Sprintf(`{"jobId":"j","op":"put","to":"a","cents":%d}`, cents) }
		b.Deliver(put(5), credits("a", -5), credits("a", -1), put(7), credits("a", 1), credits("a", -9), put(100))
		b.WantItems(balance("a", 100))
		b.WantLetters("invalid: not allowed", "invalid: not allowed")
		b.WantCounts("j", 5, 2)
	})
}

func TestApplicationsChangeBetweenTheReadAndTheCommitIsKept(t *testing.T) {
	for name, story := range map[string]struct{ stores, want string }{
		"to the same attribute":      {`{"pk":"a","sk":"s","cents":50}`, balance("a", 51)},
		"of a new attribute":         {`{"pk":"a","sk":"s","cents":10,"note":"x"}`, `{"cents":11,"note":"x","pk":"a","sk":"s"}`},
		"of one that was looked for": {`{"pk":"a","sk":"s","cents":10,"frozen":true}`, `{"cents":10,"frozen":true,"pk":"a","sk":"s"}`},
	} {
		t.Run(name, func(t *testing.T) {
			withTransform(t, "", accounts, func(_ *testing.T, b *Bed) {
				b.Store(balance("a", 10))
				beforeFirstCommit(b, func() { b.Store(story.stores) })
				b.Deliver(credits("a", 1))
				b.WantItems(story.want)
			})
		})
	}
}

func TestFailureThatRestsOnAStaleReadMakesNoLetter(t *testing.T) {
	withTransform(t, "", accounts, func(_ *testing.T, b *Bed) {
		beforeFirstCommit(b, func() { b.Store(balance("a", 10)) })
		b.Deliver(credits("a", -4))
		b.WantItems(balance("a", 6))
		b.WantLetters()
	})
}

func TestWideItemCanBeChanged(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		wide := `{"pk":"a","sk":"s","cents":%d,` + strings.Join(Many(600, `"a%d":1`), ",") + "}"
		b.Store(fmt.Sprintf(wide, 1))
		beforeFirstCommit(b, func() { b.Store(fmt.Sprintf(wide, 20)) })
		b.Deliver(credits("a", 1))
		Contains(t, b.Items()[0], `"cents":21`, `"a599":1`)
	})
}

func TestTransactionPastALimitIsRefusedAndWritesNothing(t *testing.T) {
	each := func(items int, write func(name string) sluice.Write) func(*sluice.Tx) error {
		return func(tx *sluice.Tx) error {
			for i := range items {
				tx.Write(write(fmt.Sprint("item", i)))
			}
			return nil
		}
	}
	for cause, function := range map[string]func(*sluice.Tx) error{
		"more than 40 items":   each(41, func(name string) sluice.Write { return sluice.Put(keyOfAccount(name)) }),
		"more than 100 writes": each(101, func(string) sluice.Write { return sluice.Put(keyOfAccount("a")) }),
		"over the limit of 3 MB": each(9, func(name string) sluice.Write {
			return sluice.Put(keyOfAccount(name)).Set("text", strings.Repeat("x", 390<<10))
		}),
		"more than 120 attributes": each(1, func(string) sluice.Write {
			w := sluice.Merge(keyOfAccount("stored"))
			for i := range 121 {
				w = w.Set(fmt.Sprint("a", i), i)
			}
			return w
		}),
		"panic: oh": func(tx *sluice.Tx) error {
			tx.Write(sluice.Delete(keyOfAccount("stored")))
			panic("oh")
		},
		"did not return within 10s": func(*sluice.Tx) error {
			time.Sleep(15 * time.Second)
			return nil
		},
	} {
		t.Run(cause, func(t *testing.T) {
			withFunction(t, function, func(_ *testing.T, b *Bed) {
				b.Store(balance("stored", 1))
				b.Deliver("{}")
				b.WantLetters(cause)
				b.WantItems(balance("stored", 1))
				time.Sleep(time.Minute) // Let the slow function end.
			})
		})
	}
}

func TestFortyDeletesFitInOneTransaction(t *testing.T) {
	deleteAll := func(tx *sluice.Tx) error {
		for i := range 40 {
			tx.Write(sluice.Delete(keyOfAccount(fmt.Sprint(i))))
		}
		return nil
	}
	withFunction(t, deleteAll, func(_ *testing.T, b *Bed) {
		for _, stored := range Many(40, `{"pk":"%d","sk":"s"}`) {
			b.Store(stored)
		}
		b.Deliver(`{"jobId":"j"}`, `{"jobId":"k"}`)
		b.WantItems()
		b.WantLetters()
	})
}

func TestFunctionMayMakeUpANewKeyEachTime(t *testing.T) {
	record := func(tx *sluice.Tx) error {
		tx.Write(sluice.Put(keyOfAccount(fmt.Sprint("log", rand.Uint64()))))
		return credit(tx, "a", 1)
	}
	withFunction(t, record, func(t *testing.T, b *Bed) {
		b.Store(balance("a", 1))
		b.Deliver("{}", "{}")
		Equal(t, "the account, and the number of items", []any{b.Items()[0], len(b.Items())}, []any{balance("a", 3), 3})
	})
}

func TestItemThatAlwaysFailsCostsOnlyItsOwnDocument(t *testing.T) {
	for _, code := range []string{front.ServerError, front.Validation} {
		for at := range 3 {
			withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
				b.Fail(b.WritesWith(fmt.Sprintf(`"account%d"`, at)), front.Fault{Code: code})
				summary := b.Deliver(Many(3, `{"jobId":"j","to":"account%d","cents":1}`)...)
				Equal(t, "it waited as for an outage", summary.Waited, false)
				Equal(t, "items", len(b.Items()), 2)
				b.WantLetters(code)
			})
		}
	}
}

func TestOutageOfOneOfATransactionsTablesIsWaitedOut(t *testing.T) {
	other := Name()
	transform := func(ctx context.Context, d sluice.Document) ([]sluice.Write, error) {
		writes, err := accounts(ctx, d)
		return append(writes, sluice.Put(keyOfAccount(d.ID)).Table(other)), err
	}
	options := Options{Others: map[string]item.Schema{other: emulator.StringKeys}}
	options.Code = library.Code(sluice.Transform(transform), []sluice.Option(nil))
	Virtual(t, options, func(t *testing.T, b *Bed) {
		ends := time.Now().Add(3 * time.Minute)
		calls := b.Fail(func(call front.Call) bool {
			return call.Operation == "TransactWriteItems" && strings.Contains(string(call.Body), other) && time.Now().Before(ends)
		}, front.Fault{Code: front.ServerError})
		b.DeliverUntilSettled(Many(20, `{"jobId":"j","to":"account%d","cents":1}`)...)
		b.WantCounts("j", 20, 0)
		Equal(t, "less than a call a second", calls.Load() < 180, true)
	})
}

func TestThrottledTransactionsSlowDownAndAllSucceed(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{Table: b.Table, TableUnits: 100, Latency: 5 * time.Millisecond})
		started := time.Now()
		b.DeliverUntilSettled(Many(1000, `{"jobId":"j","to":"account%d","cents":1}`)...)
		b.WantCounts("j", 1000, 0)
		Equal(t, "near the 20 s that the limit allows", time.Since(started) < 30*time.Second, true)
	})
}

func TestTransactionsKeepToThePipelinesRate(t *testing.T) {
	withTransform(t, "rate: 20", accounts, func(t *testing.T, b *Bed) {
		started := time.Now()
		b.Deliver(Many(100, `{"jobId":"j","to":"account%d","cents":1}`)...)
		Equal(t, "seconds for 200 units, of which the last 20 need no wait", time.Since(started).Round(time.Second), 9*time.Second)
	})
}

func TestTransactionWhoseItemKeepsChangingIsGivenUpOn(t *testing.T) {
	withTransform(t, "", accounts, func(_ *testing.T, b *Bed) {
		changes := 0
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			if b.WritesInTransaction(call) && b.WritesWith(`"busy"`)(call) {
				changes++
				b.Store(balance("busy", changes))
			}
			return front.Fault{}
		}})
		b.DeliverUntilSettled(credits("a", 1), credits("busy", 1), credits("c", 1))
		b.WantLetters("exhausted: retries exhausted: its items kept changing")
		b.WantCounts("j", 2, 1)
	})
}

func TestRedriveRunsATransactionOnceAndNamesAnItemThatLaterWritesReached(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		b.Deliver(credits("a", -3), credits("a", 10))
		b.FailFirst(1, b.WritesInTransaction, front.Fault{Code: front.ServerError, Applied: true})
		result := Must(b.Redrive(redrive.Redrive{}))(t)
		Equal(t, "redriven and doubtful", []int{result.Redriven, result.Doubtful}, []int{1, 1})
		Contains(t, result.Warnings[0], "a transaction ran out of order", `"a / s"`)
		b.WantItems(balance("a", 7))
		b.WantCounts("j", 2, 0)
		b.WantLetters()
	})
}

func TestLatePutThatATransactionDidNotSeeIsLeftToAPerson(t *testing.T) {
	for _, choice := range []change.OnConflict{change.Keep, change.Overwrite} {
		withTransform(t, NoHold, accounts, func(t *testing.T, b *Bed) {
			b.Fail(Operation("PutItem"), front.Fault{Code: front.ServerError})
			b.Deliver(`{"jobId":"j","op":"put","to":"a","cents":5}`, credits("a", 5))
			b.Calm()
			// The values are equal, and yet the balance should be 10.
			Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{}))(t).StillFailing, 1)
			time.Sleep(time.Second)
			Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{OnConflict: choice}))(t).Redriven, 1)
			b.WantItems(balance("a", 5))
		})
	}
}

func TestRedeliveredPutDoesNotEraseARedrivenTransaction(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		b.Deliver(credits("a", -3))
		put := b.Records(`{"jobId":"j","op":"put","to":"a","cents":10}`)
		b.Fail(b.Commits, front.Fault{Code: front.Denied})
		b.Process(put)
		b.Calm()
		Must(b.Redrive(redrive.Redrive{}))(t)
		Check(t, b.Process(put).Cause)
		b.WantItems(balance("a", 7))
		b.WantCounts("j", 2, 0)
	})
}

func TestTransactionIsNotRunAgainForItsRefusedCounter(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"total","sk":"s","n":"text"}`)
		b.Deliver(`{"jobId":"j","to":"a","cents":5,"total":"total"}`)
		b.WantLetters("field n is stored as a string")
		Must(b.DynamoDB.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{
			TableName: &b.Table, Key: item.Item{"pk": item.String("total"), "sk": item.String("s")},
		}))(t)
		Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{}))(t).StillFailing, 1)
		b.WantItems(balance("a", 5))
	})
}

func TestCommitThatArrivesDuringItsBatchsRedriveIsRefused(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		var delayed []byte
		records := b.Records(credits("a", 5))
		b.Fail(func(call front.Call) bool {
			if b.WritesInTransaction(call) {
				delayed = call.Body
			}
			return b.WritesInTransaction(call)
		}, front.Fault{Code: front.Denied})
		b.Process(records)
		b.Calm()
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		var arrived atomic.Bool
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			if call.Operation == "GetItem" && call.Actions[0].Table == b.Table && !arrived.Swap(true) {
				b.Repeat(front.Call{Operation: "TransactWriteItems", Body: delayed})
			}
			return front.Fault{}
		}})
		Must(b.Redrive(redrive.Redrive{}))(t)
		Equal(t, "it arrived", arrived.Load(), true)
		b.WantItems(balance("a", 5))
		b.WantCounts("j", 1, 0)
	})
}

func TestLatePutIsNotDroppedForADeleteThatDidNotSeeIt(t *testing.T) {
	const routes = NoHold + "routes: [{when: {op: purge}, writes: [{write: delete, if: {keep: {present: false}}}]}, {writes: [{}]}]"
	Virtual(t, Options{Pipeline: routes}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith(`"keep"`), front.Fault{Code: front.ServerError})
		b.Deliver(`{"pk":"a","sk":"s","keep":true}`)
		b.Calm()
		b.Deliver(`{"op":"purge","pk":"a","sk":"s"}`)
		var why string
		Must(b.Redrive(redrive.Redrive{Failing: func(f jobstatus.Failure) { why = f.Error }}))(t)
		Contains(t, why, "a transaction did not see it, and has deleted the item")
		time.Sleep(time.Second)
		Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{OnConflict: change.Keep}))(t).Redriven, 1)
		b.WantItems()
	})
}

const shipping = `routes:
- when: {op: ship}
  writes:
  - {write: merge, if: {status: placed}, else: fail, pick: [pk, sk], set: {status: shipped}}
  - {write: update, set: {pk: total, sk: s}, add: {n: 1}}
- writes: [{}]`

func TestAnotherShardsLaterPutDoesNotHideAFailedTest(t *testing.T) {
	Virtual(t, Options{Pipeline: shipping}, func(t *testing.T, b *Bed) {
		ship := b.Records(`{"op":"ship","pk":"a","sk":"s"}`)
		time.Sleep(time.Second)
		Check(t, b.Process(onShard(b.Records(`{"pk":"a","sk":"s","status":"cancelled"}`), 1)).Cause)
		Check(t, b.Process(ship).Cause)
		b.WantLetters("does not pass the write's if")
		b.WantItems(`{"pk":"a","sk":"s","status":"cancelled"}`)
	})
}

func TestRedriveWarnsIfALaterPutHidesATest(t *testing.T) {
	Virtual(t, Options{Pipeline: shipping}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"op":"ship","pk":"a","sk":"s"}`, `{"pk":"a","sk":"s","status":"placed"}`)
		Contains(t, strings.Join(Must(b.Redrive(redrive.Redrive{}))(t).Warnings, "\n"), "with else: fail could not be tested", `"a / s"`)
	})
}

func TestLaterLetterWaitsForATransactionThatStillFails(t *testing.T) {
	withTransform(t, NoHold, accounts, func(t *testing.T, b *Bed) {
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		b.Deliver(credits("a", 777), credits("a", 1))
		b.Fail(func(call front.Call) bool { return strings.Contains(string(call.Body), `{"N":"77`) }, front.Fault{Code: front.ServerError})
		Equal(t, "still failing", Must(b.Redrive(redrive.Redrive{}))(t).StillFailing, 2)
		b.WantItems()
	})
}

func TestSlowFunctionsDoNotStallTheirShard(t *testing.T) {
	for _, story := range []struct {
		takes                time.Duration
		documents, succeeded int
	}{{30 * time.Millisecond, 1000, 1000}, {time.Hour, 8, 0}} {
		slow := func(tx *sluice.Tx) error {
			time.Sleep(story.takes)
			return credit(tx, "a", 1)
		}
		withFunction(t, slow, func(_ *testing.T, b *Bed) {
			b.DeliverUntilSettled(Many(story.documents, `{"jobId":"j","n":%d}`)...)
			b.WantCounts("j", story.succeeded, story.documents-story.succeeded)
			time.Sleep(story.takes) // Let the abandoned ones end.
		})
	}
}

func TestLargeItemsKeepToThePipelinesRateToo(t *testing.T) {
	withTransform(t, "rate: 100", accounts, func(t *testing.T, b *Bed) {
		for _, stored := range Many(10, `{"pk":"account%d","sk":"s","text":"`+strings.Repeat("x", 49<<10)+`"}`) {
			b.Store(stored)
		}
		started := time.Now()
		b.Deliver(Many(10, `{"jobId":"j","to":"account%d","cents":1}`)...)
		Equal(t, "seconds for 1,000 units, of which the last 100 need no wait", time.Since(started).Round(time.Second), 9*time.Second)
	})
}

func TestItemThatIsOnlyReadCountsOnceTowardsTheLimit(t *testing.T) {
	readAll := func(tx *sluice.Tx) (err error) {
		for i := range 7 {
			_, err = tx.Get(keyOfAccount(fmt.Sprint(i)), nil)
		}
		return err
	}
	withFunction(t, readAll, func(_ *testing.T, b *Bed) {
		for _, stored := range Many(7, `{"pk":"%d","sk":"s","text":"`+strings.Repeat("x", 390<<10)+`"}`) {
			b.Store(stored)
		}
		b.Deliver("{}")
		b.WantLetters()
	})
}

func TestFailureIsReportedOnceThroughALostReplyAndARedelivery(t *testing.T) {
	withTransform(t, "", accounts, func(t *testing.T, b *Bed) {
		records := b.Records(credits("a", -1))
		countsFailure := func(call front.Call) bool {
			return call.Operation == "TransactWriteItems" && strings.HasPrefix(call.Actions[0].Partition, "failures#")
		}
		b.FailFirst(1, countsFailure, front.Fault{Code: front.ServerError, Applied: true})
		Equal(t, "invalid", b.Process(records).Outcomes[change.Invalid], 1)
		sent := b.Fail(Operation("SendMessageBatch"), front.Fault{})
		Equal(t, "outcomes of the redelivery", len(b.Process(records).Outcomes), 0)
		Equal(t, "letters of the redelivery", sent.Load(), 0)
		b.WantCounts("j", 0, 1)
	})
}
