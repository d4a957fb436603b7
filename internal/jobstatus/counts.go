package jobstatus

import (
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/statustable"
)

// Counts is how many documents of a job ended each way.
type Counts struct {
	Succeeded, Failed int64
	Skipped           Skips
}

// Skips counts the documents that succeeded without all of their writes being made, by the reason.
type Skips struct {
	Unmatched  int64 `json:"unmatched"`
	Missed     int64 `json:"missed"`
	Duplicates int64 `json:"duplicates"`
	ByRule     int64 `json:"byRule"`
}

// skipAttributes are the stored names of the counts in Skips.
var skipAttributes = map[change.Skip]string{
	change.Unmatched: "unmatched", change.Missed: "missed", change.Repeated: "duplicates", change.ByRule: "skippedByRule",
}

func (s *Skips) of(why change.Skip) *int64 {
	switch why {
	case change.Unmatched:
		return &s.Unmatched
	case change.Missed:
		return &s.Missed
	case change.Repeated:
		return &s.Duplicates
	default:
		return &s.ByRule
	}
}

// Increments is what one transaction adds to the counts of each job.
type Increments map[string]Counts

// Succeed counts a document that succeeded.
func (i Increments) Succeed(job string, skip change.Skip) {
	counts := i[job]
	counts.Succeeded++
	if skip != change.NotSkipped {
		*counts.Skipped.of(skip)++
	}
	i[job] = counts
}

// Fail counts documents that failed. A negative number takes some back.
func (i Increments) Fail(job string, documents int) {
	counts := i[job]
	counts.Failed += int64(documents)
	i[job] = counts
}

// CountActions adds to the jobs' counts for one shard. Shards have an item each, so their transactions never conflict.
func (t *Table) CountActions(shardKey string, increments Increments) (actions []types.TransactWriteItem) {
	for _, job := range slices.Sorted(maps.Keys(increments)) {
		counts := increments[job]
		expression := "SET updatedAt = :now, expiresAt = :expiry, #format = :format ADD #good :good, #bad :bad"
		names := map[string]string{"#format": "format", "#good": "succeeded", "#bad": "failed"}
		values := item.Item{
			":now": statustable.Timestamp(time.Now()), ":expiry": statustable.Expiry(Lifetime), ":format": statustable.Number(format),
			":good": statustable.Number(counts.Succeeded), ":bad": statustable.Number(counts.Failed),
		}
		for why, attribute := range skipAttributes {
			if skipped := *counts.Skipped.of(why); skipped > 0 {
				expression += ", #" + attribute + " :" + attribute
				names["#"+attribute], values[":"+attribute] = attribute, statustable.Number(skipped)
			}
		}
		actions = append(actions, types.TransactWriteItem{Update: &types.Update{
			TableName: &t.Name, Key: countsKey(job, shardKey),
			UpdateExpression: &expression, ExpressionAttributeNames: names, ExpressionAttributeValues: values,
		}})
	}
	return actions
}
