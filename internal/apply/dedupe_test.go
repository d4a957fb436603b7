package apply_test

import (
	"bytes"
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/pipeline"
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

// refusing is a service that fails the calls for one path, with a status.
func refusing(path string, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			w.Header().Set("Retry-After", "10")
			w.WriteHeader(status)
		}
	}
}

const dedupesAfterCalls = `{dedupe: {by: id}, service: {url: "http://127.0.0.1/{pk}"}}`

func TestCopyDoesNotClaimWhileTheOriginalsCallIsUnfinished(t *testing.T) {
	for _, before := range [][]string{nil, {`{"id":"other","pk":"other","sk":"s"}`}} {
		Virtual(t, Options{Pipeline: dedupesAfterCalls, Service: refusing("/slow", http.StatusTooManyRequests)}, func(t *testing.T, b *Bed) {
			applier := b.Worker.Appliers.Take()
			tasks := b.Tasks(applier, b.Records(append(before, `{"id":"e","pk":"slow","sk":"s"}`, `{"id":"e","pk":"copy","sk":"s"}`)...))
			claims := b.Fail(func(call front.Call) bool { return bytes.Contains(call.Body, []byte("claim#")) }, front.Fault{})
			invocation, stop := context.WithTimeout(t.Context(), 5*time.Second)
			defer stop()
			applier.Apply(invocation, tasks, apply.Round{})
			Equal(t, "claims", int(claims.Load()), len(before))
		})
	}
}

func TestDocumentWhoseCallFailsGivesWayOnlyToACorrection(t *testing.T) {
	const original, correction = `{"id":"e","pk":"wrong","sk":"s"}`, `{"id":"e","pk":"right","sk":"s"}`
	Virtual(t, Options{Pipeline: dedupesAfterCalls, Service: refusing("/wrong", http.StatusConflict)}, func(_ *testing.T, b *Bed) {
		for _, document := range []string{original, original, correction} {
			b.Deliver(document)
		}
		b.WantLetters("rejected")
		b.WantItems(correction)
	})
}

func TestDocumentWithNoWritesClaimsNoID(t *testing.T) {
	code := &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		if bytes.Contains(d.Data, []byte("skip")) {
			return nil, nil
		}
		return []change.Write{write(change.Put, "s")}, nil
	}}
	Virtual(t, Options{Pipeline: "dedupe: {by: id}", Code: code}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"id":"e","op":"skip"}`, `{"id":"e"}`)
		b.WantItems(`{"pk":"a","sk":"s"}`)
	})
}

func TestDocumentThatIsOlderThanAnyClaimSaysThatItMayBeARepeat(t *testing.T) {
	const twoPuts = `{dedupe: {by: id}, routes: [{writes: [{set: {pk: a, sk: s}}, {set: {pk: b, sk: s}}]}]}`
	for age, doubted := range map[time.Duration][]string{jobstatus.Lifetime: nil, jobstatus.Lifetime + time.Second: {"a"}} {
		Virtual(t, Options{Pipeline: twoPuts}, func(t *testing.T, b *Bed) {
			var keys []string
			b.Worker.Doubting = func(doubt change.Doubt) {
				keys = append(keys, doubt.Key.Partition)
				Contains(t, doubt.Why, "dedupe may have forgotten")
			}
			records := b.Records(`{"id":"e"}`)
			time.Sleep(age)
			Check(t, b.Process(records).Cause)
			Equal(t, "the items in doubt", keys, doubted)
		})
	}
}
