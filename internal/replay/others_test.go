package replay_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/replay"
	. "github.com/sluice/sluice/internal/testbed"
)

// This file has a replay meet dedupe, failures, parking, the service, the worker and other replays.

func TestDuplicatesStaySkipped(t *testing.T) {
	const dedupe = "dedupe: {by: id}\nroutes: [{writes: [%s]}]"
	wrong, label := fmt.Sprintf(dedupe, addsA), record.Label{Job: "j", Lane: "lane", Ordinal: 1}
	Virtual(t, Options{Pipeline: wrong}, func(_ *testing.T, b *Bed) {
		b.Flow(`{"id":1,"a":1,"b":10}`, `{"id":1,"a":1,"b":10}`, `{"id":1,"a":2,"b":20}`)
		b.Flow(Aggregate(label, `{"id":2,"a":1,"b":10}`), Aggregate(label, `{"id":2,"a":1,"b":10}`))
		b.Deploy(fmt.Sprintf(dedupe, addsB))
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.WantItems(total(20))
	})
}

func TestDeadLettersAreLeftToTheRedrive(t *testing.T) {
	const shape = NoHold + "routes: [{writes: [{set: {sk: s}, pick: [pk]}, %s]}]"
	wrong, right := fmt.Sprintf(shape, addsA), fmt.Sprintf(shape, addsB)
	for _, redrivenBy := range []string{wrong, right} {
		for _, replaysFirst := range []bool{false, true} {
			Virtual(t, Options{Pipeline: wrong}, func(t *testing.T, b *Bed) {
				b.Fail(b.WritesWith(`"bad"`), front.Fault{Code: front.Validation})
				b.Flow(`{"pk":"bad","a":1,"b":10}`, `{"pk":"good","a":1,"b":10}`)
				b.Calm()
				if replaysFirst {
					b.Deploy(right)
					Equal(t, "documents", undo(b, wrong, replay.Replay{}).Documents, replay.Documents{Chosen: 1, Differing: 1, Failed: 1})
					b.WantItems(`{"pk":"good","sk":"s"}`, total(10))
				}
				b.Deploy(redrivenBy)
				Must(b.Redrive(redrive.Redrive{Force: true}))(t)
				time.Sleep(time.Second)
				b.Deploy(right)
				for range 2 {
					wantLeft(b, undo(b, wrong, replay.Replay{}), true)
					b.WantItems(`{"pk":"bad","sk":"s"}`, `{"pk":"good","sk":"s"}`, total(20))
				}
			})
		}
	}
}

func TestABatchInTheBucketWaitsForItsRedrive(t *testing.T) {
	for _, redrivenBy := range []string{addsA, addsB} {
		Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
			batch := b.Put("key", amounts, amounts)
			b.Process(batch[:1]) // Lambda gives up on a batch that is partly settled.
			Check(t, emulator.Abandon(t.Context(), b.Deployment, batch))
			b.Flow(amounts)
			b.Deploy(addsB)
			first := undo(b, addsA, replay.Replay{})
			wantLeft(b, first, false)
			Equal(t, "documents", first.Documents, replay.Documents{Chosen: 1, Differing: 1, Unfinished: 2})
			b.Deploy(redrivenBy)
			Must(b.Redrive(redrive.Redrive{Force: true}))(t)
			b.Deploy(addsB)
			wantLeft(b, undo(b, addsA, replay.Replay{}), true)
			b.WantItems(total(30))
		})
	}
}

