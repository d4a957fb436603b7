package jobstatus

import (
	"context"
	"iter"
	"strings"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/statustable"
)

// keyBytes is how much of its partition key a failure keeps.
const keyBytes = 200

// OpenFailuresOf finds the open failures of a partition key, in all jobs. It scans the table, which has no index.
func (t *Table) OpenFailuresOf(ctx context.Context, partitionKey string) iter.Seq2[Failure, error] {
	const prefix = "failures#"
	key := statustable.Clip(partitionKey, keyBytes)
	return func(yield func(Failure, error) bool) {
		for stored, err := range t.Scan(ctx, prefix) {
			var f failureItem
			if err == nil {
				f, err = statustable.Decode[failureItem](stored)
			}
			if err == nil && (f.Key != key || f.Resolution != Open) {
				continue
			}
			_, job, _ := strings.Cut(strings.TrimPrefix(item.Text(stored["pk"]), prefix), "#")
			if !yield(f.of(job), err) || err != nil {
				return
			}
		}
	}
}
