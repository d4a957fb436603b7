package sluicetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/sluicetest"
)

func countViews(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var view struct{ Page string }
	err := doc.Decode(&view)
	return []sluice.Write{sluice.Update(sluice.Key{"page": view.Page}).Add("views", 1).Table("totals")}, err
}

func Example() {
	worker := sluicetest.Worker{Transform: countViews, Tables: map[string]string{"totals": "page"}, FaultSeed: 7}
	result, err := worker.Run(context.Background(), `{"page":"/"}`, `{"page":"/cart"}`, `{"page":"/"}`, `{"page":404}`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Tables["totals"])
	fmt.Println(result.Succeeded, "succeeded, and record", result.DeadLetters[0].Line, "failed")
	// Output:
	// [{"page":"/","views":2} {"page":"/cart","views":1}]
	// 3 succeeded, and record 4 failed
}

func TestFaultsChangeNothingButHowOftenTheTransformIsCalled(t *testing.T) {
	var (
		calls atomic.Int64
		calm  string
	)
	records := append(Many(30, `{"page":"%d"}`), "bad")
	records = append(records, records...)
	transform := func(ctx context.Context, doc sluice.Document) ([]sluice.Write, error) {
		calls.Add(1)
		writes, err := countViews(ctx, doc)
		return append(writes, sluice.Put(sluice.Key{"pk": "last"}).Set("data", string(doc.Data))), err
	}
	const seeds = 20
	for seed := range uint64(seeds) {
		worker := sluicetest.Worker{Transform: transform, Key: "pk", Tables: map[string]string{"totals": "page"}, FaultSeed: seed}
		result := Must(worker.Run(t.Context(), records...))(t)
		got := fmt.Sprint(result.Succeeded, len(result.DeadLetters), result.Items, result.Tables)
		if seed == 0 {
			calm = got
			Contains(t, calm, `60 2 [{"data":"{\"page\":\"29\"}","pk":"last"}]`, `{"page":"7","views":2}`)
			Equal(t, "calls without faults", calls.Load(), 60)
		}
		Equal(t, fmt.Sprint("seed ", seed), got, calm)
	}
	Equal(t, "some documents came again", calls.Load() > 60*seeds, true)
}

func TestDependencyThatStaysDownEndsInADeadLetter(t *testing.T) {
	t.Parallel() // The wait for an outage is in real time, as the user's own code is.
	down := func(context.Context, sluice.Document) ([]sluice.Write, error) {
		return nil, sluice.Retryable(errors.New("503"))
	}
	Equal(t, "the reason", Must(sluicetest.Worker{Transform: down}.Run(t.Context(), "{}"))(t).DeadLetters[0].Reason, "exhausted")
}

func TestResultSaysWhyDocumentsWereSkipped(t *testing.T) {
	transform := func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		if string(doc.Data) == "{}" {
			return nil, nil
		}
		return []sluice.Write{sluice.Merge(sluice.Key{"pk": "a", "n": 1}).IfExists()}, nil
	}
	result := Must(sluicetest.Worker{Transform: transform, Key: "pk"}.Run(t.Context(), "{}", "{}", `{"a":1}`))(t)
	Equal(t, "the skips", result.Skipped, sluice.Skips{Missed: 1, ByRule: 2})
}

func TestTableThatIsNotDescribedIsAnError(t *testing.T) {
	_, err := sluicetest.Worker{Transform: countViews}.Run(t.Context(), `{"page":"/"}`)
	Refused(t, err, "table totals", "ResourceNotFoundException")
}
