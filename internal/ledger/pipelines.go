package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
	// First says that no worker had processed anything of the shard before.
	First bool `dynamodbav:"first,omitempty"`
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
	stored := pipelineItem{statustable.Format, version, placeOf(first), number, l.mark.Pipeline == nil && l.Mark() == nil}
	tx.put(statustable.PutOf(l.store.Jobs.Table, key, stored, markLifetime))
	return l.commit(ctx, next, tx)
}

// Tenure says that one version of the pipeline processed a shard from a position on, until the next tenure's.
type Tenure struct {
	Version string
	From    record.Position
	// Began is when the worker first ran the version on the shard.
	Began time.Time
	// First says that no worker processed the records before From. Otherwise the shard may not remember which version did.
	First bool
}

// Tenures are in the order in which they began.
type Tenures []Tenure

// Tenures lists those that the shard remembers.
func (l *Ledger) Tenures(ctx context.Context) (tenures Tenures, _ error) {
	for stored, err := range statustable.DecodeEach[pipelineItem](l.store.Jobs.Query(ctx, l.pipelinesPartition())) {
		if err != nil {
			return nil, err
		}
		tenures = append(tenures, Tenure{stored.Version, stored.From.in(l.shard), time.UnixMilli(stored.Number), stored.First})
	}
	if last := l.mark.Pipeline; tenures == nil && last != nil { // It has run for longer than its item lasts.
		return Tenures{{Version: last.Version, From: place{}.in(l.shard), Began: time.UnixMilli(last.Number)}}, nil
	}
	return tenures, nil
}

// At gives the index of the last tenure that processed a position, or -1 if the position is from before them all.
func (ts Tenures) At(p record.Position) int {
	for i, t := range slices.Backward(ts) {
		if t.From.Compare(p) <= 0 {
			return i
		}
	}
	return -1
}

// PipelineAt gives the last version that processed a position of the shard. For a position from before the shard
// remembered any, it gives the earliest that it does remember. It is empty if there is none.
func (l *Ledger) PipelineAt(ctx context.Context, p record.Position) (string, error) {
	p.Generation = l.GenerationOfAbandoned(p)
	tenures, err := l.Tenures(ctx)
	if len(tenures) == 0 {
		return "", err
	}
	return tenures[max(tenures.At(p), 0)].Version, nil
}
