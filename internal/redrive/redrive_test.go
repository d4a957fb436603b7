package redrive_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

const many, deletes = `{"jobId":"j","pk":"%d","sk":"s"}`, "delete_when: {op: delete}\n"

// doc is a document of job j for the item a/s.
func doc(fields string) string { return `{` + fields + `,"jobId":"j","pk":"a","sk":"s"}` }

// exhaust turns good documents into dead letters, by an outage that outlasts the hold.
func exhaust(b *Bed, documents ...string) {
	b.Fail(b.Writes, front.Fault{Code: front.ServerError})
	b.DeliverUntilSettled(documents...)
	b.Calm()
}

func run(b *Bed, pass redrive.Redrive) redrive.Result {
	b.T.Helper()
	defer time.Sleep(time.Second)
	return Must(b.Redrive(pass))(b.T)
}

func TestOldDataStaysOld(t *testing.T) {
	for later, want := range map[string][]string{doc(`"a":2`): {doc(`"a":2`)}, doc(`"op":"delete"`): nil} {
		Virtual(t, Options{Pipeline: deletes}, func(_ *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			b.Deliver(later)
			run(b, redrive.Redrive{})
			b.WantItems(want...)
			b.WantCounts("j", 2, 0)
			b.WantLetters()
		})
	}
}

func TestDeleteBetweenTwoMergesStandsOnlyForTheFirst(t *testing.T) {
	Virtual(t, Options{Pipeline: deletes + "write: merge"}, func(_ *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`))
		b.Deliver(doc(`"op":"delete"`))
		exhaust(b, doc(`"b":1`))
		run(b, redrive.Redrive{})
		b.WantItems(doc(`"b":1`))
	})
}

func TestKilledAtAnyCallThenRepeated(t *testing.T) {
	for killAt, ended := int64(1), false; !ended; killAt++ {
		Virtual(t, Options{Pipeline: "write: merge"}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`), doc(`"a":2`), `{"jobId":"j","pk":"b","sk":"s"}`)
			var calls atomic.Int64
			b.Set(front.Conditions{Script: func(context.Context, front.Call) (fault front.Fault) {
				if call := calls.Add(1); call >= killAt {
					fault = front.Fault{Code: front.Denied, Applied: call == killAt}
				}
				return fault
			}})
			_, err := b.Redrive(redrive.Redrive{})
			ended = err == nil
			b.Calm()
			time.Sleep(dlq.HiddenFor + time.Second)
			Equal(t, "remains", run(b, redrive.Redrive{}).Remains(), false)
			b.WantItems(doc(`"a":2`), `{"jobId":"j","pk":"b","sk":"s"}`)
			b.WantCounts("j", 3, 0)
		})
	}
}

func TestTwoAtOnceOverDuplicatesCountOnce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, Many(100, many)...)
		Must(b.Queue().Send(t.Context(), b.Letters()))(t)
		b.Set(front.Conditions{Latency: 5 * time.Millisecond})
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				if _, err := b.Redrive(redrive.Redrive{}); err != nil {
					t.Error(err)
				}
			})
		}
		both.Wait()
		b.WantCounts("j", 100, 0)
		b.WantLetters()
	})
}

func TestWhatIsNotChosenOrStillFailsStays(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`), `{"jobId":"j"}`, `{"jobId":"k","pk":"b","sk":"s"}`)
		Must(b.SQS.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &b.QueueURL, MessageBody: aws.String("someone else's")}))(t)
		Equal(t, "a dry run", run(b, redrive.Redrive{DryRun: true}).Redriven, 2)
		b.WantItems()
		for _, redriven := range []int{1, 0} {
			result := run(b, redrive.Redrive{Filter: redrive.Filter{Job: "j"}})
			Equal(t, "redriven and still failing", []int{result.Redriven, result.StillFailing}, []int{redriven, 1})
			Equal(t, "untouched", result.Untouched, redrive.Untouched{Filtered: 1, Foreign: 1})
		}
		b.WantLetters("invalid", "exhausted")
	})
}

func TestLetterThatIsNotCountedYetIsLeft(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold}, func(t *testing.T, b *Bed) {
		b.Fail(func(call front.Call) bool { return b.Writes(call) || b.Commits(call) }, front.Fault{Code: front.ServerError})
		b.Process(b.Records(doc(`"a":1`)))
		b.Calm()
		Equal(t, "not counted", run(b, redrive.Redrive{}).NotCounted, 1)
		b.WantLetters("exhausted")
	})
}

func TestAnotherPipelineOrNoGuardNeedsForce(t *testing.T) {
	for _, test := range [][3]string{{"", "set: {a: 1}", "a different pipeline"}, {"guard: false", "guard: false", "guard: false"}} {
		Virtual(t, Options{Pipeline: test[0]}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"a":1`))
			b.Pipeline = Pipeline(t, test[1])
			_, err := b.Redrive(redrive.Redrive{})
			Refused(t, err, test[2])
			b.WantLetters("exhausted")
			run(b, redrive.Redrive{Force: true})
			b.WantItems(doc(`"a":1`))
		})
	}
}

