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
	r, err := d.resume(ctx, shard, shard)
	if err != nil {
		return nil, err
	}
	// The head start took generation 0, and numbered each record's documents from 0. On a recreated stream, or in the rest of an
	// aggregate, those positions are wrong, so the records must be decoded again.
	if d.first.Generation == 0 && !shard.MayBeUnpacked(d.first) {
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

// resume takes up where the batch's last delivery stopped. own is the ledger that settles the batch: the worker uses the shard's,
// and an abandoned batch has one to itself.
func (d *delivery) resume(ctx context.Context, own, shard *ledger.Ledger) (*reader, error) {
	earlier, err := d.placeFirstRecord(ctx, shard)
	if err != nil {
		return nil, err
	}
	d.ledger = own
	d.watch.Resume(own.Waiting(d.first))
	return &reader{delivery: d, settledThrough: own.Mark(), skipped: earlier}, d.finishDebt(ctx, own)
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
	r, err := d.resume(ctx, own, shard)
	if err != nil {
		return nil, err
	}
	if r.settledThrough == nil && d.containsMark(shard) {
		r.settledThrough = shard.Mark()
	}
	if !d.applier.Traits.Unrepeatable() && !shard.KeepsSpans() {
		return r, nil
	}
	if err := d.finishDebt(ctx, shard); err != nil {
		return nil, err
	}
	spans, err := shard.Spans(ctx, d.first, d.last)
	if err != nil {
		return nil, err
	}
	r.skipped = append(r.skipped, spans...)
	return r, d.reportRefusals(ctx, spans, true)
}

// containsMark reports whether the shard's mark surely lies inside an abandoned batch. A later mark may have jumped over the batch.
func (d *delivery) containsMark(shard *ledger.Ledger) bool {
	mark, records := shard.Mark(), d.records
	if shard.MayBeUnpacked(d.last) {
		// The next batch may have had the rest of the last record, and moved the mark there.
		records = records[:len(records)-1]
	}
	return mark != nil && slices.ContainsFunc(records, func(r record.Record) bool { return r.Position.Sequence == mark.Sequence })
}
