package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestUnmatchedIsAMetricOnlyOnceADocumentMatchesNoRoute(t *testing.T) {
	const routes = "{routes: [{when: {sk: s}, writes: [{}]}, {when: {sk: skip}, writes: []}], unmatched: skip}"
	Virtual(t, Options{Pipeline: routes}, func(t *testing.T, b *Bed) {
		_, isSent := metricsOf(t, b.Deliver(`{"pk":"a","sk":"s"}`, `{"pk":"a","sk":"skip"}`))["Unmatched"]
		Equal(t, "it is sent with nothing to count", isSent, false)
		metrics := metricsOf(t, b.Deliver(`{"pk":"a","sk":"s"}`, `{"sk":"skip"}`, `{}`, `{}`))
		Equal(t, "unmatched and skipped", []float64{metrics["Unmatched"], metrics["Skipped"]}, []float64{2, 3})
	})
}

func TestAParcelCountsAsFailedOnlyIfItIsItsTurnAndNothingIsWritten(t *testing.T) {
	Virtual(t, Options{Parking: true, Pipeline: "{write: merge, park_after: 100ms}"}, func(t *testing.T, b *Bed) {
		b.Fail(b.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
		b.Deliver(append([]string{`{"pk":"hot","sk":"s"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
		first := *b.TakeParcels()[0].Body
		b.Deliver(`{"pk":"hot","sk":"slow0","n":1}`)
		second := *b.TakeParcels()[0].Body
		fails := func(parcel string) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			defer time.Sleep(2 * time.Minute) // The parcel stays reserved for the length of an invocation.
			return metricsOf(t, b.Worker.Drain(ctx, parcel))["ParcelsFailed"] == 1
		}
		Equal(t, "one that waits for its turn", fails(second), false)
		Equal(t, "one that cannot be read", fails("{"), true)
		b.Fail(b.Writes, front.Fault{Code: front.Denied})
		Equal(t, "one that may not be written", fails(first), true)
		b.Calm()
		Equal(t, "one that is written", fails(first), false)
	})
}
