package consumer

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// openBatch reads the ledger of a batch of records, and finishes the debt that its last delivery left.
func (d *delivery) openBatch(ctx context.Context) (windows, error) {
	if d.origin.Kind == change.FromBucket {
		return d.openAbandoned(ctx)
	}
	decoded := d.headStart()
	shard, err := d.shardLedger(ctx)
	if err != nil {
		return nil, err
	}
	d.setGeneration(shard.GenerationOf(d.first))
	r, err := d.resume(ctx, shard)
	if err != nil {
		return nil, err
	}
	// The head start has given its documents generation 0. On a stream that was recreated, they must be decoded again.
	if d.first.Generation == 0 {
		r.decoded = decoded
	}
	return r, shard.NotePipeline(ctx, d.version, d.first)
}

func (d *delivery) shardLedger(ctx context.Context) (*ledger.Ledger, error) {
	if early := d.early.take(); early != nil {
		return early, nil
	}
	return d.consumer.Ledgers.OpenShard(ctx, d.first)
}

// setGeneration gives the records the generation of a stream that was recreated.
func (d *delivery) setGeneration(generation int64) {
	if generation == 0 {
		return
	}
	records := slices.Clone(d.records)
	for i := range records {
		records[i].Position.Generation = generation
	}
	d.setRecords(records)
}

// resume takes up where the ledger's last delivery stopped.
func (d *delivery) resume(ctx context.Context, l *ledger.Ledger) (*reader, error) {
	d.ledger = l
	d.watch.Resume(l.Waiting(d.first))
	return &reader{delivery: d, settledThrough: l.Mark()}, d.finishDebt(ctx, l)
}

// openAbandoned also finds what the shard itself had settled of the batch when Lambda gave up on it.
func (d *delivery) openAbandoned(ctx context.Context) (windows, error) {
	shard, err := d.shardLedger(ctx)
	if err != nil {
		return nil, err
	}
	d.setGeneration(shard.GenerationOfAbandoned(d.first))
	if d.applier.Traits.Unrepeatable() || shard.KeepsSpans() {
		if err := shard.Fence(ctx, d.last); err != nil {
			return nil, err
		}
	}
	own, err := d.consumer.Ledgers.Open(ctx, d.first, d.origin)
	if err != nil {
		return nil, err
	}
	r, err := d.resume(ctx, own)
	if err != nil {
		return nil, err
	}
	// Trust the shard's mark only if it lies inside the batch. A later mark may have jumped over the batch.
	mark := shard.Mark()
	markInside := mark != nil && slices.ContainsFunc(d.records, func(r record.Record) bool { return r.Position.Sequence == mark.Sequence })
	if r.settledThrough == nil && markInside {
		r.settledThrough = mark
	}
	if !d.applier.Traits.Unrepeatable() && !shard.KeepsSpans() {
		return r, nil
	}
	if err := d.finishDebt(ctx, shard); err != nil {
		return nil, err
	}
	r.settledSpans, err = shard.Spans(ctx, d.first, d.last)
	if err != nil {
		return nil, err
	}
	return r, d.reportRefusals(ctx, r.settledSpans, true)
}
