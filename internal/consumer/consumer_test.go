package consumer_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const good, bad = `{"jobId":"j","pk":"%d","sk":"s"}`, `{"jobId":"j","pk":"%d"}`

var serverError = front.Fault{Code: front.ServerError}

func TestResponseNamesTheFirstUnsettledRecord(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		records := b.Records(fmt.Sprintf(good, 1), fmt.Sprintf(bad, 2), fmt.Sprintf(good, 3))
		event := Must(record.EncodeEvent(records))(t)
		respond := func() string { return string(Must(json.Marshal(Must(b.Worker.Handle(t.Context(), event))(t)))(t)) }

		b.Fail(Operation("SendMessageBatch"), serverError)
		Equal(t, "with the queue down", respond(), `{"batchItemFailures":[{"itemIdentifier":"`+records[1].Position.Sequence+`"}]}`)
		b.WantCounts("j", 1, 0)
		b.Calm()
		Equal(t, "with the queue back", respond(), `{"batchItemFailures":[]}`)
		b.WantCounts("j", 2, 1)
	})
}

func TestTransientErrorsAreRetried(t *testing.T) {
	for _, fault := range []front.Fault{
		serverError, {Code: front.ServerError, Applied: true}, {Hang: true}, {Hang: true, Applied: true},
		{Code: front.Throughput}, {Code: front.Throttling}, {Code: front.RequestLimit}, {Code: "TransactionConflictException"},
	} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			b.FailFirst(3, b.Writes, fault)
			summary := b.Deliver(Many(1, good)...)
			Equal(t, fmt.Sprintf("written and retries after %+v", fault), []int{summary.Outcomes[change.Written], summary.Retries}, []int{1, 3})
		})
	}
}

func TestUnprocessedItemCountsAsAThrottleAndARetry(t *testing.T) {
	Virtual(t, Options{Pipeline: "guard: false"}, func(t *testing.T, b *Bed) {
		b.FailFirst(1, Operation("BatchWriteItem"), front.Fault{Entry: func(index int) bool { return index == 0 }})
		summary := b.Deliver(Many(3, good)...)
		Equal(t, "written, throttles and retries", []int{summary.Outcomes[change.Written], summary.Throttles, summary.Retries}, []int{3, 1, 1})
	})
}

func TestDeploymentFaultKeepsRecordsOnTheStream(t *testing.T) {
	remedies := map[string]string{front.Denied: "grant this call", "ResourceNotFoundException": "exists", "ExpiredTokenException": "renew"}
	for code, remedy := range remedies {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			calls := b.Fail(b.Writes, front.Fault{Code: code})
			summary := b.Process(b.Records(Many(1000, good)...))
			Equal(t, "handed back", summary.HandedBack, 1000)
			if calls.Load() > 500 {
				t.Errorf("%d calls after %s", calls.Load(), code)
			}
			b.WantLetters()
			Contains(t, b.Log.String(), "the deployment is at fault", code, remedy)
			var metrics strings.Builder
			Check(t, summary.WriteMetrics(&metrics, "f"))
			Contains(t, metrics.String(), `"DeploymentFaults":1`, `"BatchesHandedBack":1`)
		})
	}
}

func TestRunningOutOfTimeIsNotExhaustion(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith("slow"), front.Fault{Hang: true})
		started := time.Now()
		summary := b.ProcessWithin(8*time.Second, b.Records(fmt.Sprintf(bad, 1), `{"pk":"slow","sk":"s"}`, fmt.Sprintf(good, 3)))
		Equal(t, "handed back", summary.HandedBack, 2)
		if took := time.Since(started); took > 6*time.Second {
			t.Errorf("writes went on for %s of 8s", took)
		}
		b.WantLetters("invalid")
		b.WantCounts("j", 0, 1)
	})
}

