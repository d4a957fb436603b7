package writer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer/guard"
)

// mostGuesses is how often a merge is sent again because it expected its item in another state. It allows for other shards
// that write to the item meanwhile.
const mostGuesses = 4

var errKeptChanging = &retry.ExhaustedError{Last: errors.New("the item kept changing while it was compared")}

// merge writes as many leading merges as fit in one UpdateItem, and returns how many it took on.
func (c *chain) merge(ctx context.Context, links []link) int {
	combined, taken := combine(links)
	merges := links[:taken]
	result := c.sendMerge(ctx, combined, merges[0].Change, c.batch.origin.Redriven())
	if retry.ConditionFailed(result.Err) {
		first, stored := merges[0], storedIn(result.Err)
		misses := first.IfExists && first.Stamp.StartedSince(stored)
		if c.batch.isLate(first.Change, stored) && !buried(result.Err) && !misses && first.Stamp.Precedes(stored) {
			return c.mergeBeneath(ctx, links, result)
		}
		if taken == 1 {
			result = c.turnedAway(ctx, combined, result, nil)
		}
	}
	if result.Outcome != change.Rejected || taken == 1 {
		conclude(merges, result)
		return taken
	}
	// Together they were refused, so each must have an answer of its own.
	for i := range merges {
		c.merge(ctx, merges[i:i+1])
		if !merges[i].result.Outcome.Succeeded() {
			break
		}
	}
	return taken
}

// combine makes one merge of as many leading ones as fit, with the stamp of the last. It also returns their number.
func combine(links []link) (*change.Change, int) {
	combined := *links[0].Change
	if len(links) == 1 {
		return &combined, 1
	}
	combined.Fields, combined.Remove = maps.Clone(combined.Fields), slices.Clone(combined.Remove)
	for i, next := range links[1:] {
		fields := len(combined.Fields) + len(combined.Remove) + len(next.Remove)
		for name := range next.Fields {
			if combined.Fields[name] == nil {
				fields++
			}
		}
		if next.Op != change.Merge || combined.IfExists && !next.IfExists || fields > change.MaxMergeFields {
			return &combined, i + 1
		}
		maps.Copy(combined.Fields, next.Fields)
		combined.Remove = slices.DeleteFunc(combined.Remove, func(name string) bool {
			return next.Fields[name] != nil || slices.Contains(next.Remove, name)
		})
		for _, name := range next.Remove {
			delete(combined.Fields, name)
		}
		combined.Remove = append(combined.Remove, next.Remove...)
		combined.Stamp, combined.Size = next.Stamp, max(combined.Size, next.Size)
	}
	return &combined, len(links)
}

// sendMerge makes a merge, unless the item is later than oldest, the first change that it stands for.
// With notIntoCounters it also fails on an item that has counters, whose updates may be later than the merge.
func (c *chain) sendMerge(ctx context.Context, write, oldest *change.Change, notIntoCounters bool) change.Result {
	w := c.batch.writer
	fields := maps.Clone(write.Fields)
	write.Stamp.IntoMerge(fields)
	expected := guard.Found(w.lastFound.Load())
	for range mostGuesses {
		e := expression{Condition: c.condition(write, oldest.Stamp)}
		if notIntoCounters {
			e.AndAbsent("#C", hasCountersAttribute)
		}
		e.addNames(removedAttribute, namesToNote(write.Remove, c.batch.schema))
		// Even a pipeline that has no puts may meet those of an earlier one.
		if w.config.Traits.KeepsBase() || expected == guard.AfterPut {
			e.sets = oldest.Stamp.Base(&e.Condition, expected, c.batch.schema.Key[0].Name)
		} else {
			e.AndNotAfterPut()
		}
		result := c.sendAction(ctx, write, oldest, types.TransactWriteItem{Update: c.update(&e, fields, write.Remove)})
		if !retry.ConditionFailed(result.Err) || buried(result.Err) {
			return result
		}
		stored := storedIn(result.Err)
		if oldest.Stamp.Precedes(stored) || write.IfExists && stored == nil || notIntoCounters && HasCounters(stored) {
			return result
		}
		expected = expected.For(stored)
		w.lastFound.Store(int32(expected))
	}
	return change.After(errKeptChanging, mostGuesses)
}
