package verify_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/verify"
)

const shop = NoHold + `park_after: 100ms
routes:
  - {when: {op: merge}, writes: [{write: merge, set: {sk: s}, omit: [op]}]}
  - {when: {op: ship}, writes: [{write: merge, if: exists, set: {sk: s}, omit: [op]}]}
  - {when: {op: pay}, writes: [{write: merge, if: {v: {below: "{v}"}}, set: {sk: s}, pick: [pk, v], append: {log: "{v}"}}]}
  - {when: {op: delete}, writes: [{write: delete, set: {sk: s}}]}
  - {when: {op: count}, writes: [{write: update, set: {pk: "{pk}", sk: s}, add: {n: 1}}]}
  - writes: [{set: {sk: "{sk | default s}"}}]
`

func run(b *Bed, v verify.Verify) *verify.Result {
	b.T.Helper()
	v.Deployment, v.Stream = b.Deployment, b.OpenStream()
	result := Must(v.Run(b.T.Context()))(b.T)
	b.T.Cleanup(result.Close)
	return result
}

// want takes a line for each finding, and the start of a line for each reason why items were not checked.
func want(b *Bed, r *verify.Result, right int, lines ...string) {
	b.T.Helper()
	var got []string
	for _, f := range Collect(b.T, r.Findings.All()) {
		line := fmt.Sprint(f.Key[0], " ", f.Problem)
		for _, d := range f.Attributes {
			line += fmt.Sprintf(" %s:%s>%s", d.Attribute, d.Stored, d.Expected)
		}
		got = append(got, line)
	}
	for _, reason := range r.Reasons {
		line := fmt.Sprint(reason.Items, " unchecked: ", reason.Why)
		if len(got) < len(lines) && strings.HasPrefix(line, lines[len(got)]) {
			line = lines[len(got)]
		}
		got = append(got, line)
	}
	Equal(b.T, "what is not right", got, lines)
	Equal(b.T, "right", r.Right, right)
}

func TestEachWrongItemIsNamedWithItsRecord(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		records := b.Flow(`{"pk":"differs","v":1,"w":1}`, `{"pk":"differs","op":"merge","w":2}`, `{"pk":"gone"}`, `{"pk":"gone","op":"delete"}`,
			`{"pk":"missing","v":1}`, `{"pk":"total","op":"count"}`, `{"pk":"right"}`, "{")
		want(b, run(b, verify.Verify{}), 5)

		b.Store(`{"pk":"differs","sk":"s","v":9,"w":2,"card":"4111"}`)
		b.Store(`{"pk":"gone","sk":"s"}`)
		b.Store(`{"pk":"total","sk":"s","n":2}`)
		b.Remove("missing", "s")
		writes := b.Usage(b.Table).Writes + b.Usage(b.StatusTable).Writes
		r := run(b, verify.Verify{})
		want(b, r, 1, `differs differs card:"4111"> v:9>1`, "gone shouldBeGone", "missing missing v:>1", "total differs n:2>1")
		first := Collect(t, r.Findings.All())[0]
		Equal(t, "the records", []history.Source{first.Attributes[1].Record, first.Record},
			[]history.Source{history.SourceOf(records[0].Position), history.SourceOf(records[1].Position)})
		Equal(t, "documents, and those refused", []int{r.Documents, r.Refused}, []int{8, 1})
		Equal(t, "its own writes", b.Usage(b.Table).Writes+b.Usage(b.StatusTable).Writes, writes)
		Equal(t, "differing, with attributes ignored", run(b, verify.Verify{Ignore: []string{"card", "v"}}).Differ, 1)
	})
}

