package consumer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// Each reading is put, and added to a total that all keys share.
const counted = `routes: [{writes: [{pick: [pk, sk]}, {write: update, set: {pk: all, sk: s, last: "{sk}"}, add: {n: 1}}]}]`

func TestQuietKeysAddToATotalWhileAHotKeysAddsAreParked(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		parkSome(b)
		Equal(t, "outcomes", b.Deliver(`{"jobId":"j","pk":"quiet","sk":"newest"}`).Outcomes, map[change.Outcome]int{change.Written: 1})
		drainLastFirst(b)
		Equal(t, "the total", itemAt(b, "all", "s"), `{"last":"newest","n":301,"pk":"all","sk":"s"}`)
		b.WantCounts("j", 301, 0)
		Equal(t, "the log warns", strings.Contains(b.Log.String(), "WARN"), false)
	})
}

func TestBacklogsParcelsShareOnePayerWhateverTheirClocks(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		for range 3 {
			parkSome(b)
		}
		time.Sleep(10 * time.Minute) // The key's pace is forgotten, so the drains take no time, and the clock gives their debts one number.
		b.DrainParcels(b.TakeParcels()...)
		Equal(t, "the total", itemAt(b, "all", "s"), `{"last":"0299","n":900,"pk":"all","sk":"s"}`)
		key := item.Item{"pk": item.String("all"), "sk": item.String("s")}
		stored := Must(b.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &b.Table, Key: key}))(t).Item
		Equal(t, "payers: the shard and the backlog", strings.Count(fmt.Sprint(stored), "_sluiceSum"), 2)
	})
}

func TestParkedDocumentWhosePutFailsMakesNoAdds(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		parkSome(b)
		b.Fail(func(call front.Call) bool { return call.Operation == "PutItem" && b.WritesWith(`"0299"`)(call) },
			front.Fault{Code: front.Validation})
		drainLastFirst(b)
		Equal(t, "the total", itemAt(b, "all", "s"), `{"last":"0298","n":299,"pk":"all","sk":"s"}`)
		b.WantCounts("j", 299, 1)
		b.Calm()
		Must(b.Redrive(redrive.Redrive{}))(t)
		Equal(t, "after the redrive", itemAt(b, "all", "s"), `{"last":"0299","n":300,"pk":"all","sk":"s"}`)
	})
}

// refuseWithoutLetters leaves a parcel whose sum was refused, and whose drain could not send the dead letters.
func refuseWithoutLetters(b *Bed) (parked int, parcels []types.Message) {
	parked, parcels = parkSome(b), b.TakeParcels()
	b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
		switch {
		case b.WritesWith(`"all"`)(call):
			return front.Fault{Code: front.Validation}
		case call.Operation == "SendMessageBatch":
			return front.Fault{Code: front.Denied}
		}
		return front.Fault{}
	}})
	Equal(b.T, "done with", emulator.InvokeWithParcel(b.T.Context(), b.Worker.HandleParcels, parcels[0], time.Minute), false)
	b.Calm()
	return parked, parcels
}

func TestParcelThatIsLostBeforeItsRefusalsAreReportedCountsThemAsFailed(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		parked, _ := refuseWithoutLetters(b)
		Must(b.Ledgers().WriteOffParcel(t.Context(), Must(b.Ledgers().OpenParcels(t.Context()))(t)[0].Name))(t)
		b.WantCounts("j", 300-parked, parked)
	})
}

func TestParcelsRefusedSumBecomesDeadLettersThoughItsDrainIsCutShort(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		parked, parcels := refuseWithoutLetters(b)
		b.DrainParcels(parcels...)
		b.WantCounts("j", 300-parked, parked)
		Equal(t, "open parcels", len(Must(b.Ledgers().OpenParcels(t.Context()))(t)), 0)
		Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{}))(t).Redriven, parked)
		Contains(t, itemAt(b, "all", "s"), `"n":300`)
	})
}

func TestParcelThatIsLostWithAnOpenDebtCountsAllItsDocumentsAsFailed(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		parked := parkSome(b)
		b.Fail(b.WritesWith(`"all"`), front.Fault{Code: front.Denied})
		emulator.InvokeWithParcel(t.Context(), b.Worker.HandleParcels, b.TakeParcels()[0], time.Minute)
		Equal(t, "open debts", len(Must(b.Ledgers().OpenDebts(t.Context()))(t)), 1)
		Must(b.Ledgers().WriteOffParcel(t.Context(), Must(b.Ledgers().OpenParcels(t.Context()))(t)[0].Name))(t)
		b.WantCounts("j", 300-parked, parked)
		Equal(t, "open debts", len(Must(b.Ledgers().OpenDebts(t.Context()))(t)), 0)
	})
}

func TestParcelWaitsForTheDebtOfTheCommitThatOpenedIt(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: counted}, func(t *testing.T, b *Bed) {
		records := b.Records(Many(300, reading)...)
		b.Set(front.Conditions{Table: b.Table, PartitionUnits: 20, Script: func(_ context.Context, call front.Call) front.Fault {
			if b.WritesWith(`"all"`)(call) {
				return front.Fault{Code: front.Denied}
			}
			return front.Fault{}
		}})
		b.Process(records)
		b.Calm()
		parcels := b.TakeParcels()
		Refused(t, b.Worker.Drain(t.Context(), *parcels[0].Body).Cause, "its shard's counter updates")
		Check(t, b.Process(records).Cause)
		b.DrainParcels(parcels...)
		Equal(t, "the total", itemAt(b, "all", "s"), `{"last":"0299","n":300,"pk":"all","sk":"s"}`)
	})
}

