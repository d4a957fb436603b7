package ledger

import (
	"context"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/statustable"
)

// Progress stores how far a delivery has got beyond one position of its ledger's mark. It is safe for concurrent use, also while
// the ledger commits.
type Progress struct {
	jobs     *jobstatus.Table
	shardKey string
	markKey  item.Item
	// markedID is the document that the mark was at. inParcel says that it was the mark of an open parcel.
	markedID string
	inParcel bool
}

// Progress is for the documents beyond the mark as it is now. The ledger must have no debt, whose documents are not counted yet.
func (l *Ledger) Progress() Progress {
	return Progress{
		jobs: l.store.Jobs, shardKey: l.shard.ShardKey(), markKey: l.markKey(), markedID: l.mark.DocumentID, inParcel: l.mark.Parcel != nil,
	}
}

// Note records a job's documents that are finished and not yet committed. It makes one attempt, and does nothing if the
// mark has moved.
func (p Progress) Note(ctx context.Context, job string, documents int) error {
	stored, err := p.jobs.ShardProgress(ctx, job, p.shardKey)
	reached := stored.Counted + int64(documents)
	if err != nil || reached <= stored.Reached { // A write would fail its condition, and cost a unit all the same.
		return err
	}
	// Read the mark after the counts. If a commit has moved it, the counts may have these documents already, and the job would
	// show them twice.
	now, err := statustable.Read[mark](ctx, p.jobs.Once(), p.markKey)
	if err != nil || now.DocumentID != p.markedID || p.inParcel && now.Parcel == nil {
		return err
	}
	return p.jobs.NoteReached(ctx, job, p.shardKey, reached)
}