func TestWhatBeganBeforeTheRangeIsNotChecked(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		b.Flow(`{"pk":"total","op":"count"}`, `{"pk":"merged","v":1}`, `{"pk":"paid","v":1}`)
		time.Sleep(time.Hour)
		since := b.Flow(`{"pk":"total","op":"count"}`, `{"pk":"merged","op":"merge","w":1}`, `{"pk":"paid","op":"pay","v":2}`,
			`{"pk":"absent","op":"ship"}`, `{"pk":"put","v":1}`, `{"pk":"put","op":"pay","v":2}`,
			`{"pk":"put","op":"pay","v":1}`)[0].Position.Arrival
		want(b, run(b, verify.Verify{Period: record.Period{Since: since}}), 1,
			"1 unchecked: a transaction", "1 unchecked: it has attributes", "1 unchecked: its counters", "1 unchecked: its writes have if: exists")
		want(b, run(b, verify.Verify{}), 4, "1 unchecked: its writes have if: exists")

		b.Store(`{"pk":"put","sk":"s","v":1,"log":[2]}`)
		Equal(t, "differing after a transaction", run(b, verify.Verify{Period: record.Period{Since: since}}).Differ, 1)
		Contains(t, fmt.Sprint(run(b, verify.Verify{Period: record.Period{Since: since.Add(-2 * time.Hour)}}).Warnings), "created only at")
		time.Sleep(24 * time.Hour)
		Contains(t, fmt.Sprint(run(b, verify.Verify{Period: record.Period{Since: since}}).Warnings), "are gone", "nothing was compared")
	})
}

func TestATotalInATableThatIsOlderThanItsStreamRaisesNoAlarm(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		b.Store(`{"pk":"earlier","sk":"s","n":500}`)
		time.Sleep(2 * time.Hour)
		streams := kinesis.NewFromConfig(b.AWS)
		Must(streams.DeleteStream(t.Context(), &kinesis.DeleteStreamInput{StreamName: &b.Stream}))(t)
		Must(streams.CreateStream(t.Context(), &kinesis.CreateStreamInput{StreamName: &b.Stream, ShardCount: new(int32(1))}))(t)
		b.Flow(`{"pk":"earlier","op":"count"}`, `{"pk":"new","op":"count"}`)
		want(b, run(b, verify.Verify{}), 1, "1 unchecked: its counters may include records from before")
	})
}

func TestWritesAfterTheRangeAreNoAlarm(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"pk":"a","v":1}`, `{"pk":"b"}`, `{"pk":"total","op":"count"}`)
		until := time.Now()
		time.Sleep(time.Hour)
		b.Flow(Many(50, `{"pk":"other%d"}`)...)
		b.Flow(`{"pk":"a","op":"merge","v":2}`, `{"pk":"b","op":"delete"}`, `{"pk":"total","op":"count"}`)
		want(b, run(b, verify.Verify{Period: record.Period{Until: until}}), 3)
	})
}

func TestATableThatIsBeingWrittenRaisesNoAlarm(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"pk":"a","v":0}`, `{"pk":"total","op":"count"}`, `{"pk":"wrong","op":"count"}`)
		b.Store(`{"pk":"wrong","sk":"s","n":1000}`)
		var version atomic.Int64
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			if call.Operation == "BatchGetItem" {
				b.Process(b.Put("key", fmt.Sprintf(`{"pk":"a","v":%d}`, version.Add(1)), `{"pk":"total","op":"count"}`, `{"pk":"wrong","op":"count"}`))
			}
			return front.Fault{}
		}})
		want(b, run(b, verify.Verify{}), 0, "wrong differs n:1002>2", "2 unchecked: it is being written")
	})
}

