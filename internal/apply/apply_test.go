package apply_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func write(op change.Op, sk string, names ...string) change.Write {
	w := change.Write{Op: op, Fields: item.Item{"pk": item.String("a"), "sk": item.String(sk)}}
	for _, name := range names {
		w.Fields[name] = item.Number("1")
	}
	return w
}

// withCode runs a test whose documents are numbered from zero, and have the writes that code gives each number.
func withCode(t *testing.T, count int, code func(n int) ([]change.Write, error), test func(*Bed, *apply.Applier, []apply.Task)) {
	t.Helper()
	writes := func(_ context.Context, d record.Document) ([]change.Write, error) {
		return code(Must(strconv.Atoi(string(d.Data[len(`{"n":`) : len(d.Data)-1])))(t))
	}
	Virtual(t, Options{Code: &pipeline.Code{Writes: writes, Concurrency: 4}}, func(_ *testing.T, b *Bed) {
		applier := b.Worker.Appliers.Take()
		test(b, applier, b.Tasks(applier, b.Records(Many(count, `{"n":%d}`)...)))
	})
}

func outcomes(tasks []apply.Task) (all []change.Outcome) {
	for _, task := range tasks {
		all = append(all, task.Outcome)
	}
	return all
}

func TestOrderIsKeptWhicheverCallReturnsFirst(t *testing.T) {
	var inFlight, most atomic.Int64
	withCode(t, 20, func(n int) ([]change.Write, error) {
		if now := inFlight.Add(1); now > 4 || now == 4 && most.Load() == 0 {
			most.Store(now)
		}
		defer inFlight.Add(-1)
		time.Sleep(time.Duration(20-n) * time.Millisecond)
		w := write(change.Merge, "s")
		w.Fields["n"] = item.Number(strconv.Itoa(n))
		return []change.Write{w}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		applier.Apply(b.T.Context(), tasks, apply.Round{})
		b.WantItems(`{"n":19,"pk":"a","sk":"s"}`)
		Equal(b.T, "calls at once", most.Load(), 4)
		Equal(b.T, "the first task", tasks[0].Outcome, change.Written)
	})
}

func TestNoMergePassesAFailedCallThatIsNotStored(t *testing.T) {
	withCode(t, 3, func(n int) ([]change.Write, error) {
		return []change.Write{write([]change.Op{change.Put, change.Put, change.Merge}[n], strconv.Itoa(n))}, map[int]error{0: errors.New("no")}[n]
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		applier.Apply(b.T.Context(), tasks, apply.Round{})
		Equal(b.T, "the first round", outcomes(tasks), []change.Outcome{change.Invalid, change.Written, change.Pending})
		tasks = tasks[2:]
		applier.Apply(b.T.Context(), tasks, apply.Round{})
		Equal(b.T, "the second", outcomes(tasks), []change.Outcome{change.Written})
	})
}

func TestAllWritesAreCheckedBeforeAnyIsSent(t *testing.T) {
	versioned := write(change.Merge, "s")
	versioned.Version = "p1"
	for cause, last := range map[string][]change.Write{
		"field sk is the table's key and is empty": {write(change.Put, "")}, "a merge cannot have a version": {versioned},
		"101 writes, over the limit of 100": slices.Repeat([]change.Write{write(change.Put, "s")}, 100),
		"the item holds counters":           {write(change.Update, "s"), write(change.Delete, "s")},
	} {
		withCode(t, 1, func(int) ([]change.Write, error) {
			return append([]change.Write{write(change.Put, "first")}, last...), nil
		}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
			applier.Apply(b.T.Context(), tasks, apply.Round{})
			Refused(b.T, tasks[0].Err, cause)
			b.WantItems()
		})
	}
}

func TestWritesOfOneDocumentToOneItemApplyInOrder(t *testing.T) {
	for want, writes := range map[string][]change.Write{
		`"a":1,"b":1,`: {write(change.Put, "s", "a"), write(change.Merge, "s", "b")},
		`"c":1,`:       {write(change.Merge, "s", "a"), write(change.Delete, "s"), write(change.Merge, "s", "c")},
	} {
		withCode(t, 1, func(int) ([]change.Write, error) { return writes, nil }, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
			applier.Apply(b.T.Context(), tasks, apply.Round{})
			b.WantItems(fmt.Sprintf(`{%s"pk":"a","sk":"s"}`, want))
		})
	}
}

func TestDocumentFailsWithItsFirstFailedWriteAndKnowsTheOthers(t *testing.T) {
	withCode(t, 1, func(int) ([]change.Write, error) {
		return []change.Write{write(change.Put, "1"), write(change.Put, "poison"), write(change.Put, "3")}, nil
	}, func(b *Bed, applier *apply.Applier, tasks []apply.Task) {
		b.Fail(b.WritesWith("poison"), front.Fault{Code: front.Validation})
		applier.Apply(b.T.Context(), tasks, apply.Round{})
		Equal(b.T, "outcome, key and writes applied",
			[]any{tasks[0].Outcome, tasks[0].Key.Sort, len(tasks[0].Applied())}, []any{change.Rejected, "poison", 2})
	})
}
