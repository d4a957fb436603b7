package ledger

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// batchItem says which version of the pipeline redrove a batch from the bucket. The shard's pipelineItems cannot say that,
// because a redrive runs its operator's copy of the pipeline.
type batchItem struct {
	Format  int    `dynamodbav:"format"`
	Version string `dynamodbav:"version"`
	From    place  `dynamodbav:"from"`
	Through place  `dynamodbav:"through"`
}

// RedrivenBatch is a batch from the bucket whose redrive has begun, and may have ended.
type RedrivenBatch struct {
	// Version is the pipeline's. It is empty if it is unknown, because more than one version has worked on the batch.
	Version string
	// Through lies after every document of the batch's last record.
	From, Through record.Position
}

func (l *Ledger) batchesPartition() string {
	return "batches#" + l.store.Target + "#" + l.shard.ShardKey()
}

// NoteBatchRedrive stores that a version is about to redrive the named batch of the shard. first and last are the positions of its
// records, with their generation. It comes before any write, because a redrive that is killed has made writes as well.
func (l *Ledger) NoteBatchRedrive(ctx context.Context, name, version string, first, last record.Position) error {
	last.Index = record.MaxDocuments
	key, stored := statustable.Key(l.batchesPartition(), name), batchItem{statustable.Format, version, placeOf(first), placeOf(last)}
	put, err := statustable.PutOf(l.store.Jobs.Table, key, stored, markLifetime)
	if err != nil {
		return err
	}
	put.ConditionExpression = new("attribute_not_exists(pk) OR version = :version")
	put.ExpressionAttributeValues = item.Item{":version": item.String(version)}
	if err := l.store.Jobs.Transact(ctx, []types.TransactWriteItem{{Put: put}}); !retry.ConditionFailed(err) {
		return err
	}
	// Another version began the batch, and nothing says which of its documents that one wrote.
	stored.Version = ""
	put, err = statustable.PutOf(l.store.Jobs.Table, key, stored, markLifetime)
	if err != nil {
		return err
	}
	return l.store.Jobs.Transact(ctx, []types.TransactWriteItem{{Put: put}})
}

// RedrivenBatches lists the shard's batches that NoteBatchRedrive has stored, in no order.
func (l *Ledger) RedrivenBatches(ctx context.Context) ([]RedrivenBatch, error) {
	var batches []RedrivenBatch
	for stored, err := range statustable.DecodeEach[batchItem](l.store.Jobs.Query(ctx, l.batchesPartition())) {
		if err != nil {
			return nil, err
		}
		batches = append(batches, RedrivenBatch{stored.Version, stored.From.in(l.shard), stored.Through.in(l.shard)})
	}
	return batches, nil
}
