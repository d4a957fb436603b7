package explain_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/explain"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

const shop = `skip_when: {test: true}
dedupe: {by: "{op}{v | default 0}{carrier | default 0}{pk}"}
unmatched: skip
routes:
  - {when: {op: put}, writes: [{set: {sk: s}, pick: [pk, v], version: v}]}
  - {when: {op: ship}, writes: [{write: merge, if: exists, set: {sk: s}, pick: [pk, carrier]}]}
  - {when: {op: pay}, writes: [{write: merge, if: {v: 1}, set: {sk: s}, pick: [pk]}]}
  - {when: {op: delete}, writes: [{write: delete, set: {sk: s}}]}
`

func ask(b *Bed, key item.Key, since time.Time) *explain.Result {
	b.T.Helper()
	question := explain.Explain{Deployment: b.Deployment, Stream: b.OpenStream(), Key: key, Period: record.Period{Since: since}}
	result := Must(question.Run(b.T.Context()))(b.T)
	b.T.Cleanup(result.Close)
	return result
}

func TestEachDocumentOfAnItemHasItsOutcome(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		story := [][2]string{
			{`{"pk":"a","op":"ship"}`, "merge skipped: if: exists found no item"},
			{`{"pk":"a","op":"put","v":2,"id":1}`, "put written"},
			{`{"pk":"a","op":"put","v":2,"id":1}`, "put skipped: it is a duplicate"},
			{`{"pk":"a","op":"put","v":1}`, "put superseded: the item has a higher version"},
			{`{"pk":"a","op":"put","v":3,"test":true}`, " skipped: line 1 of the pipeline: skip_when"},
			{`{"pk":"a","op":"other"}`, " skipped: no route matches it"},
			{`{"pk":"a","op":"put","v":"x"}`, " failed: invalid: field v"},
			{`{"pk":"a","op":"pay"}`, "merge skipped: the item did not pass the write's if"},
			{`{"pk":"a","op":"ship","carrier":"c"}`, "merge written"},
		}
		since := b.Flow(`{"pk":"other","op":"put","v":1}`)[0].Position.Arrival
		var last record.Record
		for _, step := range story {
			last = b.Flow(step[0])[0]
		}
		b.Put("key", `{"pk":"a","op":"delete"}`)
		story = append(story, [2]string{`{"pk":"a","op":"delete"}`, "delete pending: the worker has not finished"})

		for _, key := range []item.Key{{Partition: "a", Sort: "s"}, {Partition: "a"}} {
			r := ask(b, key, since)
			Equal(t, "the item", string(r.Items[0].Stored), `{"carrier":"c","pk":"a","sk":"s","v":2}`)
			want := explain.Write{Operation: "merge", Record: history.SourceOf(last.Position), Document: string(last.Data)}
			Equal(t, "its last write", *r.Items[0].LastWrite, want)
			Equal(t, "open failures", len(r.Failures), 1)
			var got [][2]string
			for i, e := range Collect(t, r.Events.All()) {
				text := e.Operation + " " + e.Outcome + ": " + e.Why
				if i < len(story) && strings.HasPrefix(text, story[i][1]) {
					text = story[i][1]
				}
				got = append(got, [2]string{e.Document, text})
			}
			Equal(t, "its documents", got, story)
		}
	})
}

func TestADeletedItemShowsItsDeleteEvenAfterTheRecordHasExpired(t *testing.T) {
	Virtual(t, Options{Pipeline: shop}, func(t *testing.T, b *Bed) {
		deleted := b.Flow(`{"pk":"a","op":"put","v":1}`, `{"pk":"a","op":"delete"}`)[1]
		want := explain.Write{Operation: "delete", Record: history.SourceOf(deleted.Position), Document: string(deleted.Data)}
		Equal(t, "the last write", *ask(b, item.Key{Partition: "a", Sort: "s"}, time.Time{}).Items[0].LastWrite, want)
		time.Sleep(25 * time.Hour)
		want.Document = ""
		Equal(t, "a day later", *ask(b, item.Key{Partition: "a", Sort: "s"}, time.Time{}).Items[0].LastWrite, want)
	})
}

func TestParkedWritesAreShown(t *testing.T) {
	Virtual(t, Options{Pipeline: "park_after: 100ms", Parking: true}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
		records := b.Flow(append([]string{`{"pk":"hot","sk":"s"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
		r := ask(b, item.Key{Partition: "hot", Sort: "slow3"}, records[0].Position.Arrival)
		Equal(t, "parcels", r.Parked, []explain.Parcel{{Shard: "shardId-000000000000", Documents: 9, Oldest: records[1].Position.Arrival}})
		Equal(t, "its document", Collect(t, r.Events.All())[0].Outcome, "parked")
		Equal(t, "parcels of an item that was written", ask(b, item.Key{Partition: "hot", Sort: "s"}, time.Time{}).Parked, nil)
	})
}
