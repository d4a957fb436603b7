package consumer_test

import (
	"testing"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func skips(b *Bed) jobstatus.Skips { return Must(b.Status().Status(b.T.Context(), "j"))(b.T).Skipped }

func TestJobCountsEachKindOfSkip(t *testing.T) {
	const pipeline = `dedupe: {by: '{id | default ""}'}
unmatched: skip
skip_when: {op: test}
routes:
- {when: {op: none}, writes: []}
- {when: {op: put}, writes: [{write: put}]}
- {when: {op: note}, writes: [{write: merge, if: exists}]}
- {when: {op: both}, writes: [{write: merge, if: exists}, {write: update, set: {pk: total, sk: s}, add: {sum: 1}}]}`
	op := func(name, rest string) string { return `{"jobId":"j","sk":"s","op":"` + name + `",` + rest + `}` }
	Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
		b.Deliver(
			op("renamed", `"pk":"a"`), op("test", `"pk":"a"`), op("none", `"pk":"a"`),
			op("note", `"pk":"absent"`), op("both", `"pk":"absent"`), op("note", `"pk":"gone"`),
			op("put", `"pk":"a","id":1`), op("note", `"pk":"a"`), op("both", `"pk":"a"`),
		)
		b.Deliver(Many(4, op("put", `"pk":"a","id":1,"try":%d`))...)
		b.WantCounts("j", 13, 0)
		Equal(t, "skips", skips(b), jobstatus.Skips{Unmatched: 1, ByRule: 2, Missed: 3, Duplicates: 4})
	})
}

func TestMissBehindADeadLetterIsRedrivenWithItOrCounted(t *testing.T) {
	const order, shipment = `{"jobId":"j","pk":"a","sk":"s"}`, `{"jobId":"j","pk":"a","sk":"s","carrier":"x"}`
	for otherwise, want := range map[string]string{"fail": `{"carrier":"x","jobId":"j","pk":"a","sk":"s"}`, "skip": order} {
		routes := "routes: [{when: {carrier: x}, writes: [{write: merge, if: exists, else: " + otherwise + "}]}, {writes: [{}]}]"
		Virtual(t, Options{Pipeline: NoHold + routes}, func(t *testing.T, b *Bed) {
			b.Fail(b.Writes, front.Fault{Code: front.ServerError})
			b.Deliver(order)
			b.Calm()
			b.Deliver(shipment)
			Equal(t, "remains", Must(b.Redrive(redrive.Redrive{}))(t).Remains(), false)
			b.WantItems(want)
			b.WantCounts("j", 2, 0)
			Equal(t, "the shipment is counted as missed", skips(b).Missed == 1, otherwise == "skip")
		})
	}
}