func TestRedeliveryWithOtherBoundariesCountsOnce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		records := b.Records(append(Many(3, bad), Many(7, good)...)...)
		b.FailFirst(1, b.Commits, front.Fault{Code: front.ServerError, Applied: true})
		for _, batch := range [][]record.Record{records[:4], records[:2], records[1:7], records} {
			b.Restart()
			Equal(t, "handed back", b.Process(batch).HandedBack, 0)
		}
		b.WantCounts("j", 7, 3)
		Equal(t, "failures logged", strings.Count(b.Log.String(), `"msg":"dead letter"`), 3)
	})
}

func TestRecreatedStreamIsNotTakenForARedelivery(t *testing.T) {
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"jobId":"j","n":1,"pk":"a","sk":"s"}`)
		time.Sleep(11 * time.Minute)
		fresh := b.Records(`{"jobId":"j","n":2,"pk":"a","sk":"s"}`)
		fresh[0].Position.Sequence = "1"
		b.Process(fresh)
		b.WantItems(string(fresh[0].Data))
		b.WantCounts("j", 2, 0)
	})
}

func TestRecordThatOutlastsAnInvocationFinishesOverSeveral(t *testing.T) {
	for _, document := range []string{good, bad} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			const documents = 1500
			b.Set(front.Conditions{Latency: 200 * time.Millisecond})
			huge := b.Records(Gzip(strings.Join(Many(documents, document), "\n")))
			invocations := 1
			for ; b.ProcessWithin(2500*time.Millisecond, huge).HandedBack > 0; invocations++ {
				if invocations > 10 {
					t.Fatal("no progress")
				}
			}
			counts := b.Counts("j")
			Equal(t, "counted, and over several invocations", []any{int(counts.Succeeded + counts.Failed), invocations > 1}, []any{documents, true})
		})
	}
}

func TestRepeatedPutNeitherCountsNorOverwrites(t *testing.T) {
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		first := Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: 1}, `{"n":1,"pk":"a","sk":"s"}`)
		b.Deliver(first, first, Aggregate(record.Label{Job: "j", Lane: "l", Ordinal: 2}, `{"n":2,"pk":"a","sk":"s"}`))
		b.Restart()
		b.Deliver(first)
		b.WantItems(`{"n":2,"pk":"a","sk":"s"}`)
		b.WantCounts("j", 2, 0)
	})
}

func TestManyJobsShareTransactions(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		commits := b.FailFirst(0, b.Commits, front.Fault{})
		b.Deliver(Many(1000, `{"jobId":"%[1]d","pk":"%[1]d","sk":"s"}`)...)
		Equal(t, "transactions", commits.Load(), 11)
		b.WantCounts("999", 1, 0)
	})
}

func TestFloodIsSummarisedAndPayloadsStayOutOfTheLog(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver(Many(500, `{"pk":"%d","card":"secret"}`)...)
		log := b.Log.String()
		Equal(t, "lines", strings.Count(log, "\n"), 21)
		Equal(t, "payloads", strings.Count(log, "secret"), 0)
		Contains(t, log, `"msg":"more dead letters","count":480`)
	})
}

func TestMetricsAreOneEmbeddedMetricLine(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.FailFirst(1, b.Writes, front.Fault{Code: front.Throttling})
		var out strings.Builder
		Check(t, b.Deliver(fmt.Sprintf(good, 1), fmt.Sprintf(good, 1), "{").WriteMetrics(&out, "f"))
		var line struct {
			AWS struct {
				Timestamp         int64
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
		}
		Check(t, json.Unmarshal([]byte(out.String()), &line))
		directive := line.AWS.CloudWatchMetrics[0]
		Equal(t, "metadata", fmt.Sprint(line.AWS.Timestamp, directive.Namespace, directive.Dimensions),
			fmt.Sprint(time.Now().UnixMilli(), "Sluice", [][]string{{"FunctionName"}}))
		for _, metric := range directive.Metrics {
			Contains(t, out.String(), `"`+metric.Name+`":`)
		}
		Contains(t, out.String(), `"Written":1`, `"Superseded":1`, `"Missed":0`, `"Invalid":1`,
			`"Retries":1`, `"Throttles":1`, `"FunctionName":"f"`)
	})
}
