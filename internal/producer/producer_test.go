package producer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/producer"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func updates(count, keys int) []string {
	documents := make([]string, count)
	for n := range documents {
		documents[n] = fmt.Sprintf(`{"n":%d,"pad":%q,"pk":"%d","sk":"s"}`, n, strings.Repeat("x", 1000), n%keys)
	}
	return documents
}

func send(b *Bed, plain bool, documents []string) (producer.Result, error) {
	return b.Send(producer.Sender{Job: "j", Plain: plain}, documents...)
}

func TestEachKeyKeepsItsOrderUnderFailedEntries(t *testing.T) {
	for _, plain := range []bool{false, true} {
		Virtual(t, Options{Shards: 3}, func(t *testing.T, b *Bed) {
			var entries atomic.Uint64
			fails := func(int) bool { return rand.New(rand.NewPCG(1, entries.Add(1))).IntN(5) == 0 }
			b.Set(front.Conditions{ShardLimits: true, Script: func(context.Context, front.Call) front.Fault { return front.Fault{Entry: fails} }})
			documents := updates(2000, 40)
			result := Must(send(b, plain, documents))(t)
			Equal(t, "the total, and whether it retried", []any{*result.Total, result.Retries > 0}, []any{int64(2000), true})

			var mu sync.Mutex
			got, want := map[string][]int{}, map[string][]int{}
			b.Drain(func() (emulator.Handler, error) {
				return func(_ context.Context, event []byte) (response events.KinesisEventResponse, _ error) {
					mu.Lock()
					defer mu.Unlock()
					for _, r := range Must(record.ParseEvent(event))(t) {
						for _, d := range record.Split(r, nil).Documents {
							var n int
							_, after, _ := strings.Cut(string(d.Data), `"n":`)
							Must(fmt.Sscanf(after, "%d", &n))(t)
							got[d.PartitionKey] = append(got[d.PartitionKey], n)
						}
					}
					return response, nil
				}, nil
			})
			for n := range documents {
				key := fmt.Sprint(n%40, " / s")
				want[key] = append(want[key], n)
			}
			Equal(t, "each key's records", got, want)
		})
	}
}

func TestRecordsOfOneItemShareAPartitionKeyWhateverElseTheyWriteOrGetWrong(t *testing.T) {
	const pipeline = `types: {count: number}
routes:
- when: {type: placed}
  writes:
  - {write: update, set: {pk: "DAY#{at | date}", sk: TOTAL}, add: {revenue: "{total}"}}
  - {set: {pk: "ORDER#{id}", sk: ORDER, day: "{at | date}"}, version: at}
- {when: {type: cancelled}, writes: [{write: delete, set: {pk: "ORDER#{id}", sk: ORDER}}]}
- {when: {type: counted}, writes: [{write: update, set: {pk: all, sk: TOTAL}, add: {n: 1}}]}
- {when: {type: ignored}, writes: []}`
	const order, placed = "ORDER#7 / ORDER", `{"type":"placed","id":7,"at":"2026-03-02T09:00:00Z","total":1,"count":1}`
	for document, want := range map[string]string{
		placed: order, `{"type":"cancelled","id":7}`: order, `{"type":"counted"}`: "all / TOTAL",
		strings.Replace(placed, `"total":1`, `"total":"oops"`, 1): order,
		strings.Replace(placed, `"count":1`, `"count":"oops"`, 1): order,
		strings.Replace(placed, "2026", "oops", 1):                order,
		strings.Replace(placed, `"id"`, `"no"`, 1):                producer.SharedKey,
		`{"type":"ignored"}`:                                      producer.SharedKey,
		`{"type":"unknown"}`:                                      producer.SharedKey,
	} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			Must(send(b, true, []string{document}))(t)
			var keys []string
			b.Drain(func() (emulator.Handler, error) {
				return func(_ context.Context, event []byte) (response events.KinesisEventResponse, _ error) {
					keys = append(keys, Must(record.ParseEvent(event))(t)[0].PartitionKey)
					return response, nil
				}, nil
			})
			Equal(t, "the partition key of "+document, keys, []string{want})
		})
	}
}