func TestRateIsKept(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, Many(100, many)...)
		b.Set(front.Conditions{Table: b.Table, TableUnits: 10})
		before := b.Usage(b.Table).Throttled
		Equal(t, "redriven", run(b, redrive.Redrive{Rate: 9}).Redriven, 100)
		Equal(t, "throttled", b.Usage(b.Table).Throttled, before)
	})
}

func TestAbandonedBatchIsRedrivenOnceBehindTheShardsMark(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		batch := b.Records(doc(`"a":1`), `{"jobId":"j"}`, `{"jobId":"j","pk":"b","sk":"s"}`)
		b.Deliver(doc(`"a":2`))
		for _, letters := range []int{1, 0} {
			Check(t, emulator.Abandon(t.Context(), b.Deployment, batch))
			Equal(t, "batches", run(b, redrive.Redrive{}).Batches, redrive.Batches{Redriven: 1, Records: 3, DeadLetters: letters})
		}
		b.WantItems(doc(`"a":2`), `{"jobId":"j","pk":"b","sk":"s"}`)
		b.WantCounts("j", 3, 1)
	})
}

func TestMendedLettersKeepTheirPlace(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"a":OOPS`), `{"jobId":"j","pk":"b","skOOPS":"s"}`, doc(`"a":2`))
		var export strings.Builder
		for _, letter := range b.Letters() {
			export.WriteString(string(Must(letter.Editable())(t)) + "\n")
		}
		time.Sleep(time.Second)
		mended := strings.NewReplacer("skOOPS", "sk", "OOPS", "1").Replace(export.String())
		_, err := b.Redrive(redrive.Redrive{Mended: Lines(mended + "{slip")})
		Refused(t, err, "nothing was redriven", "line 3")
		time.Sleep(time.Second)
		run(b, redrive.Redrive{Mended: Lines(mended)})
		b.WantItems(doc(`"a":2`), `{"jobId":"j","pk":"b","sk":"s"}`)
		b.WantCounts("j", 2, 0)
		b.WantLetters()
	})
}

func TestDropAsksFirstAndKeepsTheCount(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`), `{"jobId":"j"}`)
		drop := redrive.Drop{Queue: b.Queue(), Ledgers: b.Ledgers(), Filter: redrive.Filter{Reason: "invalid"}}
		drop.Confirm = func(int) error { return errors.New("no") }
		_, err := drop.Run(t.Context())
		Refused(t, err, "no")
		b.WantLetters("exhausted", "invalid")
		drop.Confirm = func(int) error { return nil }
		Equal(t, "dropped", Must(drop.Run(t.Context()))(t).Dropped, 1)
		b.WantLetters("exhausted")
		b.WantCounts("j", 0, 2)
	})
}

func TestBatchNeedsForceUnderAnotherPipelineThanItsShardRan(t *testing.T) {
	const omits = "omit: card"
	Virtual(t, Options{Pipeline: "set: {first: 1}"}, func(t *testing.T, b *Bed) {
		b.Deliver(fmt.Sprintf(many, 1))
		b.Deploy(omits)
		records := b.Records(doc(`"card":"4111"`))
		b.Fail(b.Writes, front.Fault{Code: front.Denied})
		b.Process(records)
		b.Calm()
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		b.Deploy("set: {third: 1}")
		b.Deliver(fmt.Sprintf(many, 2))
		for _, other := range []string{"", "set: {first: 1}", "set: {third: 1}"} {
			b.Deploy(other)
			_, err := b.Redrive(redrive.Redrive{})
			Refused(t, err, "nothing was redriven", "1 of the batches were abandoned", "a different pipeline")
		}
		b.Deploy(omits)
		Equal(t, "warnings", run(b, redrive.Redrive{}).Warnings, nil)
		Equal(t, "the batch's item", b.Items()[2], `{"jobId":"j","pk":"a","sk":"s"}`)
	})
}

func TestForcedRedriveLooksForTheTombstonesOfAnEarlierPipeline(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold + deletes}, func(_ *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`))
		b.Deliver(doc(`"op":"delete"`))
		b.Deploy("")
		run(b, redrive.Redrive{Force: true})
		b.WantItems()
		b.WantLetters()
	})
}
