package redrive_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/statustable"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestProgressIsToldForEachSecondsLetters(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, Many(25, many)...)
		var told []string
		run(b, redrive.Redrive{Rate: 10, Applying: func(done, total int) { told = append(told, fmt.Sprint(done, "/", total)) }})
		Equal(t, "progress", told, []string{"10/25", "20/25", "25/25"})
	})
}

func TestLettersFromAnEarlierRedriveOfABatchComeBeforeIt(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold}, func(t *testing.T, b *Bed) {
		records := b.Records(fmt.Sprintf(many, 1) + "\n" + fmt.Sprintf(many, 2))
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		b.Process(records)
		b.Calm()
		Check(t, emulator.Abandon(t.Context(), b.Deployment, records))
		var told []int
		run(b, redrive.Redrive{Applying: func(done, _ int) { told = append(told, done) }})
		Equal(t, "letters done after each step", told, []int{2, 2})
	})
}

func TestRedriveSaysWhatItWaitsForAndLeavesItsLetters(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`))
		b.Fail(b.Writes, front.Fault{Code: front.ServerError})
		var waited []string
		started := time.Now()
		result := run(b, redrive.Redrive{Waiting: func(what string) { waited = append(waited, what) }})
		Equal(t, "it waited for", waited, []string{"table " + b.Table})
		Equal(t, "still failing, and within a minute", []any{result.StillFailing, time.Since(started) < time.Minute}, []any{1, true})
	})
}

func TestMendedLineThatCannotBeReadStopsTheRedrive(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		_, err := b.Redrive(redrive.Redrive{Mended: record.LinesOf([]record.Line{{Number: 7, Refusal: "it is too long"}})})
		Refused(t, err, "line 7: it is too long")
	})
}

func TestDropOfNothingAsksNothing(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"a":1`))
		drop := redrive.Drop{Queue: b.Queue(), Ledgers: b.Ledgers(), Filter: redrive.Filter{IDs: []string{"another"}}}
		Equal(t, "the result", Must(drop.Run(t.Context()))(t), redrive.Dropped{Untouched: redrive.Untouched{Filtered: 1}})
	})
}

func TestLetterOfARefusedSumIsLeftUntilItsFailureIsCounted(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold + "write: update\npick: [pk, sk]\nadd: {n: 1}"}, func(t *testing.T, b *Bed) {
		b.Store(`{"n":"text","pk":"a","sk":"s"}`)
		storesFailure := func(call front.Call) bool { return strings.Contains(string(call.Body), "attribute_not_exists(pk)") }
		b.Fail(storesFailure, front.Fault{Code: front.Denied})
		Equal(t, "handed back", b.Process(b.Records(doc(`"a":1`))).HandedBack, 1)
		b.Calm()
		b.Store(`{"n":0,"pk":"a","sk":"s"}`)
		Equal(t, "not counted", run(b, redrive.Redrive{}).NotCounted, 1)
		wantBasket(b, `"n":0`)
	})
}

func TestLetterWhoseFailureHasExpiredAddsNothing(t *testing.T) {
	for name, expire := range map[string]func(*Bed){
		"before the redrive": func(b *Bed) { b.Wait(31 * day) },
		"during it": func(b *Bed) {
			expired := false
			b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
				if b.Commits(call) && !expired {
					expired = true
					b.ExpireAsIn(31 * day)
				}
				return front.Fault{}
			}})
		},
	} {
		Virtual(t, Options{Pipeline: owners}, func(t *testing.T, b *Bed) {
			exhaust(b, doc(`"last":1`))
			export := Must(b.Letters()[0].Editable())(t)
			expire(b)
			Contains(t, name+": "+whyNot(b, redrive.Redrive{Mended: Lines(string(export))}), "no longer says whether its counters were updated")
			b.WantItems(`{"jobId":"j","pk":"b","sk":"s"}`)
		})
	}
}

func TestLettersWhoseUpdatesCannotBeSummedTakeADebtEach(t *testing.T) {
	const pipeline = NoHold + `routes:
- writes: [{set: {pk: b, sk: s}, pick: [jobId]}, {write: update, pick: [pk, sk], max: {high: "{high}"}}]`
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		exhaust(b, doc(`"high":1`), doc(`"high":"text"`), doc(`"high":2`))
		Contains(t, whyNot(b, redrive.Redrive{}), "field high is stored as a number")
		wantBasket(b, `"high":2`)
		b.WantCounts("j", 2, 1)
	})
}

func TestLetterThatAKilledRedriveClosedIsOnlyRemoved(t *testing.T) {
	Virtual(t, Options{Pipeline: NoHold}, func(t *testing.T, b *Bed) {
		exhaust(b, Many(2, many)...)
		b.Fail(Operation("DeleteMessageBatch"), front.Fault{Code: front.Denied})
		_, err := b.Redrive(redrive.Redrive{})
		Refused(t, err, "AccessDenied")
		writes := b.Fail(b.Writes, front.Fault{})
		time.Sleep(dlq.HiddenFor + time.Second)
		Equal(t, "the result", run(b, redrive.Redrive{}), redrive.Result{AlreadyClosed: 2})
		Equal(t, "writes", writes.Load(), 0)
		b.WantLetters()
	})
}

func TestEveryStatusItemOfARedriveExpires(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		exhaust(b, order, cancellation)
		abandon(b, `{"jobId":"j","id":"other","to":"a","n":1}`)
		Equal(t, "something remains", run(b, redrive.Redrive{}).Remains(), false)
		for _, stored := range Must(b.DynamoDB.Scan(t.Context(), &dynamodb.ScanInput{TableName: &b.StatusTable}))(t).Items {
			expiresIn := time.Until(time.Unix(statustable.Integer(stored["expiresAt"]), 0))
			if expiresIn < 24*time.Hour || expiresIn > 400*24*time.Hour {
				t.Errorf("%s expires in %s", item.Text(stored["pk"]), expiresIn)
			}
		}
	})
}