func TestStaysUnderTheShardsLimits(t *testing.T) {
	for _, plain := range []bool{false, true} {
		Virtual(t, Options{}, func(t *testing.T, b *Bed) {
			b.Set(front.Conditions{ShardLimits: true})
			Equal(t, "retries", Must(send(b, plain, updates(3000, 3000)))(t).Retries, 0)
		})
	}
}

func TestPutRepeatedAfterALostReplyCountsOnce(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.FailFirst(3, Operation("PutRecords"), front.Fault{Code: front.ServerError, Applied: true})
		documents := updates(400, 1)
		Must(send(b, false, documents))(t)
		b.Drain(b.NewHandler)
		b.WantCounts("j", 400, 0)
		b.WantItems(documents[399])
	})
}

func TestEveryLineCountsTowardsTheJobAndTheJobIsNotStored(t *testing.T) {
	for _, plain := range []bool{false, true} {
		Virtual(t, Options{Shards: 2}, func(t *testing.T, b *Bed) {
			lines := []record.Line{{Number: 6, Data: []byte(`{"x":"…`), Refusal: "it is over the limit"}}
			for line, err := range Lines(`{"jobId":"other","pk":"a","sk":"s"}`, `{"cut`, ``, `{}`, `{"pk":"b","sk":"s"}{"pk":"c","sk":"s"}`) {
				Check(t, err)
				lines = slices.Insert(lines, len(lines)-1, line)
			}
			result := Must(b.SendLines(producer.Sender{Job: "j", Plain: plain}, record.LinesOf(lines)))(t)
			Equal(t, "total and malformed", []int64{*result.Total, result.Malformed}, []int64{6, 2})
			b.Drain(b.NewHandler)
			b.WantCounts("j", 3, 3)
			b.WantItems(`{"jobId":"other","pk":"a","sk":"s"}`, `{"pk":"b","sk":"s"}`, `{"pk":"c","sk":"s"}`)
			Equal(t, "the cut line's number", b.WantLetters("bad JSON", "field pk is missing", "over the limit")[0].Source.Line, 2)
		})
	}
}

func TestFailedSendDeclaresNoTotal(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Fail(Operation("PutRecords"), front.Fault{Code: front.Denied})
		_, err := send(b, false, updates(10, 10))
		Refused(t, err, front.Denied)
		Equal(t, "the total", Must(b.Status().Status(t.Context(), "j"))(t).Total, nil)
	})
}

// fieldsOf gives the encoded values of one field of a protobuf message.
func fieldsOf(message []byte, wanted protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if value := message[1:length]; number == wanted {
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		message = message[length:]
	}
	return values
}

// The KCL drops an aggregate unless each inner record's hash key is in the shard that holds the aggregate's.
func TestInnerRecordsHaveTheAggregatesHashKey(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var put struct {
			Records []struct {
				Data            []byte
				ExplicitHashKey string
			}
		}
		b.Fail(func(call front.Call) bool {
			return call.Operation == "PutRecords" && json.Unmarshal(call.Body, &put) != nil
		}, front.Fault{Code: front.Denied})
		Must(send(b, false, updates(3, 3)))(t)
		const magic, checksum = 4, 16
		entry := put.Records[0]
		message := entry.Data[magic : len(entry.Data)-checksum]
		Equal(t, "the table of hash keys", fieldsOf(message, 2), [][]byte{[]byte(entry.ExplicitHashKey)})
		var indexes [][]byte
		for _, inner := range fieldsOf(message, 3) {
			indexes = append(indexes, fieldsOf(inner, 2)...)
		}
		Equal(t, "each record's index into it", indexes, [][]byte{{0}, {0}, {0}})
	})
}