func TestUnfinishedDocumentsRaiseNoAlarm(t *testing.T) {
	Virtual(t, Options{Pipeline: shop, Parking: true}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith(`"bad"`), front.Fault{Code: front.Validation})
		b.Flow(`{"pk":"failed","v":"bad"}`)
		b.Fail(b.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
		b.Flow(append([]string{`{"pk":"hot"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
		b.Calm()
		Check(t, emulator.Abandon(t.Context(), b.Deployment, b.Put("key", `{"pk":"abandoned"}`)))
		b.Flow(`{"pk":"right"}`)
		b.Put("key", `{"pk":"unread"}`)
		time.Sleep(time.Second)
		r := run(b, verify.Verify{})
		want(b, r, 2, "9 unchecked: a document for it is parked",
			"1 unchecked: a document for it is a dead letter", "1 unchecked: a document for it is in a batch")
		Equal(t, "documents that the worker has not come to", r.Unsettled, 1)
	})
}

func TestVersionsAndExpiryRaiseNoAlarm(t *testing.T) {
	Virtual(t, Options{Pipeline: "{version: v, delete_when: {op: delete}}"}, func(_ *testing.T, b *Bed) {
		b.ExpireBy("expires")
		b.Flow(`{"pk":"put","sk":"s","v":9}`, `{"pk":"deleted","sk":"s","v":9,"op":"delete"}`)
		time.Sleep(time.Hour)
		since := b.Flow(`{"pk":"put","sk":"s","v":1}`, `{"pk":"deleted","sk":"s","v":1}`,
			`{"pk":"expired","sk":"s","v":1,"expires":1}`)[0].Position.Arrival
		b.Remove("expired", "s")
		want(b, run(b, verify.Verify{Period: record.Period{Since: since}}), 0,
			"2 unchecked: it has a higher version", "1 unchecked: it may have expired")
	})
}

func TestAnotherHandlersTableIsComparedBeforeSluiceIsDeployed(t *testing.T) {
	Virtual(t, Options{Pipeline: "dedupe: {by: id}"}, func(_ *testing.T, b *Bed) {
		b.StatusTable, b.Bucket = "", ""
		b.Put("key", `{"id":1,"pk":"slow","sk":"s"}`, `{"id":1,"pk":"repeat","sk":"s"}`, `{"id":2,"pk":"wrong","sk":"s"}`)
		b.Store(`{"id":"2","pk":"wrong","sk":"s"}`)
		slowly := time.AfterFunc(10*time.Second, func() { b.Store(`{"id":1,"pk":"slow","sk":"s"}`) })
		defer slowly.Stop()
		want(b, run(b, verify.Verify{Lag: 30 * time.Second}), 1, `wrong differs id:"2">2`)
	})
}

func TestASampleIsChosenByKey(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		for range 2 {
			b.Flow(Many(400, `{"pk":"%d","op":"count"}`)...)
		}
		// The table's name is random, and is in the hash. These bounds are seven standard deviations away.
		r := run(b, verify.Verify{Sample: 0.25})
		if r.Right < 40 || r.Right > 160 {
			t.Errorf("a quarter of 400 items is %d", r.Right)
		}
		want(b, run(b, verify.Verify{Sample: 0.25}), r.Right)
	})
}

// redriveAs redrives the first dead letter with other bytes.
func redriveAs(b *Bed, data string) {
	b.T.Helper()
	letter := b.Letters()[0]
	letter.Data = []byte(data)
	result := Must(b.Redrive(redrive.Redrive{Force: true, Mended: Lines(string(Must(letter.Editable())(b.T)))}))(b.T)
	Equal(b.T, "redriven", result.Redriven, 1)
}

func TestAnEditedDeadLetterHidesOnlyTheItemsThatItWrites(t *testing.T) {
	const totals = `routes:
  - writes: [{set: {pk: "{id}", sk: s}, pick: [km]}, {write: update, set: {pk: "{day}", sk: s}, add: {km: "{km}"}}]`
	Virtual(t, Options{Pipeline: totals}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"id":"a","day":"monday","km":1}`, `{"id":"b","day":"friday","km":1}`, `{"id":"c","day":"monday","km":1}`, `{"bad":"line"}`)
		redriveAs(b, `{"id":"a","day":"monday","km":5}`)
		want(b, run(b, verify.Verify{}), 3, "2 unchecked: a redrive has applied edited documents")

		b.Store(`{"pk":"b","sk":"s","km":30}`)
		b.Store(`{"pk":"friday","sk":"s","km":30}`)
		b.Remove("c", "s")
		want(b, run(b, verify.Verify{}), 0, "b differs km:30>1", "c missing km:>1", "friday differs km:30>1",
			"2 unchecked: a redrive has applied edited documents")
	})
}

func TestAnEditedWriteThatLeavesNoStampRaisesNoAlarm(t *testing.T) {
	const unguarded = "{guard: false, delete_when: {op: delete}, set: {sk: s}}"
	for name, test := range map[string]struct {
		pipeline, edited string
		later            []string
	}{
		"a merge beneath a later one": {shop, `{"pk":"a","op":"merge","w":2}`, []string{`{"pk":"a","op":"merge","x":1}`}},
		"a counter in a put's item":   {shop, `{"pk":"a","op":"count"}`, nil},
		"a put with no guard":         {unguarded, `{"pk":"a","v":2}`, nil},
		"a delete with no guard":      {unguarded, `{"pk":"a","op":"delete"}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: test.pipeline}, func(_ *testing.T, b *Bed) {
				b.Flow(append([]string{`{"pk":"a","v":1}`, `{"pk":"right"}`, "{"}, test.later...)...)
				redriveAs(b, test.edited)
				want(b, run(b, verify.Verify{}), 1, "1 unchecked: a redrive has applied edited documents")
			})
		})
	}
}

func TestAnEditIsSeenWhateverBecameOfItsOriginal(t *testing.T) {
	const edited = "1 unchecked: a redrive has applied edited documents"
	t.Run("a later document has taken its dedupe id", func(t *testing.T) {
		Virtual(t, Options{Pipeline: "{dedupe: {by: id}, set: {sk: s}}"}, func(_ *testing.T, b *Bed) {
			b.Fail(b.WritesWith(`"bad"`), front.Fault{Code: front.Validation})
			b.Flow(`{"id":1,"pk":"a"}`, `{"id":2,"pk":"b","v":"bad"}`)
			b.Flow(`{"id":2,"pk":"right"}`)
			redriveAs(b, `{"id":3,"pk":"a"}`)
			want(b, run(b, verify.Verify{}), 1, edited)
		})
	})
	t.Run("it is after the range, and has another key", func(t *testing.T) {
		Virtual(t, Options{Pipeline: shop}, func(_ *testing.T, b *Bed) {
			b.Fail(b.WritesWith(`"bad"`), front.Fault{Code: front.Validation})
			b.Flow(`{"pk":"a","v":1}`)
			until := time.Now()
			time.Sleep(time.Hour)
			b.Flow(`{"pk":"b","v":"bad"}`)
			redriveAs(b, `{"pk":"a","v":2}`)
			want(b, run(b, verify.Verify{Period: record.Period{Until: until}}), 0, edited)
		})
	})
	t.Run("its key is not in the sample", func(t *testing.T) {
		Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
			b.Flow(Many(100, `{"pk":"%d"}`)...)
			// The sample depends on the table's random name. Of 100 letters, about 25 are edited from a key outside it to one in it.
			b.Fail(b.WritesWith(`"bad"`), front.Fault{Code: front.Validation})
			b.Flow(Many(100, `{"pk":"other%d","v":"bad"}`)...)
			var lines []string
			for i, letter := range b.Letters() {
				letter.Data = fmt.Appendf(nil, `{"pk":"%d","v":2}`, i)
				lines = append(lines, string(Must(letter.Editable())(t)))
			}
			Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{Mended: Lines(lines...)}))(t).Redriven, 100)
			Equal(t, "differing", run(b, verify.Verify{Sample: 0.5}).Differ, 0)
		})
	})
}

func TestAnEditThatWritesNothingHidesNothing(t *testing.T) {
	const counts = `{routes: [{when: {op: count}, writes: [{write: update, set: {pk: "{pk}", sk: s}, add: {n: 1}}]}], unmatched: skip}`
	Virtual(t, Options{Pipeline: counts}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"pk":"total","op":"count"}`, "{")
		redriveAs(b, `{"op":"none"}`)
		b.Store(`{"pk":"total","sk":"s","n":30}`)
		want(b, run(b, verify.Verify{}), 0, "total differs n:30>1")
	})
}

func TestAnEditedTransactionMayHaveWrittenToAnyItem(t *testing.T) {
	put := change.Write{Op: change.Put, Fields: item.Item{"pk": item.String("a"), "sk": item.String("s")}}
	// Go code shows that a document is a transaction only in the round that commits it.
	code := &pipeline.Code{Version: "1", Writes: func(context.Context, record.Document) ([]change.Write, error) {
		return []change.Write{{Op: change.Transact, Function: func(tx change.Tx) error {
			tx.Write(put)
			return nil
		}}}, nil
	}}
	for _, options := range []Options{{Pipeline: shop}, {Code: code}} {
		Virtual(t, options, func(t *testing.T, b *Bed) {
			b.Flow("{")
			letter := b.Letters()[0]
			redriveAs(b, `{"pk":"a","op":"pay","v":2}`)
			failure := Must(b.Status().Failure(t.Context(), letter.Job, letter.ID))(t)
			Equal(t, "edited, with unknown items", failure.Edited && failure.EditedItems == nil, true)
		})
	}
}
