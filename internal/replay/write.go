package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/lazy"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/pace"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/transact"
	"github.com/sluice/sluice/internal/writer"
	"github.com/sluice/sluice/internal/writer/guard"
)

// write is a repair as it is sent. Its parts are made together or not at all.
type write struct {
	*repair
	item transact.Rewrite
	// tombstone is nil if none is checked or changed.
	tombstone *transact.Rewrite
}

// setsValues reports whether the repair does more than add, which alone is right whatever has been written meanwhile.
func (r *repair) setsValues() bool {
	return len(r.differences) > len(r.add) || (r.next == nil) != (r.stored == nil) || r.hasWrongVersion()
}

// write makes the repair's conditions. With amidMerges it demands only that the attributes it changes are as they were read, and
// that nothing has replaced the item.
func (r *repair) write(amidMerges bool) write {
	if r.next != nil && (r.setsValues() || len(r.add) > 0) {
		r.next = maps.Clone(r.next)
		r.stamp()
	}
	w := write{repair: r, item: transact.Rewrite{Table: r.Target.Table, Key: r.Key, Before: r.stored, After: r.next, Add: r.add}}
	changed := transact.Changed(r.stored, r.next)
	switch {
	case !r.setsValues():
		w.item.Compared = changed
	case amidMerges:
		w.item.Compared = slices.Concat(guard.PutMarkers(), changed)
	default:
		w.item.Compared = slices.Concat(writer.ChangeMarkers(), changed)
	}
	if next := r.nextTombstone(); r.hasTombstones && (r.stored == nil && r.next != nil || !maps.EqualFunc(next, r.tombstone, item.Equal)) {
		key := writer.TombstoneKey(r.Target)
		w.tombstone = &transact.Rewrite{Key: key, Before: r.tombstone, After: next, Compared: guard.ChangeMarkers()}
	}
	return w
}

func (w write) changesItem() bool { return w.setsValues() || len(w.add) > 0 }

func (w write) isEmpty() bool { return !w.changesItem() && w.tombstone == nil }

// refusedError says that DynamoDB will not take one item's repair.
type refusedError struct{ error }

// itemWriter sends repairs. It is safe for concurrent use.
type itemWriter struct {
	client *dynamodb.Client
	store  ledger.Store
	// deletes says that today's pipeline may make any.
	deletes bool

	// rate is the most write units a second for each table, or zero. It is set before the first write.
	rate  float64
	paces lazy.Map[string, *paces]
	// flagged has, by table, whether the status table says that it has tombstones. newFlags has the tables for which that was stored.
	flagged, newFlags lazy.Map[string, bool]
}

type paces struct {
	learnt pace.Limit
	// given is nil without a rate.
	given *pace.Pace
}

func newItemWriter(d *deployment.Deployment) *itemWriter {
	store := ledger.Store{Jobs: jobstatus.New(d.DynamoDB, d.StatusTable, history.Patient), Target: d.Table}
	return &itemWriter{client: d.DynamoDB, store: store, deletes: d.Pipeline.Traits().Deletes && d.Pipeline.Guard}
}

func (iw *itemWriter) mayHaveTombstones(ctx context.Context, table string) (bool, error) {
	if iw.deletes {
		return true, nil
	}
	return iw.flagged.Get(table, func() (bool, error) {
		flag, err := iw.store.Jobs.Get(ctx, writer.DeletesFlagKey(table))
		return len(flag) > 0, err
	})
}

func (iw *itemWriter) noteTombstones(ctx context.Context, table string) error {
	status := iw.store.Jobs
	_, err := iw.newFlags.Get(table, func() (bool, error) {
		return true, status.Transact(ctx, []types.TransactWriteItem{{Put: &types.Put{TableName: &status.Name, Item: writer.DeletesFlag(table)}}})
	})
	return err
}

var errNoTransactions = errors.New("its repair needs a transaction, which a global table with strong consistency refuses")

// write fails its condition if anything that the repair rests on has changed.
func (iw *itemWriter) write(ctx context.Context, w write) error {
	var actions []types.TransactWriteItem
	if w.movesCounters && len(w.unreceipted) > 0 {
		actions = append(actions, iw.store.ExtendReceipt(w.Target, w.receipt, w.unreceipted))
	}
	if w.tombstone != nil && !w.Table.RefusesTransactions { // Nothing can check a tombstone on such a table.
		w.tombstone.Table = iw.store.Jobs.Name
		actions = append(actions, w.tombstone.Action())
		if w.tombstone.After != nil {
			if err := iw.noteTombstones(ctx, w.Target.Table); err != nil {
				return err
			}
		}
	}
	actions = append(actions, w.item.Action())
	if len(actions) > 1 && w.Table.RefusesTransactions {
		return &refusedError{errNoTransactions}
	}
	if len(actions) == 1 && !w.changesItem() {
		return nil
	}
	units := w.item.Units() * min(len(actions), 2)
	t, _ := iw.paces.Get(w.Target.Table, func() (*paces, error) { return &paces{given: pace.Fixed(iw.rate)}, nil })
	if t.given != nil {
		t.given.Wait(ctx, units, 0)
	}
	_, err := t.learnt.Run(ctx, history.Patient, units, 0, retry.Call{Try: func(ctx context.Context) error { return iw.send(ctx, actions) }})
	switch {
	case err == nil || retry.ConditionFailed(err):
		return err
	case change.After(err, 0).Outcome == change.Rejected:
		return &refusedError{fmt.Errorf("DynamoDB refused its repair: %s", retry.Message(err))}
	default:
		return fmt.Errorf("fixing %s: %w", w.Name().Text(), err)
	}
}

func (iw *itemWriter) send(ctx context.Context, actions []types.TransactWriteItem) (err error) {
	if len(actions) == 1 {
		_, err = writer.SendAlone(ctx, iw.client, actions[0], "")
	} else {
		_, err = iw.client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: actions})
	}
	return err
}
