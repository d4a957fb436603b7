package announce_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/announce"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// application is a deployment with a bus, and what that bus has taken.
type application struct {
	*Bed
	stream *emulator.StatusStream

	mu     sync.Mutex
	events []front.Event
}

func listen(b *Bed) *application {
	b.EventBus = "orders"
	a := &application{Bed: b, stream: b.StatusStream(b.StatusTable)}
	b.OnEvent(func(event front.Event) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.events = append(a.events, event)
	})
	return a
}

func (a *application) function() *deployment.Function { return Must(a.Function(a.Log.Logger()))(a.T) }

func (a *application) details() (details []announce.Detail) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, event := range a.events {
		var detail announce.Detail
		Check(a.T, json.Unmarshal([]byte(event.Detail), &detail))
		details = append(details, detail)
	}
	return details
}

func summary(s jobstatus.Status) string {
	return fmt.Sprintf("%s %s %d+%d/%d", s.Job, s.State, s.Succeeded, s.Failed, *s.Total)
}

// wantEvents drains the stream, and then wants the events so far.
func (a *application) wantEvents(want ...string) {
	a.T.Helper()
	ctx, cancel := context.WithTimeout(a.T.Context(), time.Hour)
	defer cancel()
	Check(a.T, a.stream.Drain(ctx, a.function()))
	var got []string
	for _, detail := range a.details() {
		got = append(got, summary(detail.Status))
	}
	Equal(a.T, "the events", got, want)
}

func (a *application) declare(job string, total int64) {
	Check(a.T, a.Status().Declare(a.T.Context(), job, total))
}

// redrive moves all of a job's failures to its successes.
func (a *application) redrive(job string) {
	ctx := a.T.Context()
	for failure, err := range a.Status().Failures(ctx, job) {
		Check(a.T, err)
		Check(a.T, a.Status().Resolve(ctx, []jobstatus.Failure{failure}, jobstatus.Redriven))
	}
}

const goodDocument, badDocument = `{"pk":"a","sk":"b"}`, `{}`

func of(job string, documents ...string) string {
	return Aggregate(record.Label{Job: job}, documents...)
}

// changeOf is a stream's event, in the shape that Lambda's guide gives.
func changeOf(table, pk string) []byte {
	return fmt.Appendf(nil, `{"Records":[{"eventID":"1","eventVersion":"1.0","dynamodb":{"ApproximateCreationDateTime":1.7E9,
		"Keys":{"pk":{"S":%q},"sk":{"S":"job"}},"StreamViewType":"KEYS_ONLY","SequenceNumber":"111","SizeBytes":26},"awsRegion":"us-east-1",
		"eventName":"MODIFY","eventSource":"aws:dynamodb",
		"eventSourceARN":"arn:aws:dynamodb:us-east-1:000000000000:table/%s/stream/2026-01-01T00:00:00.000"}]}`, pk, table)
}

func TestEventSaysHowManyWereSkipped(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		a := listen(b)
		a.PutSkips("j", jobstatus.Skips{Unmatched: 80, Missed: 14, Duplicates: 2, ByRule: 3})
		a.declare("j", 99)
		a.wantEvents("j completed 99+0/99")
		Contains(t, a.events[0].Detail, `"skipped":{"unmatched":80,"missed":14,"duplicates":2,"byRule":3}`)
	})
}

func TestEventSaysWhichJobEndedAndHow(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		a := listen(b)
		a.Deliver(of(`"é" #1`, goodDocument, badDocument))
		a.declare(`"é" #1`, 2)
		a.wantEvents(`"é" #1 completed_with_failures 1+1/2`)
		Equal(t, "the event", a.events[0], front.Event{EventBusName: "orders", Source: "sluice", DetailType: "Job Ended", Detail: fmt.Sprintf(
			`{"id":%q,"table":%q,"job":"\"é\" #1","state":"completed_with_failures","total":2,"processed":2,"succeeded":1,"failed":1,`+
				`"updatedAt":"2000-01-01T00:00:00Z","skipped":{"unmatched":0,"missed":0,"duplicates":0,"byRule":0}}`,
			a.details()[0].ID, b.Table)})
	})
}

func TestEachEndingGivesOneEvent(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		a := listen(b)
		a.declare("j", 2)
		a.Deliver(of("j", badDocument), of("endless", goodDocument))
		a.wantEvents()

		a.Deliver(of("j", goodDocument))
		events := []string{"j completed_with_failures 1+1/2"}
		a.wantEvents(events...)
		a.declare("j", 2)
		a.wantEvents(events...)

		a.redrive("j")
		events = append(events, "j completed 2+0/2")
		a.wantEvents(events...)

		Check(t, b.Status().Begin(t.Context(), "j", jobstatus.Header{Sender: "second"}, true))
		a.Deliver(of("j", goodDocument))
		a.wantEvents(events...)
		a.declare("j", 3)
		a.wantEvents(append(events, "j completed 3+0/3")...)
	})
}

func TestExpiryAnnouncesNoOldJob(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		Check(t, b.Status().Declare(t.Context(), "old", 0))
		a := listen(b)
		key := item.Item{"pk": item.String("job#old"), "sk": item.String("shard#1")}
		Must(b.DynamoDB.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: &b.StatusTable, Key: key}))(t)
		a.wantEvents()
	})
}

func TestEventWaitsForItsBusAndOutlivesItsState(t *testing.T) {
	for text, fault := range map[string]front.Fault{
		"InternalFailure": {Entry: func(int) bool { return true }},
		"grant this call": {Code: front.Denied},
	} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			a := listen(b)
			a.Deliver(of("j", badDocument))
			a.declare("j", 1)
			b.Fail(Operation("PutEvents"), fault)
			reply := Must(a.function().Invoke(t.Context(), changeOf(b.StatusTable, "job#j")))(t)
			Equal(t, "the reply", string(reply), `{"batchItemFailures":[{"itemIdentifier":"111"}]}`)
			Contains(t, b.Log.String(), text, "bus orders")

			a.redrive("j")
			Check(t, b.Status().Begin(t.Context(), "j", jobstatus.Header{Sender: "second"}, true))
			a.declare("j", 1)
			b.Calm()
			a.wantEvents("j completed_with_failures 0+1/1", "j completed 1+0/1")
		})
	}
}

func TestRunningJobCostsOneRead(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		a := listen(b)
		a.Deliver(of("j", goodDocument))
		a.Deliver(of("j", goodDocument))
		calls := b.Fail(func(front.Call) bool { return true }, front.Fault{})
		a.wantEvents()
		Equal(t, "calls", calls.Load(), 1)
	})
}

func TestOtherStreamsAreRefused(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		_, err := Must(b.Function(b.Log.Logger()))(t).Invoke(t.Context(), changeOf(b.StatusTable, "job#j"))
		Refused(t, err, "not from a Kinesis data stream", "aws:dynamodb")

		function := listen(b).function()
		_, err = function.Invoke(t.Context(), changeOf("orders", "job#j"))
		Refused(t, err, "table/orders", "not the stream of status table")

		for _, foreign := range [][]byte{
			changeOf(b.StatusTable, "mark#j"), changeOf(b.StatusTable, "job#"+strings.Repeat("x", 300)),
			bytes.Replace(changeOf(b.StatusTable, "1"), []byte(`"S"`), []byte(`"N"`), 1),
		} {
			Equal(t, "the reply", string(Must(function.Invoke(t.Context(), foreign))(t)), `{"batchItemFailures":[]}`)
		}
	})
}
