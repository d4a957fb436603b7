package consumer

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// ErrAggregateExpired means that the positions of the documents in a batch's first record cannot be known.
var ErrAggregateExpired = errors.New("its first record may be the rest of a KPL aggregate that Lambda split over two batches, " +
	"and the stream no longer has that record to show it")

// placeFirstRecord finds the true positions of the first record's documents, if that record may be the rest of an aggregate.
// Numbered from 0 again, they would look like repeats of the documents in the aggregate's first part.
//
// It puts the aggregate's earlier documents back in front of them, and returns the span of those, which the delivery must skip.
func (d *delivery) placeFirstRecord(ctx context.Context, shard *ledger.Ledger) (earlier []ledger.Span, _ error) {
	shard.NoteUnpacking(d.records)
	if !shard.MayBeUnpacked(d.first) {
		return nil, nil
	}
	whole, err := d.consumer.ReadRecord(ctx, d.first)
	switch {
	case err != nil:
		return nil, err
	case whole == nil && d.refusesExpired:
		return nil, ErrAggregateExpired
	case whole == nil:
		d.log.aggregateExpired(d.first)
		return nil, nil
	}
	endsWhole := len(d.records) > 1
	dropsNone := shard.NoteDropping(d.records[0], *whole, endsWhole)
	before, through, isPart := record.Locate(d.records[0], *whole, endsWhole, dropsNone)
	if !isPart {
		return nil, nil
	}
	d.setRecords(slices.Concat([]record.Record{through}, d.records[1:]))
	if before == nil {
		return nil, nil
	}
	documents := d.applier.Transform.Split(*before).Documents
	if len(documents) == 0 {
		return nil, nil
	}
	return []ledger.Span{{From: d.first, Through: documents[len(documents)-1].Position}}, nil
}
