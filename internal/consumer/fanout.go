package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
)

// ErrPositionsUnknown means that the documents in a batch's first record cannot be given their positions.
var ErrPositionsUnknown = errors.New("the batch may begin in the middle of a KPL aggregate")

// placeFirstRecord finds the true positions of the first record's documents, if that record may be the rest of an aggregate.
// Numbered from 0 again, they would look like repeats of the documents in the aggregate's first part.
//
// It puts the earlier inner records back into the record, so that splitting it numbers the documents correctly. It returns the span
// of the documents that it has put back. They belong to an earlier batch, so the delivery must skip them.
func (d *delivery) placeFirstRecord(ctx context.Context, shard *ledger.Ledger) (earlier []ledger.Span, _ error) {
	shard.NoteUnpacking(d.records)
	if !shard.MayBeUnpacked(d.first) {
		return nil, nil
	}
	whole, err := d.consumer.ReadRecord(ctx, d.first)
	switch {
	case err != nil:
		return nil, err
	case whole == nil:
		return nil, d.positionsUnknown("the stream no longer has its first record")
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
	// The parts may be over a record's limits only together. They are then one refused document, at a position that is skipped.
	if all := d.applier.Transform.Split(through).Documents; len(all) == 1 && all[0].Err != nil {
		if err := d.positionsUnknown(all[0].Err.Error()); err != nil {
			return nil, err
		}
	}
	documents := d.applier.Transform.Split(*before).Documents
	if len(documents) == 0 {
		return nil, nil
	}
	earlier = []ledger.Span{{From: d.first, Through: documents[len(documents)-1].Position}}
	// The delivery begins after them. Otherwise it would be taken for the batch before, and inherit what is left of that one's hold.
	d.first.Index = len(documents)
	if len(d.records) == 1 {
		d.last = d.first
	}
	return earlier, nil
}

// positionsUnknown gives the error that stops the delivery. If the delivery must go on, it logs that error and returns nil.
func (d *delivery) positionsUnknown(why string) error {
	err := fmt.Errorf("%w, and %s", ErrPositionsUnknown, why)
	if d.needsPositions {
		return err
	}
	d.log.positionsUnknown(d.first, err)
	return nil
}