func TestParkedDocumentsWaitForTheirDrain(t *testing.T) {
	const wrong, right = "{park_after: 100ms}", "{park_after: 100ms, omit: [card]}"
	Virtual(t, Options{Pipeline: wrong, Parking: true}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
		b.Flow(append([]string{`{"pk":"hot","sk":"s","card":1}`}, Many(9, `{"pk":"hot","sk":"slow%d","card":1}`)...)...)
		b.Calm()
		b.Deploy(right)
		Equal(t, "unfinished", undo(b, wrong, replay.Replay{}).Documents.Unfinished, 9)
		b.DrainParcels(b.TakeParcels()...)
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.WantItems(append([]string{`{"pk":"hot","sk":"s"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
	})
}

func TestWritesOfAnInvocationThatWasKilledAreUndoneToo(t *testing.T) {
	Virtual(t, Options{Pipeline: byCustomer}, func(_ *testing.T, b *Bed) {
		batch := b.Put("key", `{"id":1,"customer":9}`)
		b.Fail(b.Commits, front.Fault{Code: front.Denied})
		b.Process(batch)
		b.Calm()
		time.Sleep(time.Second)
		b.Deploy(byID)
		b.Process(batch)
		wantLeft(b, undo(b, byCustomer, replay.Replay{}), true)
		b.WantItems(`{"customer":9,"id":1,"pk":"1","sk":"s"}`)
	})
}

func TestNoServiceIsCalled(t *testing.T) {
	const shape = `{service: {url: "http://127.0.0.1/x", into: reply}, set: {pk: "%s{id}", sk: s}, omit: [%s]}`
	keepsCard, wrongKey, right := fmt.Sprintf(shape, "", "x"), fmt.Sprintf(shape, "ORD", "card"), fmt.Sprintf(shape, "", "card")
	var calls atomic.Int64
	service := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, calls.Add(1)) })
	Virtual(t, Options{Pipeline: keepsCard, Service: service}, func(t *testing.T, b *Bed) {
		b.Flow(`{"id":"a","card":1}`)
		b.Deploy(wrongKey)
		b.Flow(`{"id":"b"}`)
		b.Deploy(right)
		result := undo(b, keepsCard, replay.Replay{})
		wantLeft(b, result, true)
		Contains(t, fmt.Sprint(result.Warnings), "calls no service", "reply")
		wantLeft(b, undo(b, wrongKey, replay.Replay{}), false, "b: part of it comes from the service's reply")
		Equal(t, "calls", calls.Load(), 2)
		Contains(t, fmt.Sprint(b.Items()), `{"id":"a","pk":"a","reply":1,"sk":"s"}`)
	})
}

func TestAnItemThatIsMergedIntoAllTheTimeIsMended(t *testing.T) {
	const shape = `routes:
  - {when: {op: merge}, writes: [{write: merge, set: {pk: hot, sk: s}, omit: [op]}]}
  - writes: [{set: {pk: hot, sk: s, v: "{%s}", w: "{%[1]s}"}, pick: [n]}]`
	wrong := fmt.Sprintf(shape, "a")
	Virtual(t, Options{Pipeline: wrong}, func(_ *testing.T, b *Bed) {
		b.Flow(amounts)
		b.Deploy(fmt.Sprintf(shape, "b"))
		// Every read of the item finds a merge that the replay has not seen. Just before it gives up waiting for a quiet moment,
		// one sets w to the very value that the old pipeline gave it.
		var reads, merges atomic.Int64
		b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
			if call.Operation == "GetItem" && call.Actions[0].Table == b.Table {
				field := map[bool]string{true: `"w":1,`}[reads.Add(1) == 4]
				b.Process(b.Put("key", fmt.Sprintf(`{"op":"merge",%s"n":%d}`, field, merges.Add(1))))
			}
			return front.Fault{}
		}})
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.Calm()
		b.WantItems(fmt.Sprintf(`{"n":%d,"pk":"hot","sk":"s","v":10,"w":1}`, merges.Load()))
	})
}

func TestMachinesThatSplitTheShardsLeaveNothing(t *testing.T) {
	const shape = `routes: [{writes: [{set: {pk: "{%s}", sk: s}, pick: [id]}, {write: update, set: {pk: %s, sk: s}, add: {n: 1}}]}]`
	wrong := fmt.Sprintf(shape, "shared", "all")
	Virtual(t, Options{Pipeline: wrong, Shards: 2}, func(t *testing.T, b *Bed) {
		var shards []string
		for _, key := range []string{"a", "b"} { // Their hashes are in different halves.
			records := b.Put(key, fmt.Sprintf(`{"id":%q,"shared":"x"}`, key))
			b.Process(records)
			shards = append(shards, records[0].Position.Shard)
			time.Sleep(time.Second)
		}
		Equal(t, "the shards", shards, []string{"shardId-000000000000", "shardId-000000000001"})
		b.Deploy(fmt.Sprintf(shape, "id", "total"))
		b.Set(front.Conditions{Latency: time.Millisecond})
		var machines sync.WaitGroup
		for _, shard := range shards {
			machines.Go(func() {
				if _, err := attempt(b, wrong, replay.Replay{Shards: []string{shard}}); err != nil {
					t.Error(err)
				}
			})
		}
		machines.Wait()
		b.WantItems(`{"id":"a","pk":"a","sk":"s"}`, `{"id":"b","pk":"b","sk":"s"}`, total(2))
	})
}

func TestAReplayKeepsToItsRateAndOutlastsThrottles(t *testing.T) {
	for name, c := range map[string]struct {
		rate  float64
		limit int
	}{"rate": {rate: 20}, "throttles": {limit: 20}} {
		t.Run(name, func(t *testing.T) {
			Virtual(t, Options{Pipeline: keepsCards}, func(t *testing.T, b *Bed) {
				b.Flow(Many(200, `{"pk":"%03d","card":1}`)...)
				b.Deploy(omitsCards)
				b.Set(front.Conditions{Table: b.Table, TableUnits: c.limit})
				began := time.Now()
				undo(b, keepsCards, replay.Replay{Rate: c.rate})
				if took := time.Since(began); took < 8*time.Second || took > time.Minute {
					t.Errorf("200 writes at 20 a second took %s", took)
				}
				b.WantItems(Many(200, `{"pk":"%03d","sk":"s"}`)...)
			})
		})
	}
}

func TestAPipelineThatSplitsRecordsOtherwiseIsUndone(t *testing.T) {
	const right = `{each: all, write: update, set: {pk: total, sk: s}, add: {n: "{b}"}}`
	wrong := fmt.Sprintf(totalOf, "a | required")
	Virtual(t, Options{Pipeline: wrong}, func(t *testing.T, b *Bed) {
		b.Flow(`{"a":1,"all":[{"b":10},{"b":10}]}`, `{"a":"bad","all":[{"b":100},{"b":100}]}`)
		b.Deploy(right)
		wantLeft(b, undo(b, wrong, replay.Replay{}), true)
		b.WantItems(total(20))
		Must(b.Redrive(redrive.Redrive{Force: true}))(t)
		undo(b, wrong, replay.Replay{})
		b.WantItems(total(220))
	})
}

func TestAChangedDedupeIDIsReported(t *testing.T) {
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		b.Flow(`{"id":1,"a":1,"b":10}`, `{"id":1,"a":1,"b":10}`)
		b.Deploy("dedupe: {by: id}\nroutes: [{writes: [" + addsB + "]}]")
		result := undo(b, addsA, replay.Replay{})
		wantLeft(b, result, false)
		Equal(t, "documents", result.Documents, replay.Documents{Chosen: 2, Differing: 2, DedupedOtherwise: 2})
		b.WantItems(total(20))
	})
}

func TestADeadLetterOfATransactionDoesNotKeepItsItemAway(t *testing.T) {
	const shape = `routes:
  - {when: {op: pay}, writes: [{write: merge, if: {status: placed}, else: fail, set: {pk: "%[1]s{id}", sk: s, status: paid}, pick: [id]}]}
  - writes: [{set: {pk: "%[1]s{id}", sk: s, status: placed}}]`
	wrong := fmt.Sprintf(shape, "ORD")
	Virtual(t, Options{Pipeline: wrong}, func(t *testing.T, b *Bed) {
		b.Flow(`{"id":1}`)
		b.Deploy(fmt.Sprintf(shape, ""))
		b.Flow(`{"id":1,"op":"pay"}`)
		undo(b, wrong, replay.Replay{})
		Must(b.Redrive(redrive.Redrive{Force: true}))(t)
		b.WantItems(`{"id":1,"pk":"1","sk":"s","status":"paid"}`)
	})
}

func TestARefusedDocumentWaitsForAMendedPipeline(t *testing.T) {
	strict, mended := fmt.Sprintf(totalOf, "b | required"), fmt.Sprintf(totalOf, "b | or c")
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		b.Flow(`{"a":1,"b":10}`, `{"a":1,"c":100}`, `{"a":1,"b":10}`)
		b.Deploy(strict)
		wantLeft(b, undo(b, addsA, replay.Replay{}), false, "total: today's pipeline refuses")
		b.Deploy(mended)
		result := undo(b, addsA, replay.Replay{})
		wantLeft(b, result, false)
		Equal(t, "documents", result.Documents, replay.Documents{Chosen: 1, Differing: 1, Replayed: 2})
		Contains(t, fmt.Sprint(result.Warnings), Pipeline(t, strict).Hash, "no shard has run today's pipeline")
		wantLeft(b, undo(b, strict, replay.Replay{}), true)
		b.WantItems(total(120))
	})
}

func TestAPipelineThatRefusesTooManyDocumentsChangesNothing(t *testing.T) {
	Virtual(t, Options{Pipeline: addsA}, func(t *testing.T, b *Bed) {
		b.Flow(Many(500, `{"a":1,"id":%d}`)...)
		b.Flow(`{"a":1}`, amounts)
		b.Deploy(fmt.Sprintf(totalOf, "b | required"))
		_, err := attempt(b, addsA, replay.Replay{})
		Refused(t, err, "refuses over 500", "Fix the pipeline")
		b.WantItems(total(502))
	})
}

func TestTwoWrongPipelinesAreUndoneOneAfterTheOther(t *testing.T) {
	for _, shape := range []string{
		`{write: update, set: {pk: %s, sk: s}, add: {n: 1}}`, `{write: update, set: {pk: total, sk: s}, add: {%s: 1}}`,
	} {
		first, second := fmt.Sprintf(shape, "x"), fmt.Sprintf(shape, "y")
		Virtual(t, Options{Pipeline: first}, func(t *testing.T, b *Bed) {
			b.Flow(amounts)
			b.Deploy(second)
			b.Flow(amounts)
			b.Deploy(addsA)
			Contains(t, fmt.Sprint(undo(b, first, replay.Replay{}).Warnings), Pipeline(t, second).Hash)
			wantLeft(b, undo(b, second, replay.Replay{}), true)
			b.WantItems(total(2))
		})
	}
}
