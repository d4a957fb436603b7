package apply_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestCopyDoesNotClaimBeforeAnEarlierOneThatWaitsForItsOriginal(t *testing.T) {
	Virtual(t, Options{Pipeline: `dedupe: {by: id, for: 1h}`}, func(t *testing.T, b *Bed) {
		// The third is too late to repeat the first, but it does repeat the correction.
		var records []record.Record
		for _, key := range []string{"poison", "correction", "third"} {
			records = append(records, b.Records(`{"id":"e","pk":"`+key+`","sk":"s"}`)...)
			time.Sleep(40 * time.Minute)
		}
		b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
		Check(t, b.Process(records).Cause)
		b.WantItems(`{"id":"e","pk":"correction","sk":"s"}`)
	})
}

func TestRepeatsInOneBatchCostOneClaim(t *testing.T) {
	const original, changed = `{"id":"e","pk":"a","sk":"s"}`, `{"id":"e","pk":"b","sk":"s"}`
	Virtual(t, Options{Pipeline: `dedupe: {by: id}`}, func(t *testing.T, b *Bed) {
		claims := b.Fail(func(call front.Call) bool { return bytes.Contains(call.Body, []byte("claim#")) }, front.Fault{})
		b.Deliver(original, original, original)
		Equal(t, "claims for an original and its repeats", claims.Swap(0), 1)
		b.Deliver(changed, changed, changed)
		Equal(t, "claims for three more copies", claims.Load(), 1)
		b.WantItems(original)
	})
}
