package writer_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
	"github.com/sluice/sluice/internal/writer"
)

const deletes = "delete_when: {op: delete}\n"

func TestUnguardedDeleteThatIsLeftUnprocessedIsMadeAlone(t *testing.T) {
	Virtual(t, Options{Pipeline: deletes + "guard: false"}, func(t *testing.T, b *Bed) {
		b.Deliver(Many(3, `{"pk":"%d","sk":"s"}`)...)
		calls := b.FailFirst(1, b.Writes, front.Fault{Entry: func(index int) bool { return index == 1 }})
		b.Deliver(Many(3, `{"op":"delete","pk":"%d","sk":"s"}`)...)
		b.WantItems()
		Equal(t, "calls", calls.Load(), 2)
	})
}

func TestDeleteRemovesAnOlderItemThoughALaterTombstoneIsThere(t *testing.T) {
	Virtual(t, Options{Pipeline: deletes}, func(t *testing.T, b *Bed) {
		slowShard := b.Records(doc(`"a":1`), doc(`"op":"delete"`))
		for i := range slowShard {
			slowShard[i].Position.Shard = "slow"
		}
		time.Sleep(time.Second)
		b.Deliver(doc(`"op":"delete"`))
		Check(t, b.Process(slowShard[:1]).Cause)
		Check(t, b.Process(slowShard[1:]).Cause)
		b.WantItems()
		b.WantCounts(record.Unassigned, 3, 0)
	})
}

func TestDeleteNeedsNoTransactionOnATableThatRefusesThem(t *testing.T) {
	Virtual(t, Options{Pipeline: deletes}, func(t *testing.T, b *Bed) {
		records := b.Records(doc(`"a":1`), doc(`"op":"delete"`))
		schema, traits := Must(b.Schema(t.Context()))(t), b.Pipeline.Traits()
		schema.RefusesTransactions = true
		w := writer.New(writer.Config{Client: b.DynamoDB, StatusTable: b.StatusTable, Traits: traits}, b.Table)
		send := func(r record.Record, op change.Op) change.Outcome {
			write := change.Write{Op: op, Fields: item.Item{"pk": item.String("a"), "sk": item.String("b")}}
			checked := Must(traits.Check(r.Position, []change.Write{write}, transform.Only(transform.Table{Name: b.Table, Schema: schema})))(t)
			results, _ := w.Write(t.Context(), schema, checked.Changes, change.Origin{})
			return results[0].Outcome
		}
		b.Fail(b.WritesInTransaction, front.Fault{Code: front.Validation})
		Equal(t, "outcomes", []change.Outcome{send(records[0], change.Put), send(records[1], change.Delete)},
			[]change.Outcome{change.Written, change.Written})
		b.WantItems()
		b.Fail(Operation("DeleteItem"), front.Fault{Code: front.Validation})
		before := b.Usage(b.StatusTable).Writes
		Equal(t, "a delete that is refused", send(records[1], change.Delete), change.Rejected)
		Equal(t, "its tombstones", b.Usage(b.StatusTable).Writes, before)
	})
}

func TestGoCodeLooksForTombstonesOnlyOnceSomeWorkerHasDeleted(t *testing.T) {
	Virtual(t, Options{Code: versionedCode}, func(t *testing.T, b *Bed) {
		transactions := b.Fail(b.WritesInTransaction, front.Fault{})
		b.Deliver(doc(`"at":1`))
		Equal(t, "transactions before any delete", transactions.Load(), 0)
		warm := b.Worker
		b.Restart()
		b.Deliver(doc(`"at":5,"op":"delete"`))
		b.Worker = warm
		b.Deliver(doc(`"at":4`))
		b.WantItems()
	})
}

func TestFlagOfATablesDeletesIsStoredOnceAndReadOnce(t *testing.T) {
	for pipeline, document := range map[string]string{deletes: doc(`"op":"delete"`), "version: at": doc(`"at":1`)} {
		Virtual(t, Options{Pipeline: pipeline}, func(t *testing.T, b *Bed) {
			calls := b.Fail(mentions("deletes#"), front.Fault{})
			b.Deliver(document)
			b.Deliver(document)
			Equal(t, "calls about the flag", calls.Load(), 1)
		})
	}
}

func TestDeleteThatALaterDeleteHasPassedIsSupersededInOneCall(t *testing.T) {
	Virtual(t, Options{Pipeline: "{version: v, delete_when: {op: delete}}"}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"op":"delete","v":2`))
		calls := b.Fail(b.Writes, front.Fault{})
		Equal(t, "outcomes", b.Deliver(doc(`"op":"delete","v":1`)).Outcomes, map[change.Outcome]int{change.Superseded: 1})
		Equal(t, "calls", calls.Load(), 1)
	})
}
