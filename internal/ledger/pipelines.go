package ledger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// pipelineItem says that a shard was processed by one version of the pipeline, from a position until the next such item's.
type pipelineItem struct {
	Format  int    `dynamodbav:"format"`
	Version string `dynamodbav:"version"`
	From    place  `dynamodbav:"from"`
	// Number is one more than that of the item before, and at least the time in epoch milliseconds.
	Number int64 `dynamodbav:"number"`
}

// pipelineNote is what a shard's mark says of its latest pipelineItem.
type pipelineNote struct {
	Version string `dynamodbav:"version"`
	Number  int64  `dynamodbav:"number"`
}

func (l *Ledger) pipelinesPartition() string {
	return "pipelines#" + l.store.Target + "#" + l.shard.ShardKey()
}

// NotePipeline stores that a version is about to process the shard from first on, unless the last delivery ran it too.
// It comes before any write, because an invocation that is killed has processed its records as well.
func (l *Ledger) NotePipeline(ctx context.Context, version string, first record.Position) error {
	last := cmp.Or(l.mark.Pipeline, new(pipelineNote))
	if last.Version == version {
		return nil
	}
	if mark := l.Mark(); mark != nil && first.Compare(*mark) <= 0 {
		first = *mark
		first.Index++
	}
	next, number := l.mark.revised(), max(last.Number+1, time.Now().UnixMilli())
	next.Pipeline = &pipelineNote{version, number}
	var tx transaction
	key := statustable.Key(l.pipelinesPartition(), fmt.Sprintf("%015d", number))
	tx.put(statustable.PutOf(l.store.Jobs.Table, key, pipelineItem{statustable.Format, version, placeOf(first), number}, markLifetime))
	return l.commit(ctx, next, tx)
}

// PipelineAt gives the last version that processed a position of the shard. For a position from before the shard
// remembered any, it gives the earliest that it does remember. It is empty if there is none.
func (l *Ledger) PipelineAt(ctx context.Context, p record.Position) (version string, _ error) {
	p.Generation = l.GenerationOfAbandoned(p)
	for stored, err := range statustable.DecodeEach[pipelineItem](l.store.Jobs.Query(ctx, l.pipelinesPartition())) {
		if err != nil {
			return "", err
		}
		if version == "" || stored.From.in(l.shard).Compare(p) <= 0 {
			version = stored.Version
		}
	}
	if version == "" && l.mark.Pipeline != nil { // It has run for longer than its item lasts.
		return l.mark.Pipeline.Version, nil
	}
	return version, nil
}