func TestParkedSetYieldsToALaterOneThoughOtherAttributesAreSetToo(t *testing.T) {
	const twoSets = `routes:
- {when: {op: note}, writes: [{write: update, set: {pk: all, sk: s, note: "{sk}"}, add: {n: 1}}]}
- {writes: [{pick: [pk, sk]}, {write: update, set: {pk: all, sk: s, last: "{sk}"}, add: {n: 1}}]}
`
	const newest, note = `{"jobId":"j","pk":"quiet","sk":"newest"}`, `{"jobId":"j","op":"note","sk":"x"}`
	for name, deliver := range map[string]func(*Bed){
		"the other is in the same sum": func(b *Bed) { parkSome(b, newest, note) },
		"the later one is another shard's": func(b *Bed) {
			b.Deliver(note)
			parkSome(b)
			time.Sleep(time.Second)
			Check(b.T, b.Process(onShard(b.Records(newest), 1)).Cause)
		},
	} {
		Virtual(t, Options{Parking: true, Pipeline: twoSets}, func(t *testing.T, b *Bed) {
			deliver(b)
			drainLastFirst(b)
			Equal(t, name, itemAt(b, "all", "s"), `{"last":"newest","n":302,"note":"x","pk":"all","sk":"s"}`)
		})
	}
}

func TestAbandonedBatchDoesNotRepeatAnAddThatGoCodeHadParked(t *testing.T) {
	code := &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		var doc struct{ PK, SK, Op string }
		err := json.Unmarshal(d.Data, &doc)
		w := change.Write{Fields: item.Item{"pk": item.String(doc.PK), "sk": item.String(doc.SK)}}
		if doc.Op == "add" {
			w.Op, w.Add = change.Update, item.Item{"n": item.Number("1")}
		}
		return []change.Write{w}, err
	}}
	Virtual(t, Options{Parking: true, Code: code}, func(t *testing.T, b *Bed) {
		parkSome(b)
		records := b.Records(`{"jobId":"k","pk":"hot","sk":"0299","op":"add"}`, `{"jobId":"k","pk":"x","sk":"s"}`)
		Equal(t, "outcomes", b.Process(records[:1]).Outcomes, parkedOne)
		b.Deliver(`{"pk":"y","sk":"s"}`)
		drainLastFirst(b)
		redriveAbandoned(b, records)
		Equal(t, "the item", itemAt(b, "hot", "0299"), `{"n":1,"pk":"hot","sk":"0299"}`)
		b.WantCounts("k", 2, 0)
	})
}

func TestColdWorkerParksTheUpdatesOfAKeyThatADebtHasShownToBeHot(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: byOp}, func(t *testing.T, b *Bed) {
		limitTo(b, 20)
		adds := Many(300, `{"jobId":"j","pk":"hot","sk":"%04d","op":"add"}`)
		b.Deliver(adds...)
		b.Restart()
		started := time.Now()
		parked := b.Deliver(adds...).Outcomes[change.Parked]
		Equal(t, "most are parked, and soon", []bool{parked > 250, time.Since(started) < 3*time.Second}, []bool{true, true})
	})
}

// Only the first shard ever sets last. The second sets note, after the first's records arrived and before their parcel is open.
func TestParkedSetIsMadeThoughAnotherShardHasSetAnotherAttribute(t *testing.T) {
	const routes = `routes:
- {when: {op: note}, writes: [{write: update, set: {pk: all, sk: s, note: "{sk}"}, add: {n: 1}}]}
- {when: {op: both}, writes: [{pick: [pk, sk]}, {write: update, set: {pk: all, sk: s, last: "{sk}", note: "{sk}"}, add: {n: 1}}]}
- {writes: [{pick: [pk, sk]}, {write: update, set: {pk: all, sk: s, last: "{sk}"}, add: {n: 1}}]}`
	for _, document := range []string{reading, `{"jobId":"j","op":"both","pk":"hot","sk":"%04d"}`} {
		Virtual(t, Options{Parking: true, Pipeline: routes}, func(t *testing.T, b *Bed) {
			b.Deliver(`{"jobId":"j","pk":"quiet","sk":"old"}`)
			second, once := Must(b.Consumer(b.Log.Logger()))(t), sync.Once{}
			b.Set(front.Conditions{Script: func(_ context.Context, call front.Call) front.Fault {
				if call.Service == "sqs" {
					once.Do(func() {
						time.Sleep(5 * time.Millisecond)
						second.Process(t.Context(), onShard(b.Records(`{"jobId":"j","op":"note","sk":"x"}`), 1))
					})
				}
				if b.WritesWith(`"hot"`)(call) {
					return front.Fault{Code: front.Throughput, Reason: front.HotKeyRange}
				}
				return front.Fault{}
			}})
			b.Deliver(Many(300, document)...)
			b.Calm()
			drainLastFirst(b)
			Equal(t, "the item", itemAt(b, "all", "s"), `{"last":"0299","n":302,"note":"x","pk":"all","sk":"s"}`)
			// The item no longer shows that "old" is the older value.
			Contains(t, b.Log.String(), "may have set already")
		})
	}
}
